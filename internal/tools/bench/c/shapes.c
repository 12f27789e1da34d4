// shapes SHAPE SIZE makes calls in patterns that a tracer is unlikely to be tuned to, and prints
// what callstorm prints. loop_calls counts the calls that the shape itself makes.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(want, call) (calls++, check((call) == (want), __LINE__))
#define CALL(call) EXPECT(CL_SUCCESS, call)
#define CREATE(object, call) CALL(((object) = (call), status))
#define WAIT_LIST 1000

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;
static cl_int status;
static long calls;
static int stalled;

static void check(int good, int line) {
  if (good) return;
  fprintf(stderr, "shapes.c:%d: unexpected result\n", line);
  exit(1);
}

static long now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000 + t.tv_nsec;
}

static void *array(long count, size_t size) {
  void *memory = malloc(count * size);
  check(memory != NULL, __LINE__);
  return memset(memory, 1, count * size);
}

static void wait_lists(long markers) {
  cl_event events[WAIT_LIST];
  for (int i = 0; i < WAIT_LIST; i++) CALL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &events[i]));
  for (long i = 0; i < markers; i++) {
    CALL(clWaitForEvents(WAIT_LIST, events));
    CALL(clEnqueueMarkerWithWaitList(queue, WAIT_LIST, events, NULL));
  }
  for (int i = 0; i < WAIT_LIST; i++) CALL(clReleaseEvent(events[i]));
}

// A CPU driver would take minutes to compile so many kernels, so there they wait for good.
static void kernels(long count) {
  cl_device_type type;
  clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  if (type & CL_DEVICE_TYPE_CPU) {
    cl_event never = clCreateUserEvent(context, NULL);
    check(clEnqueueBarrierWithWaitList(queue, 1, &never, NULL) == CL_SUCCESS, __LINE__);
    stalled = 1;
  }
  for (long i = 0; i < count; i++) {
    char name[32];
    size_t global = 1;
    cl_kernel k;
    sprintf(name, "k%ld", i);
    CREATE(k, clCreateKernel(program, name, &status));
    CALL(clSetKernelArg(k, 0, sizeof buffer, &buffer));
    for (int j = 0; j < 10; j++) CALL(clEnqueueNDRangeKernel(queue, k, 1, NULL, &global, NULL, 0, NULL, NULL));
    CALL(clReleaseKernel(k));
  }
}

static void buffers(long count) {
  cl_mem *live = array(count, sizeof *live);
  for (long i = 0; i < count; i++) CREATE(live[i], clCreateBuffer(context, 0, 4 + i % 1024, NULL, &status));
  for (long i = 0; i < count; i++) CALL(clReleaseMemObject(live[i]));
}

static void processes(long count) {
  for (long i = 0; i < count; i++, calls += 100) {
    if (fork() == 0) {
      size_t size;
      for (int j = 0; j < 100; j++) CALL(clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &size));
      _exit(0);
    }
    int ended;
    check(wait(&ended) > 0 && ended == 0, __LINE__);
  }
}

static void polling(long polls) {
  cl_event event;
  cl_int state;
  CREATE(event, clCreateUserEvent(context, &status));
  for (long i = 0; i < polls; i++)
    CALL(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
  CALL(clSetUserEventStatus(event, CL_COMPLETE));
  CALL(clReleaseEvent(event));
}

static void errors(long pairs) {
  size_t global = 64;
  for (long i = 0; i < pairs; i++) {
    EXPECT(CL_INVALID_ARG_INDEX, clSetKernelArg(kernel, 1 + i % 1000, sizeof buffer, &buffer));
    EXPECT(CL_INVALID_KERNEL_ARGS, clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, NULL, 0, NULL, NULL));
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

// Times each call by itself, the clock's own cost included.
static void slowest(long count) {
  long *times = array(count, sizeof *times), before = now_ns();
  for (long i = 0; i < count; i++) {
    CALL(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    long after = now_ns();
    times[i] = after - before;
    before = after;
  }
  qsort(times, count, sizeof *times, ascending);
  printf("p50=%ld p99=%ld p9999=%ld max=%ld ", times[count / 2], times[count - 1 - count / 100],
         times[count - 1 - count / 10000], times[count - 1]);
}

// The benchmark counts calls by function, so those that a shape makes too are counted here as well.
static void set_up(long kernel_count) {
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS, __LINE__);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  char *source = array(kernel_count, 64), *end = source;
  for (long i = 0; i < kernel_count; i++) end += sprintf(end, "kernel void k%ld(global int *v) { *v = 1; }\n", i);
  program = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL) == CL_SUCCESS, __LINE__);
  CREATE(kernel, clCreateKernel(program, "k0", &status));
  CREATE(buffer, clCreateBuffer(context, 0, 4, NULL, &status));
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*make)(long);
  } shapes[] = {{"wait-lists", wait_lists}, {"kernels", kernels}, {"buffers", buffers}, {"processes", processes},
                {"polling", polling},       {"errors", errors},   {"slowest", slowest}};
  void (*make)(long) = NULL;
  for (size_t i = 0; argc == 3 && i < sizeof shapes / sizeof *shapes; i++)
    if (strcmp(argv[1], shapes[i].name) == 0) make = shapes[i].make;
  long size = make ? atol(argv[2]) : 0;
  if (size < 1) {
    fprintf(stderr, "usage: shapes SHAPE SIZE\n");
    return 2;
  }

  check(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS, __LINE__);
  if (make != processes) set_up(make == kernels ? size : 1); // a driver with threads cannot fork
  long start = now_ns();
  make(size);
  if (queue && !stalled) clFinish(queue);
  printf("loop_calls=%ld ns_per_call=%.1f\n", calls, (double)(now_ns() - start) / calls);
  return 0;
}

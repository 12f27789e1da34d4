// Programs with many threads, processes, devices or kernel names, each of which takes space in a trace.
#include "../../../internal/testenv/testdata/scenario.h"

#include <sys/wait.h>

enum { MAX_THREAD_COUNT = 256, MAX_SUB_DEVICE_COUNT = 8, CALLS_PER_CHILD = 5 };

static pthread_barrier_t barrier;
static long calls_per_thread;

// The barriers keep all threads alive at once.
static void *query_between_barriers(void *unused) {
  pthread_barrier_wait(&barrier);
  query_platform(calls_per_thread);
  pthread_barrier_wait(&barrier);
  return unused;
}

// Arguments: the number of threads, and of calls in each.
static void run_threads(void) {
  long thread_count = take_argument();
  calls_per_thread = take_argument();
  REQUIRE(thread_count <= MAX_THREAD_COUNT);
  query_platform(1);
  pthread_t threads[MAX_THREAD_COUNT];
  pthread_barrier_init(&barrier, NULL, thread_count);
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_create(&threads[i], NULL, query_between_barriers, NULL) == 0);
  }
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_join(threads[i], NULL) == 0);
  }
}

// A server that forks a worker for each job. Argument: the number of jobs.
static void fork_workers(void) {
  query_platform(1);
  pid_t child = 0;
  for (long remaining = take_argument(); remaining > 0; remaining--) {
    child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      query_platform(CALLS_PER_CHILD);
      _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(status == 0);
  }
  printf("last_child %d\n", child);
}

// Uses a queue and a kernel that were created before the repetitions. Argument: their number.
static void repeat_before_launch(void (*repeat)(cl_device_id, cl_program, long)) {
  cl_device_id device = get_device();
  cl_context context = create_context();
  cl_command_queue queue = create_queue(context, 0);
  cl_program program = build_program(context);
  cl_kernel kernel = create_kernel(program, create_buffer(context, sizeof(int)));
  long repetition_count = take_argument();
  for (long i = 0; i < repetition_count; i++) {
    repeat(device, program, i);
  }
  launch_kernel(queue, kernel, NULL);
  REQUIRE_SUCCESS(clFinish(queue));
}

static void partition_device(cl_device_id device, cl_program program, long index) {
  (void)program;
  (void)index;
  const cl_device_partition_property properties[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
  cl_device_id sub_devices[MAX_SUB_DEVICE_COUNT];
  cl_uint count;
  REQUIRE_SUCCESS(clCreateSubDevices(device, properties, MAX_SUB_DEVICE_COUNT, sub_devices, &count));
  for (cl_uint i = 0; i < count; i++) {
    REQUIRE_SUCCESS(clReleaseDevice(sub_devices[i]));
  }
}

static void create_kernel_with_new_name(cl_device_id device, cl_program program, long index) {
  (void)device;
  char name[64];
  snprintf(name, sizeof name, "generated_elementwise_kernel_%030ld", index);
  cl_kernel kernel = clCreateKernel(program, name, NULL);
  REQUIRE(kernel != NULL);
  REQUIRE_SUCCESS(clReleaseKernel(kernel));
}

static void create_sub_devices(void) {
  repeat_before_launch(partition_device);
}

static void create_kernel_names(void) {
  repeat_before_launch(create_kernel_with_new_name);
}

// Holds memory of each kind while the trace wraps. Argument: the number of requests, one in 1,000 of which leaks.
static void hold_memory(void) {
  cl_context context = create_context();
  void *transient = clSVMAlloc(context, CL_MEM_READ_WRITE, 8 << 20, 0);
  create_buffer(context, 1 << 20);
  REQUIRE(transient != NULL && clSVMAlloc(context, CL_MEM_READ_WRITE, 2 << 20, 0) != NULL);
  clSVMFree(context, transient);
  for (long remaining = take_argument(); remaining > 0; remaining--) {
    cl_mem scratch = create_buffer(context, 64);
    if (remaining % 1000 != 0) {
      REQUIRE_SUCCESS(clReleaseMemObject(scratch));
    }
  }
  query_platform(200000);
}

static long buffers_per_thread;

static void *create_and_release_buffers(void *context) {
  cl_mem *buffers = calloc(buffers_per_thread, sizeof *buffers);
  for (long i = 0; i < buffers_per_thread; i++) {
    buffers[i] = create_buffer(context, 4);
    size_t size;
    REQUIRE_SUCCESS(clGetMemObjectInfo(buffers[i / 2], CL_MEM_SIZE, sizeof size, &size, NULL));
  }
  for (long i = 0; i < buffers_per_thread; i++) {
    REQUIRE_SUCCESS(clReleaseMemObject(buffers[i]));
  }
  free(buffers);
  return NULL;
}

// Threads use their objects while the others add more. Arguments: the number of threads, and of buffers in each.
static void hold_many_objects(void) {
  long thread_count = take_argument();
  buffers_per_thread = take_argument();
  REQUIRE(thread_count <= MAX_THREAD_COUNT);
  cl_context context = create_context();
  pthread_t threads[MAX_THREAD_COUNT];
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_create(&threads[i], NULL, create_and_release_buffers, context) == 0);
  }
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_join(threads[i], NULL) == 0);
  }
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"threads", run_threads},
      {"forks", fork_workers},
      {"sub-devices", create_sub_devices},
      {"kernel-names", create_kernel_names},
      {"held-memory", hold_memory},
      {"many-objects", hold_many_objects},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

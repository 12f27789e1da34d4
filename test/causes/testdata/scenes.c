// Usage: scenes SCENE [fixed]. Each scene makes one mistake, and with "fixed" it is the same program without it.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *source =
    "typedef int count_t;\n"
    "kernel void clear(global int *values) { values[get_global_id(0)] = 0; }\n"
    "kernel void await_flag(volatile global int *values) { while (values[0] != 0) {} }\n"
    "__kernel __attribute__((vec_type_hint(int))) void shift(__global int *restrict values, // in, out\n"
    "    const unsigned short /* bits */ distance, count_t count) { values[0] <<= distance + count; }\n";

static bool is_fixed;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_mem buffer;

static void list_devices(void) {
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
}

static cl_command_queue create_queue(void) {
  return clCreateCommandQueue(context, device, 0, NULL);
}

static void initialize(void) {
  list_devices();
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = create_queue();
  int ones[4] = {1, 1, 1, 1};
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof ones, ones, NULL);
}

static cl_program create_program(const char *text) {
  return clCreateProgramWithSource(context, 1, &text, NULL, NULL);
}

// With options that are not NULL, PoCL describes no argument.
static cl_kernel create_kernel(const char *name) {
  if (!program) {
    program = create_program(source);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
  }
  return clCreateKernel(program, name, NULL);
}

static cl_int launch(cl_kernel kernel) {
  size_t size = 1;
  return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL);
}

static void launch_on(const char *name, cl_mem argument) {
  cl_kernel kernel = create_kernel(name);
  clSetKernelArg(kernel, 0, sizeof argument, &argument);
  launch(kernel);
}

static cl_event write_after(cl_command_queue target, cl_event awaited) {
  static const int value = 1;
  cl_event event;
  const cl_event *list = awaited ? &awaited : NULL;
  clEnqueueWriteBuffer(target, buffer, CL_FALSE, 0, sizeof value, &value, list != NULL, list, &event); // write
  return event;
}

// Hangs.

static void wait_through_queues(void) {
  initialize();
  cl_command_queue other = create_queue();
  cl_event gate = clCreateUserEvent(context, NULL); // user event
  cl_event upload = write_after(other, gate);
  clFlush(other);
  clEnqueueBarrierWithWaitList(queue, 1, &upload, NULL);
  if (is_fixed) {
    clSetUserEventStatus(gate, CL_COMPLETE);
  }
  int value;
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL); // blocked read
}

static void wait_for_unflushed_queue(void) {
  initialize();
  cl_command_queue other = create_queue();
  int value;
  clEnqueueReadBuffer(other, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
  cl_event upload = write_after(other, NULL);
  if (is_fixed) {
    clFlush(other);
  }
  write_after(queue, upload);
  clFinish(queue);
}

static void poll_unflushed_queue(void) {
  initialize();
  cl_event upload = write_after(queue, NULL);
  if (is_fixed) {
    clFlush(queue);
  }
  for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(20000)) {
    clGetEventInfo(upload, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
  }
}

static void set_user_event(cl_event event, cl_int status, void *user_event) {
  (void)event, (void)status;
  clSetUserEventStatus(user_event, CL_COMPLETE);
}

static void wait_for_unflushed_callback(void) {
  initialize();
  cl_event done = clCreateUserEvent(context, NULL);
  clSetEventCallback(write_after(queue, NULL), CL_COMPLETE, set_user_event, done);
  if (is_fixed) {
    clFlush(queue);
  }
  clWaitForEvents(1, &done);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_mutex(cl_event event, cl_int status, void *user_event) {
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  set_user_event(event, status, user_event);
}

// The gate keeps the callback from running inside clSetEventCallback.
static void block_callback(void) {
  initialize();
  cl_event gate = clCreateUserEvent(context, NULL), done = clCreateUserEvent(context, NULL);
  if (!is_fixed) {
    pthread_mutex_lock(&mutex);
  }
  clSetEventCallback(write_after(queue, gate), CL_COMPLETE, lock_mutex, done); // locking callback
  clSetUserEventStatus(gate, CL_COMPLETE);
  clFlush(queue);
  clWaitForEvents(1, &done);
}

static void wait_and_set_user_event(cl_event event, cl_int status, void *user_event) {
  if (!is_fixed) {
    clWaitForEvents(1, (cl_event *)&user_event);
  }
  set_user_event(event, status, user_event);
}

static void wait_in_callback(void) {
  initialize();
  cl_event done = clCreateUserEvent(context, NULL);
  clSetEventCallback(write_after(queue, NULL), CL_COMPLETE, wait_and_set_user_event, done); // waiting callback
  clWaitForEvents(1, &done);
}

static void run_endless_kernel(void) {
  initialize();
  cl_mem other = clCreateBuffer(context, 0, 16, NULL, NULL);
  launch_on("clear", is_fixed ? buffer : other);
  launch_on("await_flag", buffer);
  launch_on("clear", other);
  clFinish(queue);
}

// PoCL starts its threads when devices are listed.
static void use_after_fork(void) {
  if (!is_fixed) {
    list_devices();
  }
  if (fork() != 0) {
    wait(NULL);
    return;
  }
  initialize();
  write_after(queue, NULL);
  clFinish(queue);
}

// Failures. A patched dispatch table stands in for a GPU's driver.

static cl_icd_dispatch real_dispatch;
static cl_int late_status;

static cl_icd_dispatch *unprotect_dispatch(void) {
  cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
  uintptr_t page = (uintptr_t)table & ~(uintptr_t)(getpagesize() - 1);
  mprotect((void *)page, (uintptr_t)(table + 1) - page, PROT_READ | PROT_WRITE);
  real_dispatch = *table;
  return table;
}

static cl_int finish_with_late_status(cl_command_queue target) {
  real_dispatch.clFinish(target);
  return late_status;
}

static void fault_in_kernel(void) {
  initialize();
  unprotect_dispatch()->clFinish = finish_with_late_status;
  cl_kernel shift = create_kernel("shift");
  short distance = 1;
  int count = 0;
  clSetKernelArg(shift, 0, sizeof buffer, &buffer);
  clSetKernelArg(shift, 1, sizeof distance, &distance);
  clSetKernelArg(shift, 2, sizeof count, &count);
  launch(shift);
  clFinish(queue);
  launch_on("clear", buffer);
  late_status = is_fixed ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
  launch_on("await_flag", buffer);
  clFinish(queue);
  late_status = is_fixed ? CL_SUCCESS : CL_INVALID_COMMAND_QUEUE;
  clFinish(queue);
}

static void exceed_memory(void) {
  initialize();
  unprotect_dispatch()->clFinish = finish_with_late_status;
  cl_ulong size;
  clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof size, &size, NULL);
  for (int i = 0; i < (is_fixed ? 2 : 12); i++) {
    clCreateBuffer(context, 0, size / 8, NULL, NULL);
  }
  late_status = is_fixed ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
  clFinish(queue);
}

static void pass_wide_scalar(void) {
  initialize();
  cl_kernel shift = create_kernel("shift");
  int distance = 1, count = 0;
  clSetKernelArg(shift, 0, sizeof buffer, &buffer);
  clSetKernelArg(shift, 1, is_fixed ? sizeof(short) : sizeof distance, &distance); // wide scalar
  clSetKernelArg(shift, 2, sizeof count, &count);
  launch(shift);
  clFinish(queue);
}

static void pass_number_as_buffer(void) {
  initialize();
  uint64_t number = 48;
  clSetKernelArg(create_kernel("clear"), 0, sizeof number, is_fixed ? (void *)&buffer : &number);
}

static void set_argument_on_namesake(void) {
  initialize();
  cl_kernel first = create_kernel("clear");
  clSetKernelArg(first, 0, sizeof buffer, &buffer); // namesake
  if (!is_fixed) {
    clReleaseKernel(first);
    first = create_kernel("clear");
  }
  launch(first);
  clFinish(queue);
}

static cl_int refuse_launch(void) {
  return CL_INVALID_MEM_OBJECT;
}

static void launch_with_released_buffer(void) {
  initialize();
  cl_kernel clear = create_kernel("clear");
  clSetKernelArg(clear, 0, sizeof buffer, &buffer);
  if (!is_fixed) {
    clReleaseMemObject(buffer);
    unprotect_dispatch()->clEnqueueNDRangeKernel = (void *)refuse_launch;
  }
  launch(clear);
  clFinish(queue);
}

static void create_forbidden_image(void) {
  initialize();
  cl_image_format format = {is_fixed ? CL_RGBA : CL_RGB, CL_FLOAT};
  cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
  clCreateImage(context, CL_MEM_READ_ONLY, &format, &description, NULL, NULL);
}

static unsigned char *fetch_binary(size_t *size) {
  create_kernel("clear");
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *size, size, NULL);
  unsigned char *binary = malloc(*size);
  clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
  return binary;
}

static void load_foreign_binary(void) {
  initialize();
  size_t size;
  unsigned char *binary = fetch_binary(&size);
  if (!is_fixed) {
    memset(binary, '?', 16);
  }
  clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&binary, NULL, NULL);
}

// Creates programs from random fragments, in pieces that have no NUL and end at an unreadable page.
static void create_random_sources(void) {
  static const char *const fragments[] = {
      "kernel", "__kernel", " ", " ", "\n", "void", " void f(", "name", "(", ")", "((", "))", "__attribute__",
      "/*", "*/", "//", ",", "int a", "#", "*", "\"", "\xff", "kernel void g(int a)", "/* secret */",
  };
  initialize();
  size_t page_size = (size_t)getpagesize();
  char *pages = mmap(NULL, 2 * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + page_size, page_size, PROT_NONE);
  srand(1);
  for (int i = 0; i < 3000; i++) {
    char *start = pages + page_size;
    for (int count = 2 + rand() % 30; count > 0; count--) {
      const char *fragment = fragments[rand() % (sizeof fragments / sizeof *fragments)];
      start = memcpy(start - strlen(fragment), fragment, strlen(fragment));
    }
    size_t size = (size_t)(pages + page_size - start), split = i % 2 ? 1 + rand() % (size - 1) : size;
    const char *pieces[] = {start, start + split};
    size_t sizes[] = {split, size - split};
    clReleaseProgram(clCreateProgramWithSource(context, 1 + i % 2, pieces, sizes, NULL));
  }
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenes[] = {
#define SCENE(function) {#function, function}
      SCENE(wait_through_queues),
      SCENE(wait_for_unflushed_queue),
      SCENE(poll_unflushed_queue),
      SCENE(wait_for_unflushed_callback),
      SCENE(block_callback),
      SCENE(wait_in_callback),
      SCENE(run_endless_kernel),
      SCENE(use_after_fork),
      SCENE(fault_in_kernel),
      SCENE(exceed_memory),
      SCENE(pass_wide_scalar),
      SCENE(pass_number_as_buffer),
      SCENE(set_argument_on_namesake),
      SCENE(launch_with_released_buffer),
      SCENE(create_forbidden_image),
      SCENE(load_foreign_binary),
      SCENE(create_random_sources),
  };
  is_fixed = argc > 2;
  for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
    if (strcmp(scenes[i].name, argv[1]) == 0) {
      scenes[i].run();
      return 0;
    }
  }
  fprintf(stderr, "unknown scene\n");
  return 2;
}

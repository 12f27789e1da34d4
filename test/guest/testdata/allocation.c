// Runs a workload while the library's allocations fail.
//
//   allocation fail SUCCESS_COUNT FAILURE_LIMIT
//
// The last line of its output counts the allocations that failed. If a call returns CL_OUT_OF_HOST_MEMORY, it says
// so and ends the workload.
#include "../../../internal/testenv/testdata/scenario.h"

#include "failing_allocator.h"

// These counts outgrow small tables, and arrays on the stack.
enum { BUFFER_COUNT = 3000, EVENT_COUNT = 300, OPTIONS_SIZE = 300000 };

static void check_status(cl_int status) {
  if (status == CL_OUT_OF_HOST_MEMORY) {
    puts("CL_OUT_OF_HOST_MEMORY");
    pthread_exit(NULL);
  }
  REQUIRE(status == CL_SUCCESS);
}

static void ignore_notice(const char *text, const void *private_info, size_t size, void *user_data) {
  (void)text;
  (void)private_info;
  (void)size;
  (void)user_data;
}

static atomic_int callback_count;

static void count_callback(cl_event event, cl_int status, void *user_data) {
  (void)event;
  (void)status;
  (void)user_data;
  atomic_fetch_add(&callback_count, 1);
}

static cl_mem buffers[BUFFER_COUNT];

static void create_many_buffers(cl_context context) {
  cl_int status;
  for (int i = 0; i < BUFFER_COUNT; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, &status);
    check_status(status);
  }
}

static void release_many_buffers(void) {
  for (int i = 0; i < BUFFER_COUNT; i++) {
    check_status(clReleaseMemObject(buffers[i]));
  }
}

static cl_kernel build_kernel(cl_context context, cl_mem buffer) {
  static char long_options[OPTIONS_SIZE];
  memset(long_options, ' ', sizeof long_options - 1);
  const char *source = KERNEL_SOURCE;
  cl_int status;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check_status(status);
  check_status(clBuildProgram(program, 0, NULL, long_options, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, KERNEL_NAME, &status);
  check_status(status);
  check_status(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  check_status(clReleaseProgram(program));
  return kernel;
}

static void run_commands(cl_command_queue queue, cl_kernel kernel, cl_mem buffer) {
  static cl_event events[EVENT_COUNT];
  static int value;
  size_t work_size = 1;
  value = 1000;
  check_status(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  for (int i = 0; i < EVENT_COUNT; i++) {
    check_status(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_size, NULL, 0, NULL, NULL));
    check_status(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_size, NULL, 0, NULL, &events[i]));
  }
  callback_count = 0;
  check_status(clSetEventCallback(events[0], CL_COMPLETE, count_callback, NULL));
  value = 0;
  check_status(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, EVENT_COUNT, events, NULL));
  check_status(clWaitForEvents(EVENT_COUNT, events));
  while (callback_count == 0) {
    usleep(100);
  }

  cl_command_queue_properties properties;
  cl_ulong time;
  check_status(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
  cl_event last_event = events[EVENT_COUNT - 1];
  cl_int profiling_status = clGetEventProfilingInfo(last_event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
  printf("value %d, queue properties %lu, profiling status %d\n", value, properties, profiling_status);
  for (int i = 0; i < EVENT_COUNT; i++) {
    check_status(clReleaseEvent(events[i]));
  }
}

static void *run_workload(void *platform) {
  cl_device_id device;
  cl_int status;
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context_properties context_properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
  cl_context context = clCreateContext(context_properties, 1, &device, ignore_notice, NULL, &status);
  check_status(status);
  cl_command_queue plain_queue = clCreateCommandQueue(context, device, 0, &status);
  check_status(status);
  cl_queue_properties queue_properties[] = {CL_QUEUE_PROPERTIES, 0, 0};
  cl_command_queue listed_queue = clCreateCommandQueueWithProperties(context, device, queue_properties, &status);
  check_status(status);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, &status);
  check_status(status);
  cl_kernel kernel = build_kernel(context, buffer);

  run_commands(plain_queue, kernel, buffer);
  create_many_buffers(context);
  run_commands(listed_queue, kernel, buffer);
  release_many_buffers();

  check_status(clReleaseKernel(kernel));
  check_status(clReleaseMemObject(buffer));
  check_status(clReleaseCommandQueue(plain_queue));
  check_status(clReleaseCommandQueue(listed_queue));
  check_status(clReleaseContext(context));
  return NULL;
}

// The workload has a thread of its own, for which the library has allocated nothing yet.
static void run_with_failures(void) {
  query_platform(1);
  cl_platform_id platform = get_platform();
  long success_count = take_argument();
  long limit = take_argument();
  start_failing_allocations(success_count, limit);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, run_workload, platform) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0);
  printf("failed_allocations %ld\n", atomic_load(&failure_count));
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"fail", run_with_failures},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

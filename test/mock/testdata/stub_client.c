// Scenarios for the stub driver of internal/testenv.
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include "../../../internal/testenv/testdata/scenario.h"

static void count_platforms(void) {
  cl_uint count = 0;
  clGetPlatformIDs(0, NULL, &count);
  printf("platforms %u\n", count);
  if (count > 0) {
    query_platform(1);
  }
}

// The name "clMemFree" is known only to the driver whose suffix is empty.
static void look_up_functions(void) {
  query_platform(1);
  const char *names[] = {"clMemFreeINTEL", "clMemFree"};
  for (int i = 0; i < 2; i++) {
    printf("%s %s\n", names[i], clGetExtensionFunctionAddress(names[i]) ? "found" : "missing");
  }
}

static void create_default_queue_twice(void) {
  const cl_queue_properties properties[] = {
      CL_QUEUE_PROPERTIES,
      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT,
      0,
  };
  cl_context context = create_context();
  cl_command_queue first = clCreateCommandQueueWithProperties(context, get_device(), properties, NULL);
  cl_command_queue second = clCreateCommandQueueWithProperties(context, get_device(), properties, NULL);
  REQUIRE(first != NULL);
  REQUIRE(second == first);
  REQUIRE_SUCCESS(clReleaseCommandQueue(first));
  cl_uint count;
  REQUIRE_SUCCESS(clGetCommandQueueInfo(second, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL));
  printf("references %u\n", count);
  REQUIRE_SUCCESS(clReleaseCommandQueue(second));
  REQUIRE_SUCCESS(clReleaseContext(context));
}

static void load_one_invalid_binary(void) {
  cl_device_id devices[] = {get_device(), get_device()};
  const unsigned char *binaries[] = {(const unsigned char *)"Binary", (const unsigned char *)"broken"};
  size_t lengths[] = {6, 6};
  cl_int binary_status[] = {1, 1};
  cl_int status;
  clCreateProgramWithBinary(create_context(), 2, devices, lengths, binaries, binary_status, &status);
  printf("status %d, binary_status %d %d\n", status, binary_status[0], binary_status[1]);
}

static void print_queue_properties(cl_command_queue queue) {
  cl_command_queue_properties properties;
  size_t list_size;
  REQUIRE_SUCCESS(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
  REQUIRE_SUCCESS(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &list_size));
  printf("properties %lu, list size %zu\n", properties, list_size);
}

// Launches batches of kernels, and prints how many of their events have times.
static void launch_batches(cl_command_queue queue, cl_kernel kernel, long batch_count) {
  enum { BATCH_SIZE = 100 };
  long profiled_count = 0;
  for (long batch = 0; batch < batch_count; batch++) {
    cl_event event;
    launch_kernel(queue, kernel, &event);
    for (int i = 1; i < BATCH_SIZE; i++) {
      launch_kernel(queue, kernel, NULL);
    }
    REQUIRE_SUCCESS(clFinish(queue));
    cl_ulong time;
    if (clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL) == CL_SUCCESS) {
      profiled_count++;
    }
    REQUIRE_SUCCESS(clReleaseEvent(event));
  }
  printf("events with times %ld\n", profiled_count);
  print_queue_properties(queue);
}

static cl_kernel prepare_kernel(cl_context context) {
  return create_kernel(build_program(context), create_buffer(context, sizeof(int)));
}

// Uses a queue from each creation function, and one with profiling. Argument: the number of batches on each.
static void launch_on_each_queue(void) {
  long batch_count = take_argument();
  cl_context context = create_context();
  cl_kernel kernel = prepare_kernel(context);
  const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, 0, 0};
  cl_command_queue queues[4];
  queues[0] = create_queue(context, 0);
  queues[1] = clCreateCommandQueueWithProperties(context, get_device(), NULL, NULL);
  queues[2] = clCreateCommandQueueWithProperties(context, get_device(), list, NULL);
  queues[3] = create_queue(context, CL_QUEUE_PROFILING_ENABLE);
  for (int i = 0; i < 4; i++) {
    launch_batches(queues[i], kernel, batch_count);
    launch_kernel(queues[i], kernel, NULL); // still pending at the release
    REQUIRE_SUCCESS(clReleaseCommandQueue(queues[i]));
  }
  REQUIRE_SUCCESS(clReleaseContext(context));
}

// The program itself switches profiling on and off. Argument: the number of batches in each state.
static void switch_profiling(void) {
  long batch_count = take_argument();
  cl_context context = create_context();
  cl_kernel kernel = prepare_kernel(context);
  cl_command_queue queue = create_queue(context, 0);
  for (int round = 0; round < 4; round++) {
    launch_batches(queue, kernel, batch_count);
    cl_command_queue_properties previous;
    REQUIRE_SUCCESS(clSetCommandQueueProperty(queue, CL_QUEUE_PROFILING_ENABLE, round % 2 == 0, &previous));
    printf("previous properties %lu\n", previous);
  }
}

// Prints reference counts after launches whose completion no wait has shown, and ends with one more such launch.
static void count_references(void) {
  cl_context context = create_context();
  cl_kernel kernel = prepare_kernel(context);
  cl_command_queue queue = create_queue(context, 0);
  cl_event event;
  cl_uint counts[2];
  launch_kernel(queue, kernel, &event);
  REQUIRE_SUCCESS(clFlush(queue));
  REQUIRE_SUCCESS(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof *counts, &counts[0], NULL));
  launch_kernel(queue, kernel, NULL);
  REQUIRE_SUCCESS(clFlush(queue));
  REQUIRE_SUCCESS(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof *counts, &counts[1], NULL));
  printf("references: event %u, queue %u\n", counts[0], counts[1]);
  launch_kernel(queue, kernel, NULL);
  REQUIRE_SUCCESS(clFlush(queue));
}

// Submits one launch after 100 ms, and makes no further call.
static void launch_and_pause(void) {
  cl_context context = create_context();
  cl_command_queue queue = create_queue(context, 0);
  launch_kernel(queue, prepare_kernel(context), NULL);
  usleep(100 * 1000);
  REQUIRE_SUCCESS(clFlush(queue));
  pause();
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"count-platforms", count_platforms},
      {"look-up-functions", look_up_functions},
      {"default-queue", create_default_queue_twice},
      {"invalid-binary", load_one_invalid_binary},
      {"launch", launch_on_each_queue},
      {"switch-profiling", switch_profiling},
      {"count-references", count_references},
      {"launch-and-pause", launch_and_pause},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

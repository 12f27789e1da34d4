// service handles requests, with or without a fault, and then idles until the file "stop" exists.
//
//   service healthy|leak|fail|hang|drain REQUEST_COUNT
//
// leak keeps four events of each request, and fail makes each launch fail. After the requests, hang blocks in clFinish
// until "stop" exists, and drain blocks in clFinish for 40 s while commands complete.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(status) check_status(status, __LINE__)

enum { ELEMENT_COUNT = 64, EVENTS_PER_REQUEST = 4, TIMEOUT_SECONDS = 600 };

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;

static void check_status(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "service.c:%d: OpenCL error %d\n", line, status);
  exit(1);
}

static bool is_stop_requested(void) {
  return access("stop", F_OK) == 0;
}

static void wait_for_stop(void) {
  while (!is_stop_requested()) usleep(20000);
}

static void create_kernel(void) {
  const char *source = "kernel void increment(global int *v) { v[get_global_id(0)]++; }";
  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  for (cl_device_info unknown_query = 0x7000; unknown_query < 0x7020; unknown_query++) {
    clGetDeviceInfo(device, unknown_query, 0, NULL, NULL); // as a program probes for extensions
  }
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
  CHECK(status);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  kernel = clCreateKernel(program, "increment", &status);
  CHECK(status);
}

static void handle_request(bool leaks, bool fails) {
  int values[ELEMENT_COUNT] = {0};
  size_t global_size = ELEMENT_COUNT, local_size = fails ? ELEMENT_COUNT - 1 : ELEMENT_COUNT;
  cl_int status;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, &status);
  CHECK(status);
  CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, NULL);
  CHECK(fails ? status - CL_INVALID_WORK_GROUP_SIZE : status);
  for (int i = 0; i < EVENTS_PER_REQUEST; i++) {
    cl_event event;
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    if (!leaks) CHECK(clReleaseEvent(event));
  }
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  CHECK(clReleaseMemObject(buffer));
}

static void *set_event_at_stop(void *event) {
  wait_for_stop();
  CHECK(clSetUserEventStatus(event, CL_COMPLETE));
  return NULL;
}

static void block_until_stop(void) {
  cl_int status;
  pthread_t thread;
  cl_event gate = clCreateUserEvent(context, &status);
  CHECK(status);
  CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
  pthread_create(&thread, NULL, set_event_at_stop, gate);
  CHECK(clFinish(queue));
  pthread_join(thread, NULL);
}

static void CL_CALLBACK sleep_briefly(void *arguments) {
  (void)arguments;
  usleep(100000);
}

static void drain_deep_queue(void) {
  for (int i = 0; i < 400; i++) CHECK(clEnqueueNativeKernel(queue, sleep_briefly, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
  CHECK(clFinish(queue));
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const char *mode = argv[1];
  alarm(TIMEOUT_SECONDS);
  create_kernel();
  for (int remaining = atoi(argv[2]); remaining > 0 && !is_stop_requested(); remaining--) {
    handle_request(strcmp(mode, "leak") == 0, strcmp(mode, "fail") == 0);
    usleep(5000);
  }
  if (strcmp(mode, "hang") == 0) block_until_stop();
  if (strcmp(mode, "drain") == 0) drain_deep_queue();
  wait_for_stop();
  return 0;
}

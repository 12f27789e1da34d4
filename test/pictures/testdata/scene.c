// scene does a little of everything that the views of a trace must show.
//
//   scene            two threads with a queue each, ranges, and three failures
//   scene crash      dies inside clBuildProgram
//   scene overlap    runs kernels side by side on an out-of-order queue
//   scene sizes      queues 20 long launches of a kernel, then more short ones than can be timed
//   scene numbers    like scene, with long build options and ranges that are named "1003"
//   scene storm N    makes N quick calls in ranges of their own, of which one in ten fails
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cltap.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARKUP "</script><img src=x onerror=\"document.title='owned'\">&amp;\x1b[31m\xff"
#define ITEMS 4096
#define FRAMES 4

static const char *source =
    "kernel void spin(global float *data) {\n"
    "  if (get_global_size(0) == 1) return;\n"
    "  float x = data[get_global_id(0)];\n"
    "  for (int i = 0; i < 300; i++) x = x * x * 0.5f + 0.25f;\n"
    "  data[get_global_id(0)] = x;\n"
    "}\n";

static const char *frame_name = "frame";
static cl_device_id device;
static cl_context context;
static cl_program program;
static pthread_barrier_t together;

#define CHECK(status) check(status, __LINE__)

static void check(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "scene.c:%d: OpenCL error %d\n", line, status);
  exit(1);
}

static cl_kernel kernel_on(cl_mem *buffer) {
  cl_int status;
  cl_kernel kernel = clCreateKernel(program, "spin", &status);
  CHECK(status);
  *buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, ITEMS * sizeof(float), NULL, &status);
  CHECK(status);
  CHECK(clSetKernelArg(kernel, 0, sizeof *buffer, buffer));
  return kernel;
}

static void *work(void *fails) {
  static const float zeros[ITEMS];
  size_t global = ITEMS, local = 64;
  cl_mem buffer;
  cl_kernel kernel = kernel_on(&buffer);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  pthread_barrier_wait(&together);
  cltap_range_begin(fails ? MARKUP : "film");
  for (int frame = 0; frame < FRAMES; frame++) {
    cltap_range_begin(frame_name);
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof zeros, zeros, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    CHECK(clFinish(queue));
    cltap_range_end();
  }
  local = 100;
  if (fails) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
  cltap_range_end();
  pthread_barrier_wait(&together);
  return NULL;
}

static void everything(void) {
  const char *broken = "#error <b onclick=steal()>broken</b>\n";
  clBuildProgram(clCreateProgramWithSource(context, 1, &broken, NULL, NULL), 0, NULL, NULL, NULL, NULL);
  clCreateKernel(program, MARKUP, NULL);
  pthread_t other;
  pthread_barrier_init(&together, NULL, 2);
  pthread_create(&other, NULL, work, NULL);
  work("fails");
  pthread_join(other, NULL);
}

static void overlap(void) {
  cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  cl_event gate = clCreateUserEvent(context, NULL);
  size_t global = ITEMS;
  for (int i = 0; i < 8; i++) {
    cl_mem buffer;
    CHECK(clEnqueueNDRangeKernel(queue, kernel_on(&buffer), 1, NULL, &global, &global, 1, &gate, NULL));
  }
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  CHECK(clFinish(queue));
}

static void sizes(void) {
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer;
  cl_kernel kernel = kernel_on(&buffer);
  cl_event gate = clCreateUserEvent(context, NULL);
  for (int i = 0; i < 20 + 140000; i++) {
    size_t global = i < 20 ? ITEMS : 1, local = 1;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, !i, i ? NULL : &gate, NULL));
  }
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  CHECK(clFinish(queue));
}

static void storm(long calls) {
  for (long i = 0; i < calls; i++) {
    char name[32];
    cl_uint units;
    snprintf(name, sizeof name, "request %ld", i);
    cltap_range_begin(name);
    clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, i % 10 ? sizeof units : 1, &units, NULL);
    cltap_range_end();
  }
}

static void CL_CALLBACK die(cl_program built, void *data) {
  (void)built, (void)data;
  raise(SIGKILL);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  if (!strcmp(mode, "storm")) return storm(atol(argv[2])), 0;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  const char *options = NULL;
  if (!strcmp(mode, "numbers")) {
    frame_name = "1003";
    options = "-DFIRST_OPTION=1 -DOPTION_IN_THE_MIDDLE=2 -DLAST_OPTION=3";
  }
  CHECK(clBuildProgram(program, 0, NULL, options, strcmp(mode, "crash") ? NULL : die, NULL));
  if (!strcmp(mode, "overlap")) overlap();
  else if (!strcmp(mode, "sizes")) sizes();
  else everything();
  return 0;
}

// Threads that share a context, a queue and a buffer, and make and release objects of their own.
#include "host.h"

#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 1500 };

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_mem total;
static atomic_int callbacks;

static void on_complete(cl_event event, cl_int status, void *unused) {
  (void)unused;
  NEED(!clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL) && !clReleaseEvent(event));
  callbacks++;
}

static void *work(void *unused) {
  cl_kernel kernel = clCreateKernel(program, "count", NULL);
  size_t one = 1;
  for (int i = 0; i < ROUNDS; i++) {
    cl_event event;
    cl_context owner;
    cl_mem scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    NEED(!clGetMemObjectInfo(scratch, CL_MEM_CONTEXT, sizeof owner, &owner, NULL) && owner == context);
    NEED(!clRetainMemObject(total) && !clSetKernelArg(kernel, 0, sizeof total, &total));
    NEED(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, i % 2 ? &event : NULL));
    if (i % 2) NEED(!clSetEventCallback(event, CL_COMPLETE, on_complete, NULL));
    if (i % 100 == 0) NEED(!clFinish(queue));
    NEED(!clReleaseMemObject(scratch) && !clReleaseMemObject(total));
  }
  NEED(!clReleaseKernel(kernel));
  return unused;
}

int main(void) {
  cl_device_id device;
  cl_int value = 0;
  pthread_t threads[THREADS];
  const char *source = "kernel void count(global int *v) { atomic_inc(v); }";
  context = new_context(&device);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  total = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
  program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  NEED(!clBuildProgram(program, 0, NULL, "", NULL, NULL));
  for (int i = 0; i < THREADS; i++) NEED(!pthread_create(&threads[i], NULL, work, NULL));
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  NEED(!clEnqueueReadBuffer(queue, total, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  while (callbacks < THREADS * ROUNDS / 2) usleep(1000);
  printf("counted %d\n", value);
  return 0;
}

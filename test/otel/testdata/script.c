// script makes the OpenCL calls that its arguments name, in order.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cltap.h"

#define CHECK(status) check(status, __LINE__)

typedef struct {
  cl_command_queue queue;
  cl_kernel kernel;
  unsigned seed, number;
  int steps;
} worker;

static cl_context context;
static cl_device_id device;
static cl_program program;
static cl_mem buffer;

static void check(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "script.c:%d: OpenCL error %d\n", line, status);
  exit(1);
}

static worker hire(void) {
  cl_int status;
  worker w = {.queue = clCreateCommandQueueWithProperties(context, device, NULL, &status)};
  CHECK(status);
  w.kernel = clCreateKernel(program, "idle", &status);
  CHECK(status);
  CHECK(clSetKernelArg(w.kernel, 0, sizeof buffer, &buffer));
  return w;
}

static void launch(worker *w, cl_event *last) {
  size_t global = 8;
  cl_event before = last ? *last : NULL;
  CHECK(clEnqueueNDRangeKernel(w->queue, w->kernel, 1, NULL, &global, NULL, before != NULL, before ? &before : NULL, last));
  if (before) CHECK(clReleaseEvent(before));
}

static void fail(worker *w) {
  size_t global = 4096, local = 100;
  if (clEnqueueNDRangeKernel(w->queue, w->kernel, 1, NULL, &global, &local, 0, NULL, NULL) == CL_SUCCESS) exit(1);
}

// wander does a bit of everything, at random. It may leave ranges open.
static void *wander(void *arg) {
  worker *w = arg;
  cl_event last = NULL;
  for (int i = 0, calm = 0; i < w->steps; i++) {
    char parent[64];
    int dice = rand_r(&w->seed) % 1000;
    if (i % 3000 == 0) calm = rand_r(&w->seed) % 2; // a long stretch with no wait and no range
    if (calm || dice >= 400) {
      if (dice % 8) CHECK(clSetKernelArg(w->kernel, 0, sizeof buffer, &buffer));
      else launch(w, dice % 16 ? NULL : &last);
    } else if (dice < 150) {
      cltap_range_begin(dice % 2 ? "<b>\"range\"\n\\" : "not \xff UTF-8");
    } else if (dice < 370) {
      cltap_range_end();
    } else if (dice < 385) {
      CHECK(clFinish(w->queue));
    } else if (dice < 387) {
      fail(w);
    } else if (dice < 392) {
      snprintf(parent, sizeof parent, "00-%032x-%016x-01", 1 + dice % 2, w->number);
      cltap_set_parent(dice == 391 ? "malformed" : parent);
    } else {
      cltap_set_parent(NULL);
    }
  }
  CHECK(clFinish(w->queue));
  return NULL;
}

static void crowd(int threads, int steps, void *(*work)(void *)) {
  worker workers[16];
  pthread_t ids[16];
  for (int i = 0; i < threads; i++) {
    workers[i] = hire();
    workers[i].seed = workers[i].number = i + 1;
    workers[i].steps = steps;
  }
  for (int i = 0; i < threads; i++) pthread_create(&ids[i], NULL, work, &workers[i]);
  for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
}

static void *flood(void *arg) {
  worker *w = arg;
  cltap_set_parent("00-000000000000000000000000000000aa-00000000000000bb-01");
  for (int i = 0; i < w->steps; i++) CHECK(clFlush(w->queue));
  return NULL;
}

static cl_event blocking_event;

// Completes blocking_event when the file at `path` appears, or after a minute.
static void *complete_event(void *path) {
  for (int n = 0; access(path, F_OK) != 0 && n < 6000; n++) usleep(10000);
  CHECK(clSetUserEventStatus(blocking_event, CL_COMPLETE));
  return NULL;
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  cl_int status;
  char text[256] = "BUFFER-SECRET";
  const char *source = "kernel void idle(global int *v) { (void)v; } // SOURCE-SECRET";
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof text, text, &status);
  CHECK(status);
  program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, "-DOPTION=1", NULL, NULL));
  CHECK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof text, text, NULL));
  worker w = hire();

  for (int i = 1, n, m; i < argc; i++) {
    if (sscanf(argv[i], "calls=%d", &n) == 1) {
      while (n--) CHECK(clRetainContext(context));
    } else if (sscanf(argv[i], "launch=%d", &n) == 1) {
      while (n--) launch(&w, NULL);
      CHECK(clFinish(w.queue));
    } else if (sscanf(argv[i], "wander=%dx%d", &n, &m) == 2) {
      crowd(n, m, wander);
    } else if (sscanf(argv[i], "flood=%dx%d", &n, &m) == 2) {
      crowd(n, m, flood);
    } else if (sscanf(argv[i], "memory=%d", &n) == 1) {
      void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, n, 0);
      cl_mem held = clCreateBuffer(context, CL_MEM_READ_WRITE, n, NULL, &status);
      CHECK(status);
      CHECK(clEnqueueWriteBuffer(w.queue, held, CL_TRUE, 0, sizeof text, text, 0, NULL, NULL));
      CHECK(clReleaseMemObject(held));
      clSVMFree(context, shared);
    } else if (strncmp(argv[i], "parent=", 7) == 0) {
      cltap_set_parent(argv[i] + 7);
    } else if (strncmp(argv[i], "await=", 6) == 0) { // until a file appears, or a minute has passed
      for (n = 0; access(argv[i] + 6, F_OK) != 0 && n < 6000; n++) usleep(10000);
    } else if (strncmp(argv[i], "block=", 6) == 0) { // inside a call, until a file appears
      pthread_t thread;
      blocking_event = clCreateUserEvent(context, &status);
      pthread_create(&thread, NULL, complete_event, argv[i] + 6);
      CHECK(clWaitForEvents(1, &blocking_event));
      pthread_join(thread, NULL);
    } else if (sscanf(argv[i], "forks=%d", &n) == 1) { // one after the other, with one call each
      while (n--) {
        pid_t child = fork();
        if (child == 0) _exit(clRetainContext(context));
        waitpid(child, NULL, 0);
      }
    } else if (strcmp(argv[i], "wait-any") == 0) { // for a child that outlives the start of its export
      pid_t child = fork();
      if (child == 0) _exit(clRetainContext(context) + (int)sleep(1));
      CHECK(wait(NULL) != child);
    } else if (strcmp(argv[i], "fail") == 0) {
      fail(&w);
    } else if (strcmp(argv[i], "doomed") == 0) { // a command that fails on the device
      size_t global = 8;
      cl_event gate = clCreateUserEvent(context, &status), done;
      CHECK(clEnqueueNDRangeKernel(w.queue, w.kernel, 1, NULL, &global, NULL, 1, &gate, &done));
      CHECK(clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES));
      clFinish(w.queue);
    } else if (strcmp(argv[i], "hang") == 0) { // SIGALRM ends the process inside a call
      cl_event never = clCreateUserEvent(context, &status);
      alarm(1);
      clWaitForEvents(1, &never);
    } else if (strcmp(argv[i], "crash") == 0) {
      abort();
    }
  }
  puts("done");
  return 0;
}

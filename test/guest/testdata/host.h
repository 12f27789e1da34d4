// What the test programs share. Each runs the habit named by its first argument.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEED(condition) ((condition) ? (void)0 : (dprintf(1, "line %d: %s\n", __LINE__, #condition), _exit(99)))

static volatile int *volatile nowhere __attribute__((unused));

typedef struct {
  const char *name;
  void (*run)(void);
} habit;

static inline int run_habit(int argc, char **argv, const habit *habits) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (; argc > 1 && habits->name; habits++)
    if (strcmp(argv[1], habits->name) == 0) return habits->run(), 0;
  return 98;
}

static inline cl_platform_id first_platform(void) {
  cl_platform_id platform;
  NEED(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
  return platform;
}

// Makes n calls of clGetPlatformInfo. It lists no device, so PoCL starts no thread.
static inline void calls(int n) {
  cl_platform_id platform = first_platform();
  char profile[32];
  while (n--) NEED(clGetPlatformInfo(platform, CL_PLATFORM_PROFILE, sizeof profile, profile, NULL) == CL_SUCCESS);
}

static inline cl_context new_context(cl_device_id *device) {
  NEED(clGetDeviceIDs(first_platform(), CL_DEVICE_TYPE_ALL, 1, device, NULL) == CL_SUCCESS);
  cl_context context = clCreateContext(NULL, 1, device, NULL, NULL, NULL);
  NEED(context);
  return context;
}

// Runs one kernel, and prints its result.
static inline void compute(void) {
  cl_device_id device;
  cl_context context = new_context(&device);
  const char *source = "kernel void twice(global int *v) { *v *= 2; }";
  cl_int value = 21;
  size_t one = 1;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  NEED(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "twice", NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
  NEED(clSetKernelArg(kernel, 0, sizeof buffer, &buffer) == CL_SUCCESS);
  NEED(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL) == CL_SUCCESS);
  NEED(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL) == CL_SUCCESS);
  printf("computed %d\n", value);
}

static inline void await(pid_t child) {
  int status;
  NEED(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

// A number from /proc/self/status, such as "VmRSS:".
static inline long status_field(const char *name) {
  char content[8192] = "";
  int fd = open("/proc/self/status", O_RDONLY);
  NEED(read(fd, content, sizeof content - 1) > 0 && strstr(content, name));
  close(fd);
  return atol(strstr(content, name) + strlen(name));
}

// What test programs with several scenarios share. Include it first.
//
//   PROGRAM SCENARIO [NUMBER...]
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { UNKNOWN_SCENARIO_STATUS = 98, FAILED_REQUIREMENT_STATUS = 99 };

// Ends the program unless condition holds.
#define REQUIRE(condition) check_requirement((condition), #condition, __FILE__, __LINE__)
#define REQUIRE_SUCCESS(call) REQUIRE((call) == CL_SUCCESS)

static inline void check_requirement(bool holds, const char *condition, const char *file, int line) {
  if (!holds) {
    dprintf(STDOUT_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
    _exit(FAILED_REQUIREMENT_STATUS);
  }
}

struct scenario {
  const char *name;
  void (*run)(void);
};

static char **scenario_arguments __attribute__((unused));

// Runs the scenario that argv names. An entry without a name ends the list.
static inline int run_scenario(char **argv, const struct scenario *scenarios) {
  setlinebuf(stdout);
  for (; argv[1] && scenarios->name; scenarios++) {
    if (strcmp(argv[1], scenarios->name) == 0) {
      scenario_arguments = argv + 2;
      scenarios->run();
      return 0;
    }
  }
  return UNKNOWN_SCENARIO_STATUS;
}

// Returns the next of the numbers that follow the scenario's name.
static inline long take_argument(void) {
  REQUIRE(*scenario_arguments != NULL);
  return atol(*scenario_arguments++);
}

static inline cl_platform_id get_platform(void) {
  cl_platform_id platform;
  REQUIRE_SUCCESS(clGetPlatformIDs(1, &platform, NULL));
  return platform;
}

static inline cl_device_id get_device(void) {
  cl_device_id device;
  REQUIRE_SUCCESS(clGetDeviceIDs(get_platform(), CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  return device;
}

// Makes call_count calls of clGetPlatformInfo, for which no driver starts a thread.
static inline void query_platform(long call_count) {
  cl_platform_id platform = get_platform();
  char profile[32];
  for (long i = 0; i < call_count; i++) {
    REQUIRE_SUCCESS(clGetPlatformInfo(platform, CL_PLATFORM_PROFILE, sizeof profile, profile, NULL));
  }
}

static inline cl_context create_context(void) {
  cl_device_id device = get_device();
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  REQUIRE(context != NULL);
  return context;
}

static inline cl_command_queue create_queue(cl_context context, cl_command_queue_properties properties) {
  cl_command_queue queue = clCreateCommandQueue(context, get_device(), properties, NULL);
  REQUIRE(queue != NULL);
  return queue;
}

static inline cl_mem create_buffer(cl_context context, size_t size) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
  REQUIRE(buffer != NULL);
  return buffer;
}

#define KERNEL_NAME "increment"
#define KERNEL_SOURCE "kernel void " KERNEL_NAME "(global int *value) { *value += 1; }"

static inline cl_program build_source(cl_context context, const char *source) {
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  REQUIRE(program != NULL);
  REQUIRE_SUCCESS(clBuildProgram(program, 0, NULL, "", NULL, NULL));
  return program;
}

static inline cl_program build_program(cl_context context) {
  return build_source(context, KERNEL_SOURCE);
}

// Returns a kernel that increments the first int of buffer.
static inline cl_kernel create_kernel(cl_program program, cl_mem buffer) {
  cl_kernel kernel = clCreateKernel(program, KERNEL_NAME, NULL);
  REQUIRE(kernel != NULL);
  REQUIRE_SUCCESS(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  return kernel;
}

static inline void launch_kernel(cl_command_queue queue, cl_kernel kernel, cl_event *event) {
  size_t work_size = 1;
  REQUIRE_SUCCESS(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_size, NULL, 0, NULL, event));
}

// Returns a number from /proc/self/status, given a label such as "VmRSS:".
static inline long read_process_status(const char *label) {
  FILE *file = fopen("/proc/self/status", "re");
  REQUIRE(file != NULL);
  char line[1024];
  long value = -1;
  while (fgets(line, sizeof line, file)) {
    if (strncmp(line, label, strlen(label)) == 0) {
      value = atol(line + strlen(label));
    }
  }
  fclose(file);
  REQUIRE(value >= 0);
  return value;
}

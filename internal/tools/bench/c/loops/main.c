// loops WORKLOAD SCALE times an enqueue loop on the first device. SCALE multiplies the iteration count.
// It prints ns_per_iteration, and the calls and commands of the whole process that stream.c counted.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "workloads.h"

// On a CPU device, the iteration count is divided by this.
enum { CPU_ITERATION_DIVISOR = 10 };

static const char iterate_source[] = "kernel void iterate(global float *values, int step_count) {\n"
                                     "  float value = values[get_global_id(0)];\n"
                                     "  for (int step = 0; step < step_count; step++) value = value * 1.0001f + 1;\n"
                                     "  values[get_global_id(0)] = value;\n"
                                     "}\n";

static const char blend_source_format[] =
    "kernel void blend%d(global float *values, float a, float b, float c, float d, float e) {\n"
    "  values[get_global_id(0)] = a * values[get_global_id(0)] + b * c + d * e + %d;\n"
    "}\n";

static double get_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static cl_program build_program(const device_context *shared, int blend_kernel_count) {
  char blend_sources[MAX_BLEND_KERNEL_COUNT][2 * sizeof blend_source_format];
  const char *sources[1 + MAX_BLEND_KERNEL_COUNT] = {iterate_source};
  for (int i = 0; i < blend_kernel_count; i++) {
    snprintf(blend_sources[i], sizeof blend_sources[i], blend_source_format, i, i);
    sources[1 + i] = blend_sources[i];
  }
  cl_int status;
  cl_program program = clCreateProgramWithSource(shared->context, 1 + blend_kernel_count, sources, NULL, &status);
  CHECK_STATUS(status);
  CHECK_STATUS(clBuildProgram(program, 1, &shared->device, "", NULL, NULL));
  return program;
}

static device_context open_device(const workload *w) {
  device_context shared;
  cl_platform_id platform;
  CHECK_STATUS(clGetPlatformIDs(1, &platform, NULL));
  CHECK_STATUS(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &shared.device, NULL));
  cl_device_type type;
  CHECK_STATUS(clGetDeviceInfo(shared.device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
  shared.is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
  cl_int status;
  shared.context = clCreateContext(NULL, 1, &shared.device, NULL, NULL, &status);
  CHECK_STATUS(status);
  shared.program = build_program(&shared, w->blend_kernel_count);
  return shared;
}

// Creates the workload's objects and runs each kernel once.
static void create_state(loop_state *state, const device_context *shared, const workload *w) {
  for (int i = 0; i <= w->extra_stream_count; i++) {
    open_stream(&state->streams[i], shared, w->queue_properties, w->step_count);
  }
  for (int i = 0; i < w->blend_kernel_count; i++) {
    char name[32];
    snprintf(name, sizeof name, "blend%d", i);
    cl_int status;
    state->blend_kernels[i] = clCreateKernel(shared->program, name, &status);
    CHECK_STATUS(status);
    const float coefficients[BLEND_ARGUMENT_COUNT - 1] = {0};
    launch_blend_kernel(&state->streams[0], state->blend_kernels[i], coefficients);
    finish_queue(&state->streams[0]);
  }
}

static void release_state(loop_state *state, const workload *w) {
  for (int i = 0; i < w->blend_kernel_count; i++) {
    CHECK_STATUS(clReleaseKernel(state->blend_kernels[i]));
  }
  for (int i = 0; i <= w->extra_stream_count; i++) {
    close_stream(&state->streams[i]);
  }
}

static long get_iteration_count(const workload *w, double scale, bool is_cpu) {
  double count = w->iteration_count * scale;
  if (is_cpu) {
    count /= CPU_ITERATION_DIVISOR;
  }
  return count < 1 ? 1 : (long)count;
}

// Returns the nanoseconds from the first call of the loop until every queue is finished.
static double time_loop(loop_state *state, const workload *w, long iteration_count) {
  double start = get_time_ns();
  w->run(state, iteration_count);
  for (int i = 0; i <= w->extra_stream_count; i++) {
    finish_queue(&state->streams[i]);
  }
  return get_time_ns() - start;
}

static void print_result(const loop_state *state, long iteration_count, double elapsed_ns) {
  long call_count = 0;
  long command_count = 0;
  for (int i = 0; i < MAX_STREAM_COUNT; i++) {
    call_count += state->streams[i].call_count;
    command_count += state->streams[i].command_count;
  }
  printf("iterations=%ld loop_calls=%ld commands=%ld ns_per_iteration=%.1f\n", iteration_count, call_count,
         command_count, elapsed_ns / iteration_count);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: loops WORKLOAD SCALE\n");
    return 2;
  }
  const workload *w = find_workload(argv[1]);
  if (w == NULL) {
    fprintf(stderr, "loops: unknown workload %s\n", argv[1]);
    return 2;
  }
  double scale = strtod(argv[2], NULL);
  if (!(scale > 0)) {
    fprintf(stderr, "loops: invalid scale %s, expected a positive number\n", argv[2]);
    return 2;
  }

  device_context shared = open_device(w);
  loop_state state = {0};
  create_state(&state, &shared, w);
  long iteration_count = get_iteration_count(w, scale, shared.is_cpu);
  double elapsed_ns = time_loop(&state, w, iteration_count);
  print_result(&state, iteration_count, elapsed_ns);

  release_state(&state, w);
  CHECK_STATUS(clReleaseProgram(shared.program));
  CHECK_STATUS(clReleaseContext(shared.context));
  return 0;
}

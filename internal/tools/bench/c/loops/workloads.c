#include "workloads.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
  BATCH_SIZE = 256,    // iterations between two calls of clFinish
  TRANSFER_SIZE = 256, // bytes
  FRAME_LAUNCH_COUNT = 100,
  FRAME_SLEEP_NS = 1000000,
  // Step counts for which the kernel runs 20 and 100 microseconds on an H100.
  STEP_COUNT_20_US = 8000,
  STEP_COUNT_100_US = 45000,
};

static void launch_default(stream *s, const cl_event *wait_event, cl_event *event) {
  const size_t global_size = DEFAULT_GLOBAL_SIZE;
  launch_kernel(s, s->kernel, &global_size, wait_event, event);
}

static void finish_full_batch(stream *s, long iteration) {
  if (iteration % BATCH_SIZE == BATCH_SIZE - 1) {
    finish_queue(s);
  }
}

static void launch_batches(stream *s, long launch_count) {
  for (long i = 0; i < launch_count; i++) {
    launch_default(s, NULL, NULL);
    finish_full_batch(s, i);
  }
}

// Launches one kernel, without events.
static void run_plain(loop_state *state, long iteration_count) {
  launch_batches(&state->streams[0], iteration_count);
}

// Requests an event for each launch and releases it at once, as pyopencl does.
static void run_events(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    cl_event event;
    launch_default(s, NULL, &event);
    release_event(s, event);
    finish_full_batch(s, i);
  }
}

// A blocking write, a launch and a blocking read.
static void run_roundtrip(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  char data[TRANSFER_SIZE] = {0};
  for (long i = 0; i < iteration_count; i++) {
    write_buffer(s, CL_TRUE, sizeof data, data, NULL, NULL);
    launch_default(s, NULL, NULL);
    read_buffer(s, sizeof data, data);
    finish_full_batch(s, i);
  }
}

// Cycles through the global sizes from 1 to 1,000, with a prime stride.
static void run_sizes(loop_state *state, long iteration_count) {
  enum { SIZE_COUNT = 1000, SIZE_STRIDE = 7919 };
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    size_t global_size = 1 + (i * SIZE_STRIDE) % SIZE_COUNT;
    launch_kernel(s, s->kernel, &global_size, NULL, NULL);
    finish_full_batch(s, i);
  }
}

// Each launch waits for the event of the previous one. The wait list and the size are on the heap.
static void run_chained(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  cl_event previous_event = NULL;
  for (long i = 0; i < iteration_count; i++) {
    size_t *global_size = allocate_array(1, sizeof *global_size);
    *global_size = DEFAULT_GLOBAL_SIZE;
    cl_event *wait_list = NULL;
    if (previous_event != NULL) {
      wait_list = allocate_array(1, sizeof *wait_list);
      wait_list[0] = previous_event;
    }
    cl_event event;
    launch_kernel(s, s->kernel, global_size, wait_list, &event);
    free(wait_list);
    free(global_size);
    release_event(s, previous_event);
    previous_event = event;
    finish_full_batch(s, i);
  }
  release_event(s, previous_event);
}

void launch_blend_kernel(stream *s, cl_kernel kernel, const float *coefficients) {
  cl_mem *buffer = allocate_array(1, sizeof *buffer);
  *buffer = s->buffer;
  set_argument(s, kernel, 0, sizeof *buffer, buffer);
  free(buffer);
  for (cl_uint index = 1; index < BLEND_ARGUMENT_COUNT; index++) {
    set_argument(s, kernel, index, sizeof(float), &coefficients[index - 1]);
  }
  const size_t global_size = DEFAULT_GLOBAL_SIZE;
  launch_kernel(s, kernel, &global_size, NULL, NULL);
}

// Launches the blend kernels in turn, and sets each argument from heap memory.
static void run_kernels(loop_state *state, long iteration_count) {
  enum { COEFFICIENT_COUNT = BLEND_ARGUMENT_COUNT - 1 };
  stream *s = &state->streams[0];
  float *coefficients[MAX_BLEND_KERNEL_COUNT];
  for (int index = 0; index < MAX_BLEND_KERNEL_COUNT; index++) {
    coefficients[index] = allocate_array(COEFFICIENT_COUNT, sizeof(float));
  }
  for (long i = 0; i < iteration_count; i++) {
    int index = i % MAX_BLEND_KERNEL_COUNT;
    coefficients[index][1] = (float)i;
    launch_blend_kernel(s, state->blend_kernels[index], coefficients[index]);
    finish_full_batch(s, i);
  }
  for (int index = 0; index < MAX_BLEND_KERNEL_COUNT; index++) {
    free(coefficients[index]);
  }
}

// Calls clFinish after every launch.
static void run_finish(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    launch_default(s, NULL, NULL);
    finish_queue(s);
  }
}

// One queue uploads a buffer and another computes on it. Each command waits for the other queue's
// last event, and OpenCL requires that queue to have been flushed.
static void run_queues(loop_state *state, long iteration_count) {
  static const char data[TRANSFER_SIZE] = {0};
  stream *compute = &state->streams[0];
  stream *upload = &state->streams[1];
  set_argument(compute, compute->kernel, 0, sizeof upload->buffer, &upload->buffer);
  cl_event compute_event = NULL;
  for (long i = 0; i < iteration_count; i++) {
    const cl_event *wait_event = compute_event != NULL ? &compute_event : NULL;
    cl_event upload_event;
    write_buffer(upload, CL_FALSE, sizeof data, data, wait_event, &upload_event);
    flush_queue(upload);
    release_event(compute, compute_event);
    launch_default(compute, &upload_event, &compute_event);
    flush_queue(compute);
    release_event(upload, upload_event);
    finish_full_batch(compute, i);
  }
  release_event(compute, compute_event);
}

typedef struct {
  pthread_t thread;
  stream *stream;
  long launch_count;
} worker;

static void *run_worker(void *argument) {
  worker *w = argument;
  launch_batches(w->stream, w->launch_count);
  finish_queue(w->stream);
  return NULL;
}

// Divides the launches among threads that have a queue each.
static void run_threads(loop_state *state, long iteration_count) {
  worker workers[MAX_STREAM_COUNT];
  for (int i = 0; i < MAX_STREAM_COUNT; i++) {
    workers[i].stream = &state->streams[i];
    workers[i].launch_count = (iteration_count + i) / MAX_STREAM_COUNT;
    int error = pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]);
    if (error != 0) {
      fprintf(stderr, "pthread_create: %s\n", strerror(error));
      exit(1);
    }
  }
  for (int i = 0; i < MAX_STREAM_COUNT; i++) {
    pthread_join(workers[i].thread, NULL);
  }
}

static void read_durations(stream *s, const cl_event *events, int event_count) {
  finish_queue(s);
  for (int i = 0; i < event_count; i++) {
    cl_ulong start = get_timestamp(s, events[i], CL_PROFILING_COMMAND_START);
    cl_ulong end = get_timestamp(s, events[i], CL_PROFILING_COMMAND_END);
    if (end < start) {
      fprintf(stderr, "event %d of a batch ends before its start\n", i);
      exit(1);
    }
    release_event(s, events[i]);
  }
}

// The program times every launch itself, on a profiling queue.
static void run_profiled(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  cl_event events[BATCH_SIZE];
  int event_count = 0;
  for (long i = 0; i < iteration_count; i++) {
    launch_default(s, NULL, &events[event_count]);
    event_count++;
    if (event_count == BATCH_SIZE || i == iteration_count - 1) {
      read_durations(s, events, event_count);
      event_count = 0;
    }
  }
}

// Maps the buffer, writes to it, unmaps it and launches.
static void run_maps(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    void *address = map_buffer(s, TRANSFER_SIZE);
    memset(address, 0, TRANSFER_SIZE);
    unmap_buffer(s, address);
    launch_default(s, NULL, NULL);
  }
}

// An iteration is a burst of launches, clFinish and a sleep.
static void run_frames(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  const struct timespec sleep_duration = {.tv_nsec = FRAME_SLEEP_NS};
  for (long i = 0; i < iteration_count; i++) {
    launch_batches(s, FRAME_LAUNCH_COUNT);
    finish_queue(s);
    nanosleep(&sleep_duration, NULL);
  }
}

// Sets both arguments before each launch.
static void run_launch(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    set_argument(s, s->kernel, 0, sizeof s->buffer, &s->buffer);
    set_step_count(s, 1);
    launch_default(s, NULL, NULL);
    finish_full_batch(s, i);
  }
}

// A blocking write and a blocking read of 4 bytes.
static void run_transfers(loop_state *state, long iteration_count) {
  stream *s = &state->streams[0];
  cl_int value = 0;
  for (long i = 0; i < iteration_count; i++) {
    write_buffer(s, CL_TRUE, sizeof value, &value, NULL, NULL);
    read_buffer(s, sizeof value, &value);
  }
}

// One kernel with several sizes and durations, all of which triple during the run. The pattern's
// period divides BATCH_SIZE, so sampling at a fixed stride or once a batch gives a biased total.
static void run_mixed(loop_state *state, long iteration_count) {
  enum { PERIOD = 8 };
  static const struct {
    size_t global_size;
    int duration_factor;
  } pattern[PERIOD] = {{64, 1}, {64, 1}, {128, 2}, {64, 1}, {256, 3}, {64, 1}, {128, 2}, {1024, 5}};
  stream *s = &state->streams[0];
  for (long i = 0; i < iteration_count; i++) {
    int index = i % PERIOD;
    double drift = 1 + 2.0 * i / iteration_count;
    set_step_count(s, (int)(STEP_COUNT_20_US * pattern[index].duration_factor * drift));
    launch_kernel(s, s->kernel, &pattern[index].global_size, NULL, NULL);
    finish_full_batch(s, i);
  }
}

static const workload workloads[] = {
    {"events", run_events, 50000, .step_count = 1},
    {"roundtrip", run_roundtrip, 15000, .step_count = 1},
    {"sizes", run_sizes, 50000, .step_count = 1},
    {"kernel20us", run_plain, 15000, .step_count = STEP_COUNT_20_US},
    {"kernel100us", run_plain, 4000, .step_count = STEP_COUNT_100_US},
    {"chained", run_chained, 50000, .step_count = 1},
    {"kernels", run_kernels, 50000, .step_count = 1, .blend_kernel_count = MAX_BLEND_KERNEL_COUNT},
    {"finish", run_finish, 35000, .step_count = 1},
    {"queues", run_queues, 15000, .step_count = 1, .extra_stream_count = 1},
    {"threads", run_threads, 60000, .step_count = 1, .extra_stream_count = MAX_STREAM_COUNT - 1},
    {"profiled", run_profiled, 22000, .step_count = 1, .queue_properties = CL_QUEUE_PROFILING_ENABLE},
    {"maps", run_maps, 15000, .step_count = 1},
    {"frames", run_frames, 220, .step_count = 1},
    {"launch", run_launch, 50000, .step_count = 1},
    {"transfers", run_transfers, 25000, .step_count = 1},
    {"mixed", run_mixed, 5000, .step_count = STEP_COUNT_20_US},
};

const workload *find_workload(const char *name) {
  for (size_t i = 0; i < sizeof workloads / sizeof workloads[0]; i++) {
    if (strcmp(workloads[i].name, name) == 0) {
      return &workloads[i];
    }
  }
  return NULL;
}

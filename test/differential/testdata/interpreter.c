// Runs the script on stdin (see script.h) on the first device, and prints each step with its result.
//
// Consecutive steps whose thread is not 0 run concurrently, and are printed in the order of the script once all
// have returned. The step "observe" waits until the driver is idle, and then prints the state of the objects.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <pthread.h>
#include <signal.h>

#include "../../../internal/testenv/testdata/idle.h"
#include "invalid.h"

enum { MAX_THREAD_COUNT = 8, STEP_TIMEOUT_SECONDS = 20, BUILD_TIMEOUT_SECONDS = 150 };

static struct step *steps;
static size_t step_count;

static long begin_seed(const struct step *step) {
  (void)step;
  objects = calloc(MAX_OBJECT_COUNT, sizeof *objects);
  return objects ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
}

static long observe_objects(const struct step *step) {
  (void)step;
  wait_until_idle();
  print_changed_objects();
  return CL_SUCCESS;
}

static const struct {
  const char *name;
  long (*run)(const struct step *);
  enqueue_function *enqueue;
} operations[] = {
    {"seed", .run = begin_seed},
    {"observe", .run = observe_objects},
    {"create_context", .run = create_context},
    {"create_queue", .run = create_queue},
    {"create_buffer", .run = create_buffer},
    {"create_program", .run = create_program},
    {"create_kernel", .run = create_kernel},
    {"create_user_event", .run = create_user_event},
    {"set_user_event", .run = set_user_event},
    {"retain", .run = retain_object},
    {"release", .run = release_object},
    {"flush", .run = flush_queue},
    {"finish", .run = finish_queue},
    {"wait", .run = wait_for_event},
    {"checksum", .run = get_checksum},
    {"set_destructor_callback", .run = set_destructor_callback},
    {"set_event_callback", .run = set_event_callback},
    {"write", .enqueue = enqueue_write},
    {"read", .enqueue = enqueue_read},
    {"copy", .enqueue = enqueue_copy},
    {"fill", .enqueue = enqueue_fill},
    {"map", .enqueue = enqueue_map},
    {"unmap", .enqueue = enqueue_unmap},
    {"launch", .enqueue = enqueue_launch},
    {"marker", .enqueue = enqueue_marker},
    {"barrier", .enqueue = enqueue_barrier},
    {"invalid_read_range", .enqueue = enqueue_read_past_end},
    {"invalid_write_source", .enqueue = enqueue_write_from_null},
    {"invalid_write_buffer", .enqueue = enqueue_write_to_null},
    {"invalid_copy_range", .enqueue = enqueue_copy_past_end},
    {"invalid_map_range", .enqueue = enqueue_map_past_end},
    {"invalid_work_dim", .enqueue = enqueue_launch_without_dimensions},
    {"invalid_wait_list", .enqueue = enqueue_with_null_wait_list},
    {"invalid_argument_index", .run = set_argument_past_last},
    {"invalid_query_size", .run = query_queue_into_one_byte},
    {"invalid_buffer_size", .run = create_empty_buffer},
    {"invalid_queue_bit", .run = create_queue_with_undefined_bit},
    {"invalid_queue_key", .run = create_queue_with_undefined_key},
    {"invalid_queue_repeated_key", .run = create_queue_with_repeated_key},
};

static long dispatch_step(const struct step *step) {
  for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
    if (strcmp(step->operation, operations[i].name) != 0) {
      continue;
    }
    if (operations[i].enqueue) {
      return run_command(step, operations[i].enqueue);
    }
    return operations[i].run(step);
  }
  reject_step(step, "unknown operation");
}

static void run_step(struct step *step) {
  bool builds = strcmp(step->operation, "create_program") == 0;
  alarm(builds ? BUILD_TIMEOUT_SECONDS : STEP_TIMEOUT_SECONDS);
  step->state = STEP_RUNNING;
  step->result = dispatch_step(step);
  step->state = STEP_DONE;
}

static void report_timeout(int signal_number) {
  (void)signal_number;
  for (size_t i = 0; i < step_count; i++) {
    if (steps[i].state == STEP_RUNNING) {
      dprintf(STDOUT_FILENO, "%s -> timeout\n", steps[i].text);
    }
  }
  _exit(3);
}

struct worker {
  pthread_t thread;
  long number;
  struct step *first;
  struct step *end;
  pthread_barrier_t *start_barrier;
};

static void *run_worker(void *argument) {
  const struct worker *worker = argument;
  pthread_barrier_wait(worker->start_barrier);
  for (struct step *step = worker->first; step < worker->end; step++) {
    if (step->thread == worker->number) {
      run_step(step);
    }
  }
  return NULL;
}

// Runs the concurrent steps that begin at first, and returns the step after them.
static struct step *run_concurrent_steps(struct step *first) {
  struct step *end = first;
  while (end < steps + step_count && end->thread != 0) {
    end++;
  }
  long thread_count = end[-1].thread;
  if (thread_count > MAX_THREAD_COUNT) {
    reject_step(end - 1, "thread exceeds MAX_THREAD_COUNT");
  }
  struct worker workers[MAX_THREAD_COUNT];
  pthread_barrier_t start_barrier;
  pthread_barrier_init(&start_barrier, NULL, thread_count);
  for (long i = 0; i < thread_count; i++) {
    workers[i] = (struct worker){.number = i + 1, .first = first, .end = end, .start_barrier = &start_barrier};
    if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) != 0) {
      abort();
    }
  }
  for (long i = 0; i < thread_count; i++) {
    pthread_join(workers[i].thread, NULL);
  }
  pthread_barrier_destroy(&start_barrier);
  return end;
}

int main(void) {
  setlinebuf(stdout);
  steps = read_script(stdin, &step_count);
  cl_platform_id platform;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
    fprintf(stderr, "no OpenCL device\n");
    return 2;
  }
  signal(SIGALRM, report_timeout);
  struct step *step = steps;
  while (step < steps + step_count) {
    struct step *end = step + 1;
    if (step->thread == 0) {
      run_step(step);
    } else {
      end = run_concurrent_steps(step);
    }
    for (; step < end; step++) {
      printf("%s -> %ld\n", step->text, step->result);
    }
  }
  return 0;
}

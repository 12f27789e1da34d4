// habits has each habit that earns advice, and for each a near miss that must not.
#include <time.h>

#include "common.h"

static void rebuild(void) { REPEAT(2) clReleaseProgram(build("")); }
static void build_twice(void) { clReleaseProgram(build("")); }
static void build_variants(void) { REPEAT(2) clReleaseProgram(build(i ? "-DA" : "-DB")); }

static void wait_each(void) { REPEAT(800) launch(bump), clFinish(queue); }
static void read_each(void) { REPEAT(800) launch(bump), read_back(4); }
static void wait_for_pairs(void) { REPEAT(400) launch(bump), launch(bump), clFinish(queue); }

enum { BUFFERS = 20000 };
static void churn(void) { REPEAT(BUFFERS) clReleaseMemObject(buffer(256)); }
static void hold_many(void) {
  static cl_mem held[BUFFERS];
  REPEAT(BUFFERS) held[i] = buffer(256);
  REPEAT(BUFFERS) clReleaseMemObject(held[i]);
}

static void tiny_reads(void) { REPEAT(800) read_back(4096); }
static void larger_reads(void) { REPEAT(800) read_back(4097); }

static void ask(cl_event event) {
  cl_int status;
  CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void poll_with(long times, int pause, int complete) {
  cl_event event = clCreateUserEvent(context, NULL);
  if (complete) clSetUserEventStatus(event, CL_COMPLETE);
  REPEAT(times) {
    ask(event);
    if (pause) usleep(50);
  }
  if (!complete) clSetUserEventStatus(event, CL_COMPLETE);
  clReleaseEvent(event);
}

static void poll_busily(void) { poll_with(500000, 0, 0); }
static void poll_gently(void) { poll_with(1200, 1, 0); }
static void ask_of_complete(void) { poll_with(500000, 0, 1); }

static void compute_for(long microseconds) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  long end = now.tv_sec * 1000000 + now.tv_nsec / 1000 + microseconds;
  while (now.tv_sec * 1000000 + now.tv_nsec / 1000 < end) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
}

static void dawdle(void) { REPEAT(10) compute_for(60000), launch(bump), read_back(4); }
static void sleep_between_jobs(void) { REPEAT(10) usleep(40000), launch(bump), read_back(4); }
static void dawdle_after(void) {
  REPEAT(10) launch(bump), read_back(4);
  usleep(400000);
}

int main(int argc, char **argv) {
  static const scene scenes[] = {
      {"rebuild", rebuild},         {"build-twice", build_twice},   {"build-variants", build_variants},
      {"wait-each", wait_each},     {"read-each", read_each},       {"wait-for-pairs", wait_for_pairs},
      {"churn", churn},             {"hold-many", hold_many},       {"tiny-reads", tiny_reads},
      {"larger-reads", larger_reads}, {"poll-busily", poll_busily}, {"poll-gently", poll_gently},
      {"ask-of-complete", ask_of_complete}, {"dawdle", dawdle},     {"dawdle-after", dawdle_after},
      {"sleep-between-jobs", sleep_between_jobs}, {NULL, NULL}};
  return play(scenes, argc, argv);
}

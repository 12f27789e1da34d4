// timing is the program's side of the tests of device timing.
#include "common.h"

static cl_ulong stamp(cl_event event, cl_profiling_info which) {
  cl_ulong time;
  CHECK(clGetEventProfilingInfo(event, which, sizeof time, &time, NULL));
  return time;
}

// measure launches spin, and prints how long each launch ran by its own event.
static void measure(cl_command_queue_properties order) {
  enum { BATCH = 50 };
  cl_command_queue timed = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE | order, NULL);
  REPEAT(rounds / BATCH) {
    cl_event events[BATCH];
    for (int k = 0; k < BATCH; k++) launch_on(timed, spin, 4, NULL, &events[k]);
    CHECK(clFinish(timed));
    for (int k = 0; k < BATCH; k++) {
      printf("%lu\n", stamp(events[k], CL_PROFILING_COMMAND_END) - stamp(events[k], CL_PROFILING_COMMAND_START));
      clReleaseEvent(events[k]);
    }
  }
  clReleaseCommandQueue(timed);
}

static void in_order(void) { measure(0); }
static void out_of_order(void) { measure(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }

// plain is in_order as a program that does not profile itself would write it.
static void plain(void) {
  REPEAT(rounds) {
    launch(spin);
    if (i % 50 == 49) CHECK(clFinish(queue));
  }
}

static void describe(const char *name, cl_command_queue q) {
  cl_queue_properties bits = 0, list[8] = {0};
  size_t size = 0;
  cl_int status = clGetCommandQueueInfo(q, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL);
  printf("%s: properties %d %lx\n", name, status, bits);
  status = clGetCommandQueueInfo(q, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
  printf("%s: array %d, %zu bytes: %lx %lx %lx\n", name, status, size, list[0], list[1], list[2]);

  cl_event event;
  launch_on(q, bump, 4, NULL, &event);
  CHECK(clFinish(q));
  cl_ulong time = 77;
  status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
  printf("%s: profiling %d, %s\n", name, status, time == 77 ? "untouched" : "written");
  clReleaseEvent(event);

  // Until a command can start, nothing but the program moves its event's count or its status.
  cl_event gate = clCreateUserEvent(context, NULL);
  launch_on(q, bump, 4, gate, &event);
  cl_uint references;
  CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
  CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  printf("%s: %u references, %s\n", name, references, status > CL_RUNNING ? "waiting" : "started");
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE) | clFinish(q));
  CHECK(clReleaseEvent(event) | clReleaseEvent(gate) | clReleaseCommandQueue(q));
}

static void observe_old(void) {
  describe("old", clCreateCommandQueue(context, device, 0, NULL));
  describe("old, profiling", clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
}

// observe prints all that could give device timing away.
static void observe(void) {
  typedef cl_queue_properties list[];
  observe_old();
  describe("no list", clCreateCommandQueueWithProperties(context, device, NULL, NULL));
  describe("empty list", clCreateCommandQueueWithProperties(context, device, (list){0}, NULL));
  describe("no bits", clCreateCommandQueueWithProperties(context, device, (list){CL_QUEUE_PROPERTIES, 0, 0}, NULL));
  describe("profiling", clCreateCommandQueueWithProperties(context, device, (list){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}, NULL));
}

// stuck leaves a launch waiting for ever, and goes on with another queue.
static void stuck(void) {
  launch_on(clCreateCommandQueue(context, device, 0, NULL), bump, 8, clCreateUserEvent(context, NULL), NULL);
  plain();
}

// cancelled fails the event that a launch waits for.
static void cancelled(void) {
  cl_event gate = clCreateUserEvent(context, NULL), event;
  launch_on(queue, spin, 8, gate, &event);
  CHECK(clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES));
  clFinish(queue);
  cl_int status;
  CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  printf("%d\n", status);
  CHECK(clReleaseEvent(event) | clReleaseEvent(gate));
}

int main(int argc, char **argv) {
  static const scene scenes[] = {{"in-order", in_order}, {"out-of-order", out_of_order}, {"plain", plain}, {"observe", observe},
                                 {"stuck", stuck},       {"cancelled", cancelled},       {"observe-old", observe_old}, {NULL, NULL}};
  return play(scenes, argc, argv);
}

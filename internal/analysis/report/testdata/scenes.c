// scenes makes traces whose reports are known: leaks, crashes, a hang, and shapes that are hard to read.
#include <pthread.h>
#include <signal.h>

#include "common.h"

static void known(void) {
  REPEAT(5) launch_on(queue, spin, 64, NULL, NULL);
  REPEAT(2) launch_on(queue, spin, 8, NULL, NULL);
  cl_event event;
  launch_on(queue, bump, 4, NULL, &event);
  REPEAT(3) CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, 1000, host, 0, NULL, NULL));
  REPEAT(4) clEnqueueReadBuffer(queue, data, CL_TRUE, 0, sizeof host + 1, host, 0, NULL, NULL);

  clReleaseMemObject(buffer(1 << 20));
  cl_mem retained = buffer(3000), whole = buffer(1 << 20);
  clRetainMemObject(retained);
  clReleaseMemObject(retained);
  // A sub-buffer takes no memory of its own.
  clReleaseMemObject(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 1 << 19}, NULL));
  clSVMFree(context, clSVMAlloc(context, CL_MEM_READ_WRITE, 500, 0));
  clSVMAlloc(context, CL_MEM_READ_WRITE, 200, 0);
}

static void crash(void) {
  REPEAT(rounds) launch(bump);
  read_back(4);
  launch(wild);
  clFinish(queue);
}

static void crash_among_others(void) {
  launch(spin), launch(wild), launch(bump);
  clFinish(queue);
}

static void *finish(void *on) { return clFinish(on), NULL; }

// hang leaves two threads waiting for a kernel that never gets to start.
static void hang(void) {
  launch_on(queue, spin, 16, clCreateUserEvent(context, NULL), NULL);
  pthread_t other;
  pthread_create(&other, NULL, finish, queue);
  finish(queue);
}

// die_after dies having seen only the second of three launches end, on a queue of that order.
static void die_after(cl_command_queue_properties order) {
  cl_command_queue other = clCreateCommandQueue(context, device, order, NULL);
  cl_event second;
  launch_on(other, bump, 8, NULL, NULL);
  launch_on(other, bump, 12, NULL, &second);
  launch_on(other, bump, 16, clCreateUserEvent(context, NULL), NULL);
  CHECK(clWaitForEvents(1, &second));
  raise(SIGKILL);
}

static void die_in_order(void) { die_after(0); }
static void die_out_of_order(void) { die_after(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }

static void tiny_launches(void) {
  REPEAT(rounds) {
    launch(bump);
    if (i % 50 == 49) clFinish(queue);
  }
}

static void failures(void) { REPEAT(rounds) clSetKernelArg(bump, 1, 4, host); }
static void varied_failures(void) { REPEAT(rounds) clSetKernelArg(bump, 1 + i, 4, host); }
static void many_buffers(void) { REPEAT(rounds) buffer(1 + i % 100); }

static void many_sizes(void) {
  REPEAT(rounds) {
    launch_on(queue, bump, 4 + 4 * (i % 4096), NULL, NULL);
    if (i % 256 == 0) clFinish(queue);
  }
}

int main(int argc, char **argv) {
  static const scene scenes[] = {{"known", known},
                                 {"crash", crash},
                                 {"crash-among-others", crash_among_others},
                                 {"hang", hang},
                                 {"die-in-order", die_in_order},
                                 {"die-out-of-order", die_out_of_order},
                                 {"tiny-launches", tiny_launches},
                                 {"failures", failures},
                                 {"varied-failures", varied_failures},
                                 {"many-buffers", many_buffers},
                                 {"many-sizes", many_sizes},
                                 {NULL, NULL}};
  return play(scenes, argc, argv);
}

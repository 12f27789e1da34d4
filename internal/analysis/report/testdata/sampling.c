// sampling is the program's side of the tests of estimated device times.
#include "common.h"

enum { SIZE_COUNT = 1000 };

// Makes one of each call that a simulated run is assembled from.
static void make_template_calls(void) {
  REPEAT(SIZE_COUNT) launch_on(queue, bump, 4 * (i + 1), NULL, NULL);
  cl_event event;
  launch_on(queue, bump, 4, NULL, &event);
  CHECK(clWaitForEvents(1, &event));
  CHECK(clReleaseEvent(event));
}

// Alternates one large launch with many small launches and writes.
static void mix_two_sizes(void) {
  REPEAT(rounds) {
    launch_on(queue, bump, sizeof host / sizeof(int), NULL, NULL);
    for (int k = 0; k < 50; k++) {
      launch(bump);
      CHECK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, 64, host, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));
  }
}

int main(int argc, char **argv) {
  static const scene scenes[] = {{"templates", make_template_calls}, {"two-sizes", mix_two_sizes}, {NULL, NULL}};
  return play(scenes, argc, argv);
}

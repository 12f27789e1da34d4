// soak THREADS ROUNDS makes five calls in each round of each thread, which create and release an event
// and a buffer. It prints its private and its resident memory, in KiB, after a quarter of them, and after all.
#include "host.h"

static cl_context context;
static pthread_barrier_t barrier;
static long rounds;

static void *churn(void *unused) {
  for (int quarter = 0; quarter < 4; quarter++) {
    for (long i = 0; i < rounds / 4; i++) {
      cl_event event = clCreateUserEvent(context, NULL);
      cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
      NEED(!clSetUserEventStatus(event, CL_COMPLETE) && !clReleaseEvent(event) && !clReleaseMemObject(buffer));
    }
    if (pthread_barrier_wait(&barrier) && quarter % 3 == 0) printf("%ld %ld\n", status_field("RssAnon:"), status_field("VmRSS:"));
    pthread_barrier_wait(&barrier);
  }
  return unused;
}

int main(int argc, char **argv) {
  pthread_t threads[64];
  cl_device_id device;
  NEED(argc == 3 && atoi(argv[1]) <= 64);
  int count = atoi(argv[1]);
  rounds = atol(argv[2]);
  context = new_context(&device);
  pthread_barrier_init(&barrier, NULL, count);
  for (int i = 0; i < count; i++) NEED(!pthread_create(&threads[i], NULL, churn, NULL));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  return 0;
}

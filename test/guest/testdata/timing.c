// Programs that device timing could disturb: by a query in a callback, or by holding an event.
#include "../../../internal/testenv/testdata/scenario.h"

#include <semaphore.h>

#include "../../../internal/testenv/testdata/idle.h"

enum { CALLBACK_TIMEOUT_SECONDS = 10, BUFFER_SIZE = 4096, MAX_THREAD_COUNT = 16 };

static char host_memory[BUFFER_SIZE] __attribute__((aligned(BUFFER_SIZE)));
static cl_command_queue queue;
static cl_mem buffer;
static sem_t callback_returned;

static void wait_for_callback(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec += CALLBACK_TIMEOUT_SECONDS;
  REQUIRE(sem_clockwait(&callback_returned, CLOCK_MONOTONIC, &deadline) == 0);
}

static void query_times(cl_event event, cl_int status, void *user_data) {
  (void)user_data;
  cl_ulong time;
  cl_int query_status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
  printf("command status %d, query status %d\n", status, query_status);
  sem_post(&callback_returned);
}

static void enqueue_write(cl_event event, cl_int status, void *user_data) {
  (void)event;
  (void)user_data;
  cl_int enqueue_status = clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BUFFER_SIZE, host_memory, 0, NULL, NULL);
  printf("command status %d, enqueue status %d\n", status, enqueue_status);
  sem_post(&callback_returned);
}

// The user event holds the command back until the callback is registered, so the driver's thread runs the callback.
static void run_event_callback(void (*callback)(cl_event, cl_int, void *)) {
  cl_context context = create_context();
  queue = create_queue(context, take_argument());
  buffer = create_buffer(context, BUFFER_SIZE);
  cl_event user_event = clCreateUserEvent(context, NULL);
  cl_event event;
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BUFFER_SIZE, host_memory, 1, &user_event, &event));
  REQUIRE_SUCCESS(clSetEventCallback(event, CL_COMPLETE, callback, NULL));
  usleep(5000); // a tracer that polls at intervals is then due to poll in the callback
  REQUIRE_SUCCESS(clSetUserEventStatus(user_event, CL_COMPLETE));
  REQUIRE_SUCCESS(clFlush(queue));
  wait_for_callback();
  REQUIRE_SUCCESS(clFinish(queue));
  wait_until_idle();
}

// Argument: the queue's properties.
static void query_times_in_callback(void) {
  run_event_callback(query_times);
}

// Argument: the queue's properties.
static void enqueue_in_callback(void) {
  run_event_callback(enqueue_write);
}

static bool destructor_ran;

static void record_destruction(cl_mem destroyed, void *user_data) {
  (void)destroyed;
  (void)user_data;
  destructor_ran = true;
}

// Releases a buffer that a command still uses, and makes no further call.
static void release_buffer_in_use(bool by_kernel) {
  cl_context context = create_context();
  queue = create_queue(context, 0);
  buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BUFFER_SIZE, host_memory, NULL);
  REQUIRE_SUCCESS(clSetMemObjectDestructorCallback(buffer, record_destruction, NULL));
  if (by_kernel) {
    cl_kernel kernel = create_kernel(build_program(context), buffer);
    launch_kernel(queue, kernel, NULL);
    REQUIRE_SUCCESS(clReleaseKernel(kernel));
  } else {
    cl_mem destination = create_buffer(context, BUFFER_SIZE);
    REQUIRE_SUCCESS(clEnqueueCopyBuffer(queue, buffer, destination, 0, 0, BUFFER_SIZE, 0, NULL, NULL));
  }
  REQUIRE_SUCCESS(clFlush(queue));
  REQUIRE_SUCCESS(clReleaseMemObject(buffer));
  wait_until_idle();
  printf("destructor_ran %d\n", destructor_ran);
}

static void release_buffer_in_copy(void) {
  release_buffer_in_use(false);
}

static void release_buffer_in_kernel(void) {
  release_buffer_in_use(true);
}

// Releases a queue whose command cannot have started, and waits for the command through another queue.
static void run_job_on_own_queue(cl_context context) {
  cl_command_queue job_queue = create_queue(context, 0);
  cl_event user_event = clCreateUserEvent(context, NULL);
  cl_event event;
  REQUIRE_SUCCESS(
      clEnqueueWriteBuffer(job_queue, buffer, CL_FALSE, 0, BUFFER_SIZE, host_memory, 1, &user_event, &event));
  REQUIRE_SUCCESS(clFlush(job_queue));
  REQUIRE_SUCCESS(clReleaseCommandQueue(job_queue));
  REQUIRE_SUCCESS(clSetUserEventStatus(user_event, CL_COMPLETE));
  REQUIRE_SUCCESS(clReleaseEvent(user_event));
  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BUFFER_SIZE, host_memory, 1, &event, NULL));
  REQUIRE_SUCCESS(clReleaseEvent(event));
}

// Argument: the number of jobs.
static void run_queue_per_job(void) {
  cl_context context = create_context();
  queue = create_queue(context, 0);
  buffer = create_buffer(context, BUFFER_SIZE);
  for (long remaining = take_argument(); remaining > 0; remaining--) {
    run_job_on_own_queue(context);
  }
  wait_until_idle();
  cl_uint count;
  REQUIRE_SUCCESS(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
  printf("context_references %u\n", count);
  printf("threads %ld\n", read_process_status("Threads:"));
}

static long launches_per_thread;

static void *launch_repeatedly(void *kernel) {
  for (long i = 1; i <= launches_per_thread; i++) {
    launch_kernel(queue, kernel, NULL);
    if (i % 4 == 0 || i == launches_per_thread) {
      REQUIRE_SUCCESS(clFinish(queue));
    }
  }
  return NULL;
}

// Arguments: the number of threads, and of launches in each.
static void share_queue(void) {
  long thread_count = take_argument();
  launches_per_thread = take_argument();
  REQUIRE(thread_count <= MAX_THREAD_COUNT);
  cl_context context = create_context();
  // The kernel is slow enough for several launches to be pending at most times.
  cl_program program = build_source(context, "kernel void " KERNEL_NAME "(volatile global int *value) {"
                                             "  for (int i = 0; i < 20000; i++) *value += 1;"
                                             "}");
  queue = create_queue(context, 0);
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BUFFER_SIZE, host_memory, NULL);
  pthread_t threads[MAX_THREAD_COUNT];
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_create(&threads[i], NULL, launch_repeatedly, create_kernel(program, buffer)) == 0);
  }
  for (long i = 0; i < thread_count; i++) {
    REQUIRE(pthread_join(threads[i], NULL) == 0);
  }
  REQUIRE_SUCCESS(clReleaseCommandQueue(queue));
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"query-times-in-callback", query_times_in_callback},
      {"enqueue-in-callback", enqueue_in_callback},
      {"release-buffer-in-copy", release_buffer_in_copy},
      {"release-buffer-in-kernel", release_buffer_in_kernel},
      {"queue-per-job", run_queue_per_job},
      {"share-queue", share_queue},
      {0},
  };
  (void)argc;
  sem_init(&callback_returned, 0, 0);
  return run_scenario(argv, scenarios);
}

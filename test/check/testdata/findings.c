// Mistakes that cltap check finds, each with its correction.
//
//   findings SCENARIO IS_FAULTY
#include "common.h"

#include <math.h>
#include <sys/mman.h>

static bool is_faulty;

static void overrun_end(void) {
  launch(bind_shift(create_buffer(context, SIZE), is_faulty ? 5 : 0));
}

static void overrun_start(void) {
  launch(bind_shift(create_buffer(context, SIZE), is_faulty ? -2 : 0));
}

// The guard of the input is copied to the guard of the output.
static void overrun_copy(void) {
  cl_kernel kernel = bind_pair("copy", create_filled_buffer(1), create_filled_buffer(2), is_faulty ? 2 * COUNT : COUNT);
  launch_range(queue, kernel, 0, COUNT + 64, NULL, NULL);
}

static void overrun_sub_buffer(void) {
  cl_mem half = create_sub_buffer(create_filled_buffer(1), 0, SIZE / 2);
  launch_range(queue, bind_value("fill", half, 2), 0, COUNT / 2 + is_faulty, NULL, NULL);
}

static void overrun_svm(void) {
  float *allocation = clSVMAlloc(context, CL_MEM_READ_WRITE, SIZE, 0);
  REQUIRE(allocation != NULL);
  cl_kernel kernel = create_named_kernel("fill");
  float value = 1;
  REQUIRE_SUCCESS(clSetKernelArgSVMPointer(kernel, 0, allocation + COUNT / 2));
  SET_ARGUMENT(kernel, 1, value);
  launch_range(queue, kernel, 0, COUNT / 2 + is_faulty, NULL, NULL);
  REQUIRE_SUCCESS(clFinish(queue));
  clSVMFree(context, allocation);
}

static void overrun_after_user_event(void) {
  cl_event gate = clCreateUserEvent(context, NULL), done;
  launch_range(queue, bind_shift(create_buffer(context, SIZE), is_faulty), 0, COUNT, gate, &done);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_SUCCESS(clWaitForEvents(1, &done));
}

// Only the second of three launches is at fault.
static void overrun_out_of_order(void) {
  cl_command_queue unordered = create_queue(context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  cl_mem buffer = create_buffer(context, SIZE);
  cl_event first, second;
  launch_range(unordered, bind_value("fill", buffer, 1), 0, COUNT, NULL, &first);
  launch_range(unordered, bind_shift(buffer, is_faulty), 0, COUNT, first, &second);
  launch_range(unordered, bind_value("fill", buffer, 2), 0, COUNT, second, NULL);
  REQUIRE_SUCCESS(clFinish(unordered));
}

static void nan_in_third_launch(void) {
  cl_mem buffer = create_filled_buffer(9);
  for (int i = 1; i <= 5; i++) {
    launch(bind_value("root", buffer, is_faulty && i == 3 ? 50 : 1));
  }
}

// A NaN that comes from an input or an argument is not the kernel's.
static void nan_from_input(void) {
  cl_mem output = create_filled_buffer(0);
  launch(bind_pair("copy", create_filled_buffer(NAN), output, COUNT));
  launch(bind_value("fill", create_filled_buffer(0), NAN));
  launch(bind_value("accumulate", create_filled_buffer(INFINITY), is_faulty ? -INFINITY : 1));
}

static void run_on_two_queues(cl_kernel writer, cl_kernel reader) {
  cl_command_queue other = create_queue(context, 0);
  cl_event written;
  launch_range(queue, writer, 0, COUNT, NULL, &written);
  REQUIRE_SUCCESS(clFlush(queue));
  usleep(20000); // The order in this run does not matter.
  launch_range(other, reader, 0, COUNT, is_faulty ? NULL : written, NULL);
  REQUIRE_SUCCESS(clFinish(other));
}

static void race_of_kernels(void) {
  cl_mem shared = create_filled_buffer(1);
  run_on_two_queues(bind_value("accumulate", shared, 1), bind_pair("copy", shared, create_filled_buffer(0), COUNT));
}

// Only the snapshots show that the first kernel writes.
static void race_through_function(void) {
  cl_mem shared = create_filled_buffer(1);
  run_on_two_queues(bind_value("indirect", shared, 2), bind_pair("copy", shared, create_filled_buffer(0), COUNT));
}

// Both kernels read one buffer, and write halves of another.
static void race_of_halves(void) {
  cl_command_queue other = create_queue(context, 0);
  cl_mem input = create_filled_buffer(1), output = create_filled_buffer(0);
  launch_range(queue, bind_pair("copy", input, output, COUNT / 2 + is_faulty), 0, COUNT, NULL, NULL);
  launch_range(other, bind_pair("copy", input, output, COUNT), COUNT / 2, COUNT / 2, NULL, NULL);
  REQUIRE_SUCCESS(clFinish(other));
}

static void race_out_of_order(void) {
  cl_command_queue unordered = create_queue(context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  cl_mem buffer = create_filled_buffer(1);
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(unordered, buffer, CL_FALSE, 0, SIZE, host, 0, NULL, NULL));
  if (!is_faulty) {
    REQUIRE_SUCCESS(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
  }
  launch_range(unordered, bind_value("accumulate", buffer, 1), 0, COUNT, NULL, NULL);
  REQUIRE_SUCCESS(clFinish(unordered));
}

// The reader is enqueued first. It is ordered only if the program waits for the writer before it sets the user event.
static void race_after_user_event(void) {
  cl_command_queue other = create_queue(context, 0);
  cl_mem shared = create_buffer(context, SIZE);
  cl_event gate = clCreateUserEvent(context, NULL);
  launch_range(other, bind_pair("copy", shared, create_filled_buffer(0), COUNT), 0, COUNT, gate, NULL);
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, shared, !is_faulty, 0, SIZE, host, 0, NULL, NULL));
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_SUCCESS(clFinish(other));
}

static void unwritten_in_kernel(void) {
  cl_mem sums = create_buffer(context, SIZE);
  if (!is_faulty) {
    launch(bind_value("indirect", sums, 0));
  }
  launch(bind_value("accumulate", sums, 1));
  launch(bind_pair("optional", create_buffer(context, SIZE), sums, 0));
}

static void unwritten_in_transfer(void) {
  cl_mem buffer = create_buffer(context, SIZE);
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, SIZE / 2, host, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, buffer, CL_TRUE, is_faulty ? SIZE / 2 : 0, SIZE / 2, host, 0, NULL, NULL));
}

static void host_memory_changed(void) {
  cl_event written;
  REQUIRE_SUCCESS(
      clEnqueueWriteBuffer(queue, create_buffer(context, SIZE), CL_FALSE, 0, SIZE, host, 0, NULL, &written));
  if (!is_faulty) {
    REQUIRE_SUCCESS(clWaitForEvents(1, &written));
  }
  ((char *)host)[40] = 1;
}

// The program waits for the transfer through another queue, and a read changes the source of a later one.
static void host_memory_awaited_indirectly(void) {
  cl_command_queue other = create_queue(context, 0);
  cl_mem buffer = create_buffer(context, SIZE);
  cl_event written;
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, host, 0, NULL, &written));
  REQUIRE_SUCCESS(clFlush(queue));
  REQUIRE_SUCCESS(clEnqueueMarkerWithWaitList(other, !is_faulty, is_faulty ? NULL : &written, NULL));
  REQUIRE_SUCCESS(clFinish(other));
  host[0] = 1;
  REQUIRE_SUCCESS(clFinish(queue));

  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, create_filled_buffer(7), CL_FALSE, 0, SIZE, host, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, host, 0, NULL, NULL));
  REQUIRE_SUCCESS(clFlush(queue));
  usleep(20000);
}

static void host_memory_freed(void) {
  cl_mem buffer = create_buffer(context, SIZE);
  void *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cl_event gate = clCreateUserEvent(context, NULL);
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, !is_faulty, 0, SIZE, pages, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
  REQUIRE_SUCCESS(clFlush(queue));
  // The driver must not fault, so the program waits for the data in a way that OpenCL does not know of.
  sleep(is_faulty);
  REQUIRE(mprotect(pages, SIZE, PROT_NONE) == 0);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void mapped(void) {
  cl_mem buffer = create_filled_buffer(1);
  float *values = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, SIZE, 0, NULL, NULL, NULL);
  REQUIRE(values != NULL);
  if (!is_faulty) {
    REQUIRE_SUCCESS(clEnqueueUnmapMemObject(queue, buffer, values, 0, NULL, NULL));
  }
  launch(bind_value("accumulate", buffer, 1));
}

static void *bind_other_buffer(void *kernel) {
  cl_mem buffer = create_filled_buffer(2);
  SET_ARGUMENT(kernel, 0, buffer);
  return NULL;
}

static void shared_kernel(void) {
  cl_kernel kernel = bind_value("fill", create_filled_buffer(1), 3);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, bind_other_buffer, is_faulty ? kernel : create_named_kernel("fill")) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0);
  launch(kernel);
}

// A command that waits keeps the buffer alive in the driver, so the mistake does not crash.
static void released_argument(void) {
  cl_mem buffer = create_filled_buffer(1);
  cl_event gate = clCreateUserEvent(context, NULL);
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, host, 1, &gate, NULL));
  cl_kernel kernel = bind_value("fill", buffer, 3);
  if (is_faulty) {
    REQUIRE_SUCCESS(clReleaseMemObject(buffer));
  }
  size_t count = COUNT;
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void released_event(void) {
  cl_event gate = clCreateUserEvent(context, NULL), marker;
  REQUIRE_SUCCESS(clEnqueueMarkerWithWaitList(queue, 1, &gate, &marker));
  if (is_faulty) {
    REQUIRE_SUCCESS(clReleaseEvent(marker));
  }
  cl_command_type type;
  clGetEventInfo(marker, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
}

// The pool is never released either, but does not grow.
static void leak(void) {
  enum { POOL_SIZE = 40 };
  cl_mem pool[POOL_SIZE];
  for (int i = 0; i < POOL_SIZE; i++) {
    pool[i] = create_buffer(context, SIZE);
    REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, pool[i], CL_TRUE, 0, SIZE, host, 0, NULL, NULL));
  }
  for (int i = 0; i < POOL_SIZE; i++) {
    cl_mem temporary = clCreateBuffer(context, CL_MEM_WRITE_ONLY, SIZE, NULL, NULL);
    launch(bind_pair("copy", pool[i], temporary, COUNT));
    if (!is_faulty || i % 2 == 0) {
      REQUIRE_SUCCESS(clReleaseMemObject(temporary));
    }
  }
}

static void unawaited_read(void) {
  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, create_filled_buffer(1), !is_faulty, 0, SIZE, host, 0, NULL, NULL));
  REQUIRE_SUCCESS(clFlush(queue));
  _exit(0);
}

static void unused_dimension(void) {
  size_t global_size[2] = {COUNT / 4, is_faulty ? 4 : 1};
  cl_kernel kernel = bind_value("fill", create_buffer(context, SIZE), 1);
  REQUIRE_SUCCESS(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, NULL, 0, NULL, NULL));
}

#define SCENARIO(name)                                                                                                 \
  { #name, name }

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(overrun_end),
      SCENARIO(overrun_start),
      SCENARIO(overrun_copy),
      SCENARIO(overrun_sub_buffer),
      SCENARIO(overrun_svm),
      SCENARIO(overrun_after_user_event),
      SCENARIO(overrun_out_of_order),
      SCENARIO(nan_in_third_launch),
      SCENARIO(nan_from_input),
      SCENARIO(race_of_kernels),
      SCENARIO(race_through_function),
      SCENARIO(race_of_halves),
      SCENARIO(race_out_of_order),
      SCENARIO(race_after_user_event),
      SCENARIO(unwritten_in_kernel),
      SCENARIO(unwritten_in_transfer),
      SCENARIO(host_memory_changed),
      SCENARIO(host_memory_awaited_indirectly),
      SCENARIO(host_memory_freed),
      SCENARIO(mapped),
      SCENARIO(shared_kernel),
      SCENARIO(released_argument),
      SCENARIO(released_event),
      SCENARIO(leak),
      SCENARIO(unawaited_read),
      SCENARIO(unused_dimension),
      {0},
  };
  REQUIRE(argc == 3);
  is_faulty = atoi(argv[2]);
  set_up();
  int status = run_scenario(argv, scenarios);
  REQUIRE_SUCCESS(clFinish(queue));
  return status;
}

// Correct programs, whose output must be the same with the instrumentation as without.
//
//   behavior SCENARIO
#include "common.h"

#include <semaphore.h>

static void print_sum(const char *label, const float *values, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    sum += values[i] * (double)(i + 1);
  }
  printf("%s: %g\n", label, sum);
}

static void print_buffer(const char *label, cl_mem buffer) {
  read_buffer(buffer);
  print_sum(label, host, COUNT);
}

static void print_queries(cl_mem buffer, cl_mem parent) {
  static const cl_mem_info names[] = {CL_MEM_TYPE,   CL_MEM_FLAGS,     CL_MEM_SIZE,
                                      CL_MEM_OFFSET, CL_MEM_MAP_COUNT, CL_MEM_REFERENCE_COUNT};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    cl_ulong value = 0;
    size_t size = 0;
    cl_int status = clGetMemObjectInfo(buffer, names[i], sizeof value, &value, &size);
    printf("%#x=%d,%zu,%#lx ", names[i], status, size, (unsigned long)value);
  }
  cl_mem associated = NULL;
  void *host_pointer = NULL;
  REQUIRE_SUCCESS(clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof associated, &associated, NULL));
  REQUIRE_SUCCESS(clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host_pointer, &host_pointer, NULL));
  printf("has its parent %d, has a host pointer %d\n", associated == parent, host_pointer != NULL);
}

static void query_buffers(void) {
  static const cl_mem_flags flags[] = {
      0,
      CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
      CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY,
      CL_MEM_USE_HOST_PTR,
      CL_MEM_ALLOC_HOST_PTR | CL_MEM_HOST_NO_ACCESS,
  };
  static const cl_mem_flags sub_buffer_flags[] = {0, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_HOST_WRITE_ONLY,
                                                  CL_MEM_HOST_NO_ACCESS};
  for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
    bool has_pointer = flags[i] & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR);
    cl_mem buffer = clCreateBuffer(context, flags[i], SIZE, has_pointer ? host : NULL, NULL);
    print_queries(buffer, NULL);
    for (size_t j = 0; j < sizeof sub_buffer_flags / sizeof *sub_buffer_flags; j++) {
      cl_int status;
      cl_buffer_region region = {SIZE / 2, SIZE / 4};
      cl_mem sub_buffer =
          clCreateSubBuffer(buffer, sub_buffer_flags[j], CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
      printf("sub-buffer %zu of %zu: %d\n", j, i, status);
      if (sub_buffer) {
        print_queries(sub_buffer, buffer);
        REQUIRE_SUCCESS(clReleaseMemObject(sub_buffer));
      }
    }
  }
  cl_uint reference_count;
  REQUIRE_SUCCESS(
      clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof reference_count, &reference_count, NULL));
  printf("references to the context: %u\n", reference_count);
}

static void make_invalid_calls(void) {
  cl_mem buffer = create_filled_buffer(1);
  cl_int status;
  clCreateBuffer(context, 0, 0, NULL, &status);
  printf("empty buffer: %d\n", status);
  clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, NULL, &status);
  printf("no host pointer: %d\n", status);
  static const cl_buffer_region regions[] = {{SIZE / 2, SIZE}, {SIZE, 16}, {1, 16}};
  for (size_t i = 0; i < sizeof regions / sizeof *regions; i++) {
    clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &regions[i], &status);
    printf("region %zu: %d\n", i, status);
  }
  printf("read past the end: %d\n", clEnqueueReadBuffer(queue, buffer, CL_TRUE, 4, SIZE, host, 0, NULL, NULL));
  printf("write past the end: %d\n", clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 4, SIZE, host, 0, NULL, NULL));
  const size_t zero[3] = {0}, region[3] = {SIZE / 2 + 4, 2, 1};
  cl_mem larger = create_buffer(context, 2 * SIZE);
  printf("rectangle past the end: %d\n",
         clEnqueueCopyBufferRect(queue, buffer, larger, zero, zero, region, 0, 0, 0, 0, 0, NULL, NULL));
  printf("overlap: %d\n", clEnqueueCopyBuffer(queue, buffer, buffer, 0, 16, 64, 0, NULL, NULL));
  cl_kernel kernel = bind_value("fill", buffer, 2);
  size_t count = COUNT, local_size = 7;
  cl_event event = NULL;
  printf("local size: %d\n", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &local_size, 0, NULL, &event));
  printf("has an event: %d\n", event != NULL);
  print_buffer("contents", buffer);
}

static void transfer_data(void) {
  cl_mem buffer = create_filled_buffer(1), other = create_filled_buffer(2);
  cl_mem half = create_sub_buffer(buffer, SIZE / 2, SIZE / 2);
  launch_range(queue, bind_value("accumulate", half, 4), 0, COUNT / 2, NULL, NULL);
  print_buffer("sub-buffer", buffer);
  REQUIRE_SUCCESS(clEnqueueFillBuffer(queue, other, &(float){9}, sizeof(float), 64, 128, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueCopyBuffer(queue, other, buffer, 32, 512, 256, 0, NULL, NULL));
  print_buffer("fill and copy", buffer);
  const size_t origin[3] = {16, 1, 0}, zero[3] = {0}, region[3] = {32, 4, 1};
  REQUIRE_SUCCESS(clEnqueueCopyBufferRect(queue, other, buffer, origin, zero, region, 64, 0, 128, 0, 0, NULL, NULL));
  REQUIRE_SUCCESS(
      clEnqueueWriteBufferRect(queue, other, CL_TRUE, origin, zero, region, 64, 0, 0, 0, host + 130, 0, NULL, NULL));
  REQUIRE_SUCCESS(
      clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, zero, region, 128, 0, 0, 0, host, 0, NULL, NULL));
  print_sum("rectangle", host, 32);
  print_buffer("rectangle written", other);
  float *values = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 256, 512, 0, NULL, NULL, NULL);
  REQUIRE(values != NULL);
  print_sum("mapped", values, 128);
  values[3] = 100;
  REQUIRE_SUCCESS(clEnqueueUnmapMemObject(queue, buffer, values, 0, NULL, NULL));
  print_buffer("unmapped", buffer);

  static _Alignas(4096) float shared[COUNT];
  cl_mem in_host_memory = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, SIZE, shared, NULL);
  launch(bind_pair("copy", buffer, in_host_memory, COUNT));
  print_buffer("host pointer", in_host_memory);
  cl_mem hidden = clCreateBuffer(context, CL_MEM_HOST_NO_ACCESS, SIZE, NULL, NULL);
  launch(bind_value("fill", hidden, 6));
  launch(bind_pair("copy", hidden, other, COUNT));
  print_buffer("no host access", other);
}

static void use_images(void) {
  program = build_source(context, "kernel void from_buffer(read_only image1d_buffer_t image, global float *output) {"
                                  "  int i = get_global_id(0); output[i] = read_imagef(image, i / 4).y; }"
                                  "kernel void to_image(write_only image2d_t image, float value) {"
                                  "  int i = get_global_id(0);"
                                  "  write_imagef(image, (int2)(i % 16, i / 16), (float4)(value + i)); }");
  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = COUNT / 64};
  cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &description, NULL, NULL);
  launch_range(queue, bind_value("to_image", image, 1), 0, COUNT / 4, NULL, NULL);
  cl_mem buffer = create_buffer(context, SIZE), output = create_filled_buffer(0);
  const size_t origin[3] = {0}, region[3] = {16, COUNT / 64, 1}, line[3] = {COUNT / 4, 1, 1};
  REQUIRE_SUCCESS(clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, 0, 0, NULL, NULL));
  print_buffer("image to buffer", buffer);
  REQUIRE_SUCCESS(clEnqueueCopyBufferToImage(queue, create_filled_buffer(3), image, 0, origin, region, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));
  print_sum("buffer to image", host, COUNT);

  description = (cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = COUNT / 4, .buffer = buffer};
  cl_int status;
  cl_mem view = clCreateImage(context, CL_MEM_READ_ONLY, &format, &description, NULL, &status);
  printf("image of a buffer: %d\n", status);
  if (view) {
    cl_mem image_buffer = NULL;
    status = clGetImageInfo(view, CL_IMAGE_BUFFER, sizeof image_buffer, &image_buffer, NULL);
    printf("query %d, has its buffer %d\n", status, image_buffer == buffer);
    print_queries(view, buffer);
    REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, SIZE / 2, host, 0, NULL, NULL));
    cl_kernel kernel = create_named_kernel("from_buffer");
    SET_ARGUMENT(kernel, 0, view);
    SET_ARGUMENT(kernel, 1, output);
    launch(kernel);
    print_buffer("read by a kernel", output);
    REQUIRE_SUCCESS(clEnqueueReadImage(queue, view, CL_TRUE, origin, line, 0, 0, host, 0, NULL, NULL));
    print_sum("read by the host", host, COUNT);
  }
}

static void *freed_pointer;

static void free_allocation(cl_command_queue unused_queue, cl_uint count, void **pointers, void *user_data) {
  (void)unused_queue, (void)count, (void)user_data;
  freed_pointer = pointers[0];
  clSVMFree(context, pointers[0]);
}

static void use_svm(void) {
  float *values = clSVMAlloc(context, CL_MEM_READ_WRITE, SIZE, 128);
  void *other = clSVMAlloc(context, CL_MEM_READ_WRITE, 100, 0);
  printf("allocated %d, aligned %d\n", values != NULL, (uintptr_t)values % 128 == 0);
  if (!values) {
    return;
  }
  REQUIRE_SUCCESS(clEnqueueSVMMemFill(queue, values, &(float){2}, sizeof(float), SIZE, 0, NULL, NULL));
  cl_kernel kernel = create_named_kernel("accumulate");
  float value = 3;
  REQUIRE_SUCCESS(clSetKernelArgSVMPointer(kernel, 0, values + 32));
  SET_ARGUMENT(kernel, 1, value);
  launch_range(queue, kernel, 0, 64, NULL, NULL);
  REQUIRE_SUCCESS(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, values, SIZE, 0, NULL, NULL));
  print_sum("mapped", values, COUNT);
  REQUIRE_SUCCESS(clEnqueueSVMUnmap(queue, values, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueSVMFree(queue, 1, &other, NULL, NULL, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueSVMFree(queue, 1, (void **)&values, free_allocation, NULL, 0, NULL, NULL));
  REQUIRE_SUCCESS(clFinish(queue));
  printf("the callback got the pointer: %d\n", freed_pointer == values);
}

static sem_t callback_semaphore;
static pthread_mutex_t callback_mutex = PTHREAD_MUTEX_INITIALIZER;

static void print_event(cl_event event) {
  cl_command_type type = 0;
  cl_ulong start = 0, end = 0;
  cl_int status = clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
  status |= clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
  status |= clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  printf("event: status %d, type %#x, in order %d\n", status, type, start <= end);
}

static void handle_event(cl_event event, cl_int status, void *user_data) {
  pthread_mutex_lock(&callback_mutex);
  REQUIRE(status == CL_COMPLETE && event == *(cl_event *)user_data);
  pthread_mutex_unlock(&callback_mutex);
  sem_post(&callback_semaphore);
}

static void handle_destruction(cl_mem buffer, void *user_data) {
  printf("destructor: has its buffer %d\n", buffer == user_data);
  sem_post(&callback_semaphore);
}

static void use_events(void) {
  sem_init(&callback_semaphore, 0, 0);
  queue = create_queue(context, CL_QUEUE_PROFILING_ENABLE);
  cl_mem buffer = create_filled_buffer(1);
  REQUIRE_SUCCESS(clSetMemObjectDestructorCallback(buffer, handle_destruction, buffer));
  cl_event gate = clCreateUserEvent(context, NULL), event;
  launch_range(queue, bind_value("accumulate", buffer, 1), 0, COUNT, gate, &event);
  REQUIRE_SUCCESS(clSetEventCallback(event, CL_COMPLETE, handle_event, &event));
  launch(bind_value("accumulate", buffer, 2));
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_SUCCESS(clWaitForEvents(1, &event));
  sem_wait(&callback_semaphore);
  print_event(event);
  print_buffer("after the user event", buffer);
  REQUIRE_SUCCESS(clReleaseEvent(event));
  REQUIRE_SUCCESS(clReleaseMemObject(buffer));
  sem_wait(&callback_semaphore);
}

// The callback waits for a lock that the program holds while it enqueues more.
static void launch_while_callback_waits(void) {
  sem_init(&callback_semaphore, 0, 0);
  cl_mem buffer = create_filled_buffer(1);
  cl_event gate = clCreateUserEvent(context, NULL), event;
  launch_range(queue, bind_value("accumulate", buffer, 1), 0, COUNT, gate, &event);
  REQUIRE_SUCCESS(clSetEventCallback(event, CL_COMPLETE, handle_event, &event));
  pthread_mutex_lock(&callback_mutex);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  for (int i = 0; i < 20; i++) {
    launch(bind_value("accumulate", buffer, 2));
  }
  pthread_mutex_unlock(&callback_mutex);
  print_buffer("contents", buffer);
  sem_wait(&callback_semaphore);
}

// The first command waits for a user event that is set only after the second has finished.
static void overtake_out_of_order(void) {
  cl_mem first = create_filled_buffer(1), second = create_filled_buffer(2);
  cl_command_queue unordered = create_queue(context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  cl_event gate = clCreateUserEvent(context, NULL), overtaker;
  launch_range(unordered, bind_value("accumulate", first, 1), 0, COUNT, gate, NULL);
  launch_range(unordered, bind_value("accumulate", second, 1), 0, COUNT, NULL, &overtaker);
  REQUIRE_SUCCESS(clWaitForEvents(1, &overtaker));
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_SUCCESS(clFinish(unordered));
  print_buffer("first", first);
  print_buffer("second", second);
}

static void cancel_launch(void) {
  cl_mem buffer = create_filled_buffer(1);
  cl_command_queue cancelled_queue = create_queue(context, 0);
  cl_event gate = clCreateUserEvent(context, NULL), event;
  launch_range(cancelled_queue, bind_value("accumulate", buffer, 1), 0, COUNT, gate, &event);
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, -1));
  printf("wait: %d\n", clWaitForEvents(1, &event));
  cl_int status = 0;
  REQUIRE_SUCCESS(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  printf("status: %d\n", status);
}

static void *accumulate_in_thread(void *buffer) {
  cl_command_queue own_queue = create_queue(context, 0);
  for (int i = 0; i < 100; i++) {
    launch_range(own_queue, bind_value("accumulate", buffer, 1), 0, COUNT, NULL, NULL);
  }
  REQUIRE_SUCCESS(clFinish(own_queue));
  return NULL;
}

static void use_threads(void) {
  enum { THREAD_COUNT = 3 };
  pthread_t threads[THREAD_COUNT];
  cl_mem buffers[THREAD_COUNT];
  launch(bind_value("accumulate", create_filled_buffer(0), 1)); // PoCL 3.1 cannot compile one kernel in two threads.
  REQUIRE_SUCCESS(clFinish(queue));
  for (int i = 0; i < THREAD_COUNT; i++) {
    buffers[i] = create_filled_buffer(i);
    REQUIRE(pthread_create(&threads[i], NULL, accumulate_in_thread, buffers[i]) == 0);
  }
  for (int i = 0; i < THREAD_COUNT; i++) {
    REQUIRE(pthread_join(threads[i], NULL) == 0);
    print_buffer("thread", buffers[i]);
  }
}

#define SCENARIO(name)                                                                                                 \
  { #name, name }

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(query_buffers),
      SCENARIO(make_invalid_calls),
      SCENARIO(transfer_data),
      SCENARIO(use_images),
      SCENARIO(use_svm),
      SCENARIO(use_events),
      SCENARIO(use_threads),
      SCENARIO(cancel_launch),
      SCENARIO(overtake_out_of_order),
      SCENARIO(launch_while_callback_waits),
      {0},
  };
  REQUIRE(argc == 2);
  set_up();
  return run_scenario(argv, scenarios);
}

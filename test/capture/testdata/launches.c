// Launches for cltap capture. Each scenario prints its results.
#include "scenario.h"

#include <sys/stat.h>

enum { COUNT = 1024, SIZE = COUNT * sizeof(float), THREAD_COUNT = 3 };

static const char *const kernel_source =
    "#if PRECISION == 64\ntypedef double real;\n#else\ntypedef float real;\n#endif\n"
    "kernel void add(global real *values, real addend) { values[get_global_id(0)] += addend; }\n"
    "kernel void copy(global const float *input, global float *output) {\n"
    "  output[get_global_id(0)] = input[get_global_id(0)];\n"
    "}\n"
    "kernel void reverse(global float *values, local float *tile, global float *optional, int2 terms) {\n"
    "  size_t i = get_global_id(0), j = get_local_id(0);\n"
    "  tile[j] = values[i];\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  values[i] = tile[get_local_size(0) - 1 - j] + terms.x * terms.y + (optional ? 1 : 0);\n"
    "}\n"
    "kernel void store(global float *values, long index) { values[index] = 1; }\n";

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static float indices[COUNT];

#define SET_ARGUMENT(kernel, index, variable)                                                                          \
  REQUIRE_SUCCESS(clSetKernelArg(kernel, index, sizeof(variable), &variable))

static cl_program create_program(const char *source) {
  return clCreateProgramWithSource(context, 1, &source, NULL, NULL);
}

static void set_up_queue(cl_command_queue_properties properties) {
  context = create_context();
  queue = create_queue(context, properties);
  for (int i = 0; i < COUNT; i++) {
    indices[i] = i;
  }
}

static void set_up(cl_command_queue_properties properties) {
  set_up_queue(properties);
  program = create_program(kernel_source);
  REQUIRE_SUCCESS(clBuildProgram(program, 0, NULL, "-DPRECISION=32", NULL, NULL));
}

static cl_mem create_indices(cl_mem_flags flags) {
  return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | flags, SIZE, indices, NULL);
}

static cl_kernel create_add(cl_mem buffer, float addend) {
  cl_kernel kernel = clCreateKernel(program, "add", NULL);
  SET_ARGUMENT(kernel, 0, buffer);
  SET_ARGUMENT(kernel, 1, addend);
  return kernel;
}

static void launch_after(cl_kernel kernel, size_t count, cl_event dependency, cl_event *event) {
  REQUIRE_SUCCESS(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, dependency != NULL,
                                         dependency ? &dependency : NULL, event));
}

static void launch(cl_kernel kernel, size_t count) {
  launch_after(kernel, count, NULL, NULL);
}

static void print_buffer(cl_mem buffer) {
  float values[COUNT];
  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, SIZE, values, 0, NULL, NULL));
  printf("%g %g\n", values[0], values[COUNT - 1]);
}

static void run_repeated(void) {
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_kernel kernel = create_add(buffer, 1);
  for (int i = 0; i < 5; i++) {
    launch(kernel, COUNT);
  }
  print_buffer(buffer);
}

static void run_local_memory(void) {
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_int2 terms = {{2, 5}};
  cl_kernel kernel = clCreateKernel(program, "reverse", NULL);
  SET_ARGUMENT(kernel, 0, buffer);
  REQUIRE_SUCCESS(clSetKernelArg(kernel, 1, 16 * sizeof(float), NULL));
  REQUIRE_SUCCESS(clSetKernelArg(kernel, 2, sizeof(cl_mem), NULL));
  SET_ARGUMENT(kernel, 3, terms);
  size_t offset = 16, count = COUNT - 16, local_size = 16;
  REQUIRE_SUCCESS(clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &count, &local_size, 0, NULL, NULL));
  print_buffer(buffer);
}

// Copies the second half of a buffer to its first.
static void run_sub_buffer(void) {
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_mem half =
      clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){SIZE / 2, SIZE / 2}, NULL);
  cl_kernel kernel = clCreateKernel(program, "copy", NULL);
  SET_ARGUMENT(kernel, 0, half);
  SET_ARGUMENT(kernel, 1, buffer);
  launch(kernel, COUNT / 2);
  print_buffer(buffer);
}

static void run_no_access(void) {
  set_up(0);
  cl_mem input = create_indices(CL_MEM_HOST_NO_ACCESS | CL_MEM_READ_ONLY);
  memset(indices, 0, SIZE);
  cl_mem output = create_indices(0);
  cl_kernel kernel = clCreateKernel(program, "copy", NULL);
  SET_ARGUMENT(kernel, 0, input);
  SET_ARGUMENT(kernel, 1, output);
  launch(kernel, COUNT);
  print_buffer(output);
}

static void run_svm(void) {
  set_up(0);
  float *values = clSVMAlloc(context, CL_MEM_READ_WRITE, SIZE, 0);
  REQUIRE_SUCCESS(clEnqueueSVMMemcpy(queue, CL_TRUE, values, indices, SIZE, 0, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "copy", NULL);
  REQUIRE_SUCCESS(clSetKernelArgSVMPointer(kernel, 0, values + 768));
  REQUIRE_SUCCESS(clSetKernelArgSVMPointer(kernel, 1, values));
  launch(kernel, 256);
  REQUIRE_SUCCESS(clEnqueueSVMMemcpy(queue, CL_TRUE, indices, values, SIZE, 0, NULL, NULL));
  printf("%g\n", indices[0]);
}

static void run_image(void) {
  set_up_queue(0);
  program =
      build_source(context, "kernel void shift(read_only image2d_t input, write_only image2d_t output, sampler_t s) {\n"
                            "  int2 p = (int2)(get_global_id(0), get_global_id(1));\n"
                            "  write_imagef(output, p, read_imagef(input, s, p + (int2)(1, 0)));\n"
                            "}\n");
  cl_image_format format = {CL_RGBA, CL_FLOAT};
  cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 8};
  cl_mem input =
      clCreateImage(context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, &format, &description, indices, NULL);
  cl_mem output = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &description, indices, NULL);
  cl_sampler sampler = clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, NULL);
  cl_kernel kernel = clCreateKernel(program, "shift", NULL);
  SET_ARGUMENT(kernel, 0, input);
  SET_ARGUMENT(kernel, 1, output);
  SET_ARGUMENT(kernel, 2, sampler);
  size_t origin[3] = {0}, region[3] = {32, 8, 1};
  REQUIRE_SUCCESS(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, region, NULL, 0, NULL, NULL));
  REQUIRE_SUCCESS(clEnqueueReadImage(queue, output, CL_TRUE, origin, region, 0, 0, indices, 0, NULL, NULL));
  printf("%g\n", indices[0]);
}

static void write_file(const char *path, const char *contents) {
  FILE *file = fopen(path, "we");
  REQUIRE(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

static void add_and_print(void) {
  cl_mem buffer = create_indices(0);
  launch(create_add(buffer, 1), COUNT);
  print_buffer(buffer);
}

// The headers are gone by the time of the launch.
static void run_headers(void) {
  set_up_queue(0);
  mkdir("include", 0700);
  write_file("include/outer.h", "#pragma once\n#include \"../inner.h\"\nfloat scale(float x) { return FACTOR * x; }\n");
  write_file("inner.h", "#define FACTOR 3");
  program =
      create_program("#include <outer.h>\n#include \"outer.h\"\n"
                     "kernel void add(global float *values, float x) { values[get_global_id(0)] += scale(x); }\n");
  char options[4200], directory[4096];
  snprintf(options, sizeof options, "-I %s/include", getcwd(directory, sizeof directory));
  REQUIRE_SUCCESS(clBuildProgram(program, 0, NULL, options, NULL, NULL));
  REQUIRE(unlink("include/outer.h") == 0 && unlink("inner.h") == 0);
  add_and_print();
}

static void run_linked(void) {
  set_up_queue(0);
  const char *header_name = "scale.h";
  cl_program header = create_program("float scale(float x);\n");
  cl_program units[] = {
      create_program("#include \"scale.h\"\n"
                     "kernel void add(global float *values, float x) { values[get_global_id(0)] += scale(x); }\n"),
      create_program("float scale(float x) { return FACTOR * x; }\n"),
  };
  REQUIRE_SUCCESS(clCompileProgram(units[0], 0, NULL, "", 1, &header, &header_name, NULL, NULL));
  REQUIRE_SUCCESS(clCompileProgram(units[1], 0, NULL, "-DFACTOR=3", 0, NULL, NULL, NULL, NULL));
  program = clLinkProgram(context, 0, NULL, "", 2, units, NULL, NULL, NULL);
  REQUIRE(clReleaseProgram(units[0]) == CL_SUCCESS && clReleaseProgram(units[1]) == CL_SUCCESS);
  add_and_print();
}

// Keeps its binary in the file that $BINARY_CACHE names. With an empty cache it builds the source, and then reloads it.
static void run_cached(void) {
  static unsigned char binary[8 << 20];
  unsigned char *binaries = binary;
  cl_device_id device = get_device();
  FILE *cache = fopen(getenv("BINARY_CACHE"), "a+e");
  size_t size = fread(binary, 1, sizeof binary, cache);
  set_up_queue(0);
  program = size ? clCreateProgramWithBinary(context, 1, &device, &size, (void *)&binaries, NULL, NULL) : NULL;
  if (!program) {
    cl_program built = build_source(context, kernel_source);
    REQUIRE_SUCCESS(clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    REQUIRE_SUCCESS(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof binaries, &binaries, NULL));
    REQUIRE(ftruncate(fileno(cache), 0) == 0 && fwrite(binary, 1, size, cache) == size);
    program = clCreateProgramWithBinary(context, 1, &device, &size, (void *)&binaries, NULL, NULL);
  }
  REQUIRE_SUCCESS(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  add_and_print();
}

// Writes the input, launches and overwrites the output, all behind a user event. On an out-of-order queue it also
// waits for an unrelated command before it sets that event.
static void launch_behind_user_event(cl_command_queue_properties properties) {
  static float zeros[COUNT];
  set_up(properties);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, SIZE, zeros, NULL);
  cl_event gate = clCreateUserEvent(context, NULL), written, launched, last;
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, SIZE, indices, 1, &gate, &written));
  cl_kernel kernel = create_add(buffer, 1);
  launch_after(kernel, COUNT, written, &launched);
  REQUIRE_SUCCESS(clReleaseKernel(kernel));
  launch_after(create_add(buffer, 10), COUNT, launched, &last);
  if (properties) {
    cl_event unrelated;
    REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, create_indices(0), CL_FALSE, 0, SIZE, zeros, 0, NULL, &unrelated));
    REQUIRE_SUCCESS(clWaitForEvents(1, &unrelated));
  }
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_SUCCESS(clWaitForEvents(1, &last));
  cl_command_type type;
  REQUIRE_SUCCESS(clGetEventInfo(launched, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
  REQUIRE(type == CL_COMMAND_NDRANGE_KERNEL);
  print_buffer(buffer);
}

static void run_user_event(void) {
  launch_behind_user_event(0);
}

static void run_out_of_order(void) {
  launch_behind_user_event(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

// Makes 40 launches behind one user event.
static void run_backlog(void) {
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_kernel kernel = create_add(buffer, 1);
  cl_event gate = clCreateUserEvent(context, NULL);
  for (int i = 0; i < 40; i++) {
    launch_after(kernel, COUNT, gate, NULL);
  }
  REQUIRE_SUCCESS(clSetUserEventStatus(gate, CL_COMPLETE));
  print_buffer(buffer);
}

static void *launch_repeatedly(void *kernel) {
  for (int i = 0; i < 20; i++) {
    launch(kernel, COUNT);
  }
  return NULL;
}

// The threads share a queue and a buffer.
static void run_threads(void) {
  set_up(0);
  cl_mem buffer = create_indices(0);
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++) {
    REQUIRE(pthread_create(&threads[i], NULL, launch_repeatedly, create_add(buffer, 1)) == 0);
  }
  for (int i = 0; i < THREAD_COUNT; i++) {
    pthread_join(threads[i], NULL);
  }
  print_buffer(buffer);
}

// Makes three launches of "store". The second is at the index of the first argument, with the local size of the second.
static void run_store(void) {
  cl_long indexes[] = {0, take_argument(), 2};
  size_t local_sizes[] = {1, take_argument(), 1}, count = 1;
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_kernel kernel = clCreateKernel(program, "store", NULL);
  SET_ARGUMENT(kernel, 0, buffer);
  for (int i = 0; i < 3; i++) {
    SET_ARGUMENT(kernel, 1, indexes[i]);
    printf("%d\n", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &local_sizes[i], 0, NULL, NULL));
    REQUIRE_SUCCESS(clFinish(queue));
  }
}

// Changes only the last element of a buffer that has the argument's number of MiB.
static void run_large(void) {
  size_t size = (size_t)take_argument() << 20;
  set_up(0);
  cl_mem buffer = create_buffer(context, size);
  float pattern = 7;
  cl_long index = size / sizeof pattern - 1;
  REQUIRE_SUCCESS(clEnqueueFillBuffer(queue, buffer, &pattern, sizeof pattern, 0, size, 0, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "store", NULL);
  SET_ARGUMENT(kernel, 0, buffer);
  SET_ARGUMENT(kernel, 1, index);
  launch(kernel, 1);
  print_buffer(buffer);
}

// Makes the argument's number of tiny launches.
static void run_many(void) {
  long launch_count = take_argument();
  set_up(0);
  cl_mem buffer = create_indices(0);
  cl_kernel kernel = create_add(buffer, 1);
  for (long i = 0; i < launch_count; i++) {
    float addend = i % 2;
    SET_ARGUMENT(kernel, 1, addend);
    launch(kernel, 1);
    if (i % 100 == 0) {
      REQUIRE_SUCCESS(clFinish(queue));
    }
  }
  print_buffer(buffer);
}

int main(int argc, char **argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"repeated", run_repeated},
      {"local_memory", run_local_memory},
      {"sub_buffer", run_sub_buffer},
      {"no_access", run_no_access},
      {"svm", run_svm},
      {"image", run_image},
      {"headers", run_headers},
      {"linked", run_linked},
      {"cached", run_cached},
      {"user_event", run_user_event},
      {"out_of_order", run_out_of_order},
      {"backlog", run_backlog},
      {"threads", run_threads},
      {"store", run_store},
      {"large", run_large},
      {"many", run_many},
      {0},
  };
  return run_scenario(argv, scenarios);
}

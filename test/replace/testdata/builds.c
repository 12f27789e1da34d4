// Usage: builds single|linked|reloaded [CACHE_FILE]
// Prints the value that a kernel computes, which is 101 without edits. With CACHE_FILE it loads the program's binary
// from that file, or stores it there. The mode "reloaded" recreates the program from its binary in the same process.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_device_id device;
static cl_context context;

static void check_status(cl_int status, const char *step) {
  if (status != CL_SUCCESS) {
    printf("%s returned %d\n", step, status);
    exit(3);
  }
}

static cl_program create_program(const char *first, const char *second) {
  const char *strings[] = {first, second};
  return clCreateProgramWithSource(context, 2, strings, NULL, NULL);
}

static cl_program build_single(void) {
  cl_program program = create_program("kernel void compute(global int *out) {\n", "  *out = 100 + ADDEND;\n}\n");
  check_status(clBuildProgram(program, 0, NULL, "-DADDEND=1", NULL, NULL), "clBuildProgram");
  return program;
}

static cl_program build_linked(void) {
  cl_program header = create_program("#define BASE ", "100\n");
  const char *header_name = "base.h";
  cl_program inputs[] = {
      create_program("#include \"base.h\"\n", "int get_base(void) { return BASE; }\n"),
      create_program("int get_base(void);\n", "kernel void compute(global int *out) { *out = get_base() + ADDEND; }\n"),
  };
  check_status(clCompileProgram(inputs[0], 0, NULL, NULL, 1, &header, &header_name, NULL, NULL), "clCompileProgram");
  check_status(clCompileProgram(inputs[1], 0, NULL, "-DADDEND=1", 0, NULL, NULL, NULL, NULL), "clCompileProgram");
  cl_int status;
  cl_program program = clLinkProgram(context, 0, NULL, "", 2, inputs, NULL, NULL, &status);
  check_status(status, "clLinkProgram");
  clReleaseProgram(header);
  clReleaseProgram(inputs[0]);
  clReleaseProgram(inputs[1]);
  return program;
}

static void store_binary(cl_program program, FILE *file) {
  size_t size = 0;
  check_status(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "clGetProgramInfo");
  unsigned char *binary = malloc(size);
  check_status(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL), "clGetProgramInfo");
  fwrite(binary, 1, size, file);
  fflush(file);
  free(binary);
}

static cl_program load_binary(FILE *file) {
  static unsigned char storage[16 << 20];
  const unsigned char *binary = storage;
  rewind(file);
  size_t size = fread(storage, 1, sizeof storage, file);
  cl_int status;
  cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
  check_status(status, "clCreateProgramWithBinary");
  check_status(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "clBuildProgram");
  return program;
}

static cl_program get_program(const char *mode, const char *cache_path) {
  FILE *cache = cache_path ? fopen(cache_path, "rb") : NULL;
  if (cache) {
    return load_binary(cache);
  }
  cl_program program = strcmp(mode, "linked") == 0 ? build_linked() : build_single();
  if (cache_path) {
    store_binary(program, fopen(cache_path, "wb"));
  }
  if (strcmp(mode, "reloaded") == 0) {
    cache = tmpfile();
    store_binary(program, cache);
    clReleaseProgram(program);
    program = load_binary(cache);
  }
  return program;
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  check_status(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = get_program(argv[1], argc > 2 ? argv[2] : NULL);
  cl_int status, result = 0;
  cl_kernel kernel = clCreateKernel(program, "compute", &status);
  check_status(status, "clCreateKernel");
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof result, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  const size_t size = 1;
  check_status(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL), "clEnqueueNDRangeKernel");
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL);
  printf("%d\n", result);
  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return 0;
}

// Usage: launches KERNEL
// Launches the kernel of that name once. Each has other kinds of arguments, or comes from another kind of program.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1024 };

static const char *source =
    "// Text that C must not interpret: */ ?\?/ \"%n\" \\ \xc3\xa9\n"
    "kernel void scale(global float *values, float factor, global int *unused) {\n"
    "  values[get_global_id(0)] *= factor + OFFSET;\n"
    "}\n"
    "kernel void alias(global float *whole, global float *part, global float *same) {\n"
    "  part[get_global_id(0)] += 1;\n"
    "  same[get_global_id(0)] = whole[256 + get_global_id(0)];\n"
    "}\n"
    "kernel void reverse(global float *values, local float *tile) {\n"
    "  tile[get_local_id(0)] = values[get_global_id(0)];\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  values[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];\n"
    "}\n"
    "kernel void sample(read_only image2d_t input, sampler_t sampler, write_only image2d_t output) {\n"
    "  int2 xy = (int2)(get_global_id(0) % 16, get_global_id(0) / 16);\n"
    "  write_imagef(output, xy, 2 * read_imagef(input, sampler, xy + 1));\n"
    "}\n"
    "kernel void svm(global float *interior) { interior[(int)get_global_id(0) - 2] += 1; }\n"
    "kernel void crash(global float *values, global float *missing) { *missing = *values; }\n"
    "kernel void binary(global float *values) { values[get_global_id(0)] = 1; }\n";

static cl_device_id device;
static cl_context context;
static float values[COUNT];

static cl_program build_linked(void) {
  const char *sources[] = {"#define STEP 3\n", "#include \"step.h\"\nfloat get_step(void) { return STEP; }\n",
                           "float get_step(void);\nkernel void linked(global float *p) { *p = get_step(); }\n"};
  const char *header_name = "step.h";
  cl_program programs[3];
  for (int i = 0; i < 3; i++) {
    programs[i] = clCreateProgramWithSource(context, 1, &sources[i], NULL, NULL);
  }
  clCompileProgram(programs[1], 0, NULL, NULL, 1, programs, &header_name, NULL, NULL);
  clCompileProgram(programs[2], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL);
  return clLinkProgram(context, 0, NULL, NULL, 2, programs + 1, NULL, NULL, NULL);
}

static cl_program reload_from_binary(cl_program program) {
  size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  const unsigned char *binary = malloc(size);
  clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
  program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
  clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
  return program;
}

static cl_mem create_image(cl_mem_flags access) {
  cl_image_format format = {CL_RGBA, CL_FLOAT};
  cl_image_desc descriptor = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
  return clCreateImage(context, access | CL_MEM_COPY_HOST_PTR, &format, &descriptor, values, NULL);
}

static void set_object(cl_kernel kernel, cl_uint index, void *object) {
  clSetKernelArg(kernel, index, sizeof object, &object);
}

static void set_arguments(cl_command_queue queue, cl_kernel kernel, const char *name) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  if (strcmp(name, "sample") == 0) {
    set_object(kernel, 0, create_image(CL_MEM_READ_ONLY));
    set_object(kernel, 1, clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, NULL));
    set_object(kernel, 2, create_image(CL_MEM_WRITE_ONLY));
    return;
  }
  if (strcmp(name, "svm") == 0) {
    float *allocation = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof values, 0);
    clEnqueueSVMMemcpy(queue, CL_TRUE, allocation, values, sizeof values, 0, NULL, NULL);
    clSetKernelArgSVMPointer(kernel, 0, allocation + 100);
    return;
  }
  set_object(kernel, 0, buffer);
  if (strcmp(name, "scale") == 0) {
    clSetKernelArg(kernel, 1, sizeof(float), &(float){2});
    set_object(kernel, 2, NULL);
  } else if (strcmp(name, "alias") == 0) {
    cl_buffer_region region = {512 * sizeof(float), 256 * sizeof(float)};
    set_object(kernel, 1, clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL));
    set_object(kernel, 2, buffer);
  } else if (strcmp(name, "reverse") == 0) {
    clSetKernelArg(kernel, 1, 4 * sizeof(float), NULL);
  } else if (strcmp(name, "crash") == 0) {
    set_object(kernel, 1, NULL);
  }
}

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "";
  for (int i = 0; i < COUNT; i++) {
    values[i] = (float)i;
  }
  cl_platform_id platform;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program;
  if (strcmp(name, "linked") == 0) {
    program = build_linked();
  } else {
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "-DOFFSET=1", NULL, NULL);
  }
  if (strcmp(name, "binary") == 0) {
    program = reload_from_binary(program);
  }
  cl_kernel kernel = clCreateKernel(program, name, NULL);
  set_arguments(queue, kernel, name);
  const size_t global_size = strcmp(name, "linked") == 0 ? 4 : 256, local_size = 4;
  cl_int status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, &local_size, 0, NULL, NULL);
  return status != CL_SUCCESS || clFinish(queue) != CL_SUCCESS;
}

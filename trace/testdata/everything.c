// Makes every kind of record, and then dies inside a call. The stored traces are of this program.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <cltap.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static cl_device_id device;

static void *ask_often(void *count) {
  cl_uint units;
  for (long i = 0; i < (long)count; i++) clGetDeviceInfo(device, CL_DEVICE_ADDRESS_BITS, sizeof units, &units, NULL);
  return NULL;
}

static void die(cl_mem buffer, void *unused) {
  (void)buffer, (void)unused;
  ask_often((void *)1);
  raise(SIGKILL);
}

int main(void) {
  cl_platform_id platform;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
  cl_context context = clCreateContext(properties, 1, &device, NULL, NULL, NULL);
  clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof properties, properties, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  const char *source = "kernel void bump(global int *v, int step) { v[get_global_id(0)] += step; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, "-DGREETING=1", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "bump", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, 4096, NULL, NULL);
  cl_mem image = clCreateImage(context, CL_MEM_READ_ONLY, &(cl_image_format){CL_RGBA, CL_FLOAT},
                               &(cl_image_desc){.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4}, NULL, NULL);

  cltap_set_parent("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
  cltap_range_begin("frame \x1b[2J<b>");
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof(int), &(int){-7});
  cl_event done;
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1024}, &(size_t){100}, 0, NULL, NULL);
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1024}, NULL, 0, NULL, &done);
  int values[16];
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 1, &done, NULL);
  cltap_range_end();
  cltap_set_parent(NULL);

  enum { LONG = 600000 }; // more than two chunks
  char *name = calloc(LONG + 1, 1);
  clGetExtensionFunctionAddressForPlatform(platform, memset(name, 'x', LONG));
  for (int i = 0; i < 2; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, ask_often, (void *)3);
    pthread_join(thread, NULL);
  }

  cl_event never = clCreateUserEvent(context, NULL);
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){64}, NULL, 1, &never, NULL);
  cltap_range_begin("ending");
  clSetMemObjectDestructorCallback(image, die, NULL);
  clReleaseMemObject(image);
  return 0;
}

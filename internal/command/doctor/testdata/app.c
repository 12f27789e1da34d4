// A program that does what its argument says, after it has set any variable given as a second one.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef DLOPEN
static void *query(void *platform) {
  for (int i = 0; i < 200; i++)
    if (clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &(size_t){0}) || dlclose(dlopen("libm.so.6", RTLD_NOW))) abort();
  return NULL;
}

// Runs into the doctor's breakpoints from several threads, and from a child that outlives the program.
static void be_busy(cl_platform_id platform) {
  pid_t parent = getpid();
  if (fork() == 0) {
    while (kill(parent, 0) == 0) usleep(1000);
    for (int i = 0; i < 20; i++) query(platform), dlclose(dlopen("libresolv.so.2", RTLD_NOW));
    _exit(!fopen(getenv("DONE"), "w"));
  }
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, query, platform);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
#endif

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  if (argc > 2) putenv(argv[2]);
  puts("the program's own output");
#ifdef DLOPEN
  void *loader = dlopen(what, RTLD_NOW);
  cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = loader ? dlsym(loader, "clGetPlatformIDs") : NULL;
  return !list || list(0, NULL, &(cl_uint){0}) != CL_SUCCESS;
#else
  cl_platform_id platform = NULL;
  cl_device_id device;
  cl_int status = clGetPlatformIDs(1, &platform, NULL);
  static void *garbage[4];
  if (strcmp(what, "unchecked") == 0) return **(volatile char **)platform;
  if (strcmp(what, "null-platform") == 0) status = clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  if (strcmp(what, "null-properties") == 0) clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, &status);
  if (strcmp(what, "garbage") == 0)
    clCreateContextFromType((cl_context_properties[]){CL_CONTEXT_PLATFORM, (cl_context_properties)garbage, 0}, CL_DEVICE_TYPE_ALL, NULL, NULL, &status);
  if (strcmp(what, "busy") == 0) be_busy(platform);
  if (strcmp(what, "new") == 0) clCreateBufferWithProperties(NULL, NULL, 0, 0, NULL, NULL);
  return status != CL_SUCCESS;
#endif
}

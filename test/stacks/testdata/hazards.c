// hazards NAME [COUNT] calls OpenCL from stacks that cannot be followed to their end, or from very many stacks.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FRAME __attribute__((noinline, noclone)) static
#define KEEP_FRAME(memory) __asm__ volatile("" : : "r"(memory) : "memory")

enum { PAGE_SIZE = 4096, BRANCH_DEPTH = 24 };

static cl_context context;

FRAME void call_opencl(void) {
  cl_int status;
  clReleaseEvent(clCreateUserEvent(context, &status));
  if (status != CL_SUCCESS) {
    exit(1);
  }
}

// Overwrites its saved frame pointer or return address during the call, as code with wrong unwind rules appears to.
FRAME void call_with_damaged_frame(int index, uintptr_t value) {
  volatile uintptr_t *frame_record = __builtin_frame_address(0);
  uintptr_t original = frame_record[index];
  frame_record[index] = value;
  call_opencl();
  frame_record[index] = original;
}

// Its unwind rule uses the frame pointer.
FRAME void damage_frames(int count) {
  char variable[count + 1];
  unsigned seed = 1;
  uintptr_t bases[] = {0, (uintptr_t)variable, (uintptr_t)damage_frames, (uintptr_t)printf, (uintptr_t)&context};
  for (int i = 0; i < count; i++) {
    uintptr_t offset = (uintptr_t)rand_r(&seed) >> (rand_r(&seed) % 31);
    call_with_damaged_frame(i % 2, bases[i % 5] + (i % 3 ? offset : -offset));
  }
  KEEP_FRAME(variable);
}

static uintptr_t *neighbor;

FRAME void lead_into_neighbor(void) {
  char variable[(uintptr_t)neighbor % 2 + 1];
  call_with_damaged_frame(0, (uintptr_t)neighbor);
  KEEP_FRAME(variable);
}

// The same stack leads into a page that is readable the first time, and not the second.
FRAME void unmap_neighbor(int count) {
  neighbor = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < count; i++) {
    mprotect(neighbor, PAGE_SIZE, i % 2 ? PROT_NONE : PROT_READ);
    lead_into_neighbor();
  }
}

FRAME void recurse(int depth) { // NOLINT(misc-no-recursion)
  if (depth > 0) {
    recurse(depth - 1);
  } else {
    call_opencl();
  }
  KEEP_FRAME(&depth);
}

// Each value of `path` has a stack of its own.
FRAME void branch(unsigned path, int depth) { // NOLINT(misc-no-recursion)
  if (depth == 0) {
    call_opencl();
  } else if (path >> (depth - 1) & 1) {
    branch(path, depth - 1);
    KEEP_FRAME(&path);
  } else {
    branch(path, depth - 1);
    KEEP_FRAME(&depth);
  }
}

static size_t get_heap_size(void) {
  return mallinfo2().uordblks;
}

int main(int argc, char **argv) {
  int count = argc > 2 ? atoi(argv[2]) : 1;
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  if (strcmp(argv[1], "damaged") == 0) {
    damage_frames(count);
  } else if (strcmp(argv[1], "unmapped") == 0) {
    unmap_neighbor(count);
  } else if (strcmp(argv[1], "deep") == 0) {
    recurse(count);
  } else if (strcmp(argv[1], "distinct") == 0) {
    size_t initial_size = get_heap_size();
    for (int i = 0; i < count; i++) {
      branch((unsigned)i, BRANCH_DEPTH);
    }
    printf("%zu\n", get_heap_size() - initial_size);
  }
  return 0;
}

// The floor: the least that a tracer which survives a crash can do. For each call it reads the cycle
// counter twice and writes 24 bytes to a mapped file whose pages are already there. It is preloaded,
// so it works under loaders without layers too, and it knows only the calls in the timed loops.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK 4096 // records that a thread takes at a time

typedef struct {
  uint64_t start, end;
  uint32_t function, status;
} record;

static record *records;
static size_t capacity;
static atomic_size_t taken;
static __thread __attribute__((tls_model("initial-exec"))) record *next, *limit;

static inline uint64_t cycles(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  uint64_t now;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now));
  return now;
#endif
}

__attribute__((constructor)) static void map_file(void) {
  capacity = atol(getenv("FLOOR_CALLS")) + 128 * CHUNK;
  size_t size = capacity * sizeof(record);
  int fd = open(getenv("FLOOR_FILE"), O_RDWR | O_CREAT | O_EXCL, 0600);
  unsetenv("LD_PRELOAD"); // PoCL starts a linker
  if (fd < 0 || posix_fallocate(fd, 0, size) != 0 ||
      (records = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
    perror("floor");
    exit(1);
  }
  close(fd);
  memset(records, 0, size);
}

static inline record *begin(uint32_t function) {
  if (next == limit) {
    size_t first = atomic_fetch_add(&taken, CHUNK);
    if (first + CHUNK > capacity) abort();
    next = records + first;
    limit = next + CHUNK;
  }
  record *r = next++;
  r->function = function;
  r->start = cycles();
  return r;
}

#define FLOOR(type, name, parameters, arguments)                                      \
  static __typeof__(name) *next_##name;                                               \
  __attribute__((constructor)) static void find_##name(void) {                        \
    next_##name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                        \
  }                                                                                   \
  type name parameters {                                                              \
    record *r = begin(__LINE__);                                                      \
    type result = next_##name arguments;                                              \
    r->end = cycles();                                                                \
    r->status = (uintptr_t)result;                                                    \
    return result;                                                                    \
  }

FLOOR(cl_int, clGetDeviceInfo, (cl_device_id a, cl_device_info b, size_t c, void *d, size_t *e), (a, b, c, d, e))
FLOOR(cl_int, clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), (a, b, c, d))
FLOOR(cl_event, clCreateUserEvent, (cl_context a, cl_int *b), (a, b))
FLOOR(cl_int, clSetUserEventStatus, (cl_event a, cl_int b), (a, b))
FLOOR(cl_int, clReleaseEvent, (cl_event a), (a))
FLOOR(cl_kernel, clCreateKernel, (cl_program a, const char *b, cl_int *c), (a, b, c))
FLOOR(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d, cl_int *e), (a, b, c, d, e))

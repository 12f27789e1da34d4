// Replaces the allocation functions of the process with ones that can fail when libcltap.so calls them.
// Link the program with -rdynamic.
#pragma once

#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static long first_failure_index;
static long failure_limit;
static atomic_long allocation_count;
static atomic_long failure_count;

// The library's code. The range is empty until start_failing_allocations.
static atomic_uintptr_t code_start;
static atomic_uintptr_t code_end;

static int find_library_code(struct dl_phdr_info *image, size_t size, void *unused) {
  (void)size;
  (void)unused;
  for (int i = 0; strstr(image->dlpi_name, "libcltap.so") && i < image->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
      code_start = image->dlpi_addr + segment->p_vaddr;
      code_end = code_start + segment->p_memsz;
    }
  }
  return 0;
}

// Lets success_count of the library's allocations succeed, and then fails up to limit of them.
static void start_failing_allocations(long success_count, long limit) {
  first_failure_index = success_count;
  failure_limit = limit;
  dl_iterate_phdr(find_library_code, NULL);
}

static bool should_fail(void *return_address) {
  uintptr_t address = (uintptr_t)return_address;
  if (address >= code_end || address < code_start) {
    return false;
  }
  long index = atomic_fetch_add(&allocation_count, 1);
  if (index < first_failure_index || index - first_failure_index >= failure_limit) {
    return false;
  }
  atomic_fetch_add(&failure_count, 1);
  errno = ENOMEM;
  return true;
}

void *malloc(size_t size) {
  return should_fail(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  return should_fail(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
  return should_fail(__builtin_return_address(0)) ? NULL : __libc_realloc(memory, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
  return should_fail(__builtin_return_address(0)) ? NULL : __libc_memalign(alignment, size);
}

int posix_memalign(void **result, size_t alignment, size_t size) {
  void *memory = should_fail(__builtin_return_address(0)) ? NULL : __libc_memalign(alignment, size);
  if (!memory) {
    return ENOMEM;
  }
  *result = memory;
  return 0;
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  if (should_fail(__builtin_return_address(0))) {
    return MAP_FAILED;
  }
  return (void *)syscall(SYS_mmap, address, size, protection, flags, descriptor, offset);
}

#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "hooks.h"
#include "observation.h"
#include "os.h"
#include "samplers.h"

struct argument {
  struct memory *memory; // NULL for an argument that is not memory
  // Only a selected kernel has these.
  enum argument_kind kind;
  size_t size;
  void *value;
};

struct kernel {
  struct table_entry entry;
  cl_uint argument_count;
  struct argument *arguments;
  bool is_selected;
  bool has_exec_info;
};

static void *kernels; // LOCK_STATE protects it, and each kernel

static void free_kernel(struct kernel *kernel) {
  for (cl_uint i = 0; i < kernel->argument_count; i++) {
    release_memory(kernel->arguments[i].memory);
    free(kernel->arguments[i].value);
  }
  free(kernel->arguments);
  free(kernel);
}

// Tells the reader that the process's launches are instrumented.
static void announce_instrumentation(void) {
  static bool is_announced;
  if (features.is_checking && !EXCHANGE(is_announced, true)) {
    struct observation observation = begin_observation(OBSERVATION_START, recorder.get_call_id());
    commit_observation(&observation);
  }
}

static void register_kernel(const struct driver *driver, cl_kernel handle) {
  announce_instrumentation();
  struct kernel *kernel = handle ? calloc(1, sizeof *kernel) : NULL;
  if (!kernel) {
    return;
  }
  cl_uint count = 0;
  NEXT(driver, clGetKernelInfo)(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
  kernel->entry = (struct table_entry){.handle = handle, .program_reference_count = 1};
  kernel->arguments = count > 0 ? calloc(count, sizeof *kernel->arguments) : NULL;
  kernel->argument_count = kernel->arguments ? count : 0;
  kernel->is_selected = match_kernel_name(driver, handle);
  os_lock(LOCK_STATE);
  bool is_added = add_entry(&kernels, &kernel->entry);
  os_unlock(LOCK_STATE);
  if (!is_added) {
    free_kernel(kernel);
  }
}

static void store_value(struct argument *argument, enum argument_kind kind, size_t size, const void *value) {
  if (!value || size != argument->size) {
    free(argument->value);
    argument->value = NULL;
  }
  if (value && !argument->value) {
    argument->value = malloc(size);
  }
  if (value && argument->value) {
    memcpy(argument->value, value, size);
  }
  bool is_stored = !value || argument->value;
  argument->kind = is_stored ? kind : ARGUMENT_UNSET;
  argument->size = is_stored ? size : 0;
}

// Takes over the caller's reference to `memory`, which may be NULL.
static void bind_argument(cl_kernel handle, cl_uint index, struct memory *memory, enum argument_kind kind, size_t size,
                          const void *value) {
  os_lock(LOCK_STATE);
  struct kernel *kernel = find_entry(&kernels, handle);
  struct memory *unbound = memory;
  if (kernel && index < kernel->argument_count) {
    unbound = kernel->arguments[index].memory;
    kernel->arguments[index].memory = memory;
    if (kernel->is_selected) {
      store_value(&kernel->arguments[index], kind, size, value);
    }
  }
  os_unlock(LOCK_STATE);
  if (unbound) {
    release_memory(unbound);
  }
}

static bool is_listed(const struct memory_argument *arguments, size_t count, const struct memory *memory) {
  for (size_t i = 0; i < count; i++) {
    if (arguments[i].memory == memory) {
      return true;
    }
  }
  return false;
}

size_t list_memory_arguments(cl_kernel handle, struct memory_argument arguments[MAX_MEMORY_ARGUMENT_COUNT]) {
  size_t count = 0;
  os_lock(LOCK_STATE);
  const struct kernel *kernel = find_entry(&kernels, handle);
  for (cl_uint i = 0; kernel && i < kernel->argument_count && count < MAX_MEMORY_ARGUMENT_COUNT; i++) {
    struct memory *memory = kernel->arguments[i].memory;
    if (memory && !memory->is_released && !is_listed(arguments, count, memory)) {
      memory->record_reference_count++;
      arguments[count++] = (struct memory_argument){i, memory};
    }
  }
  os_unlock(LOCK_STATE);
  return count;
}

bool is_selected_kernel(cl_kernel handle) {
  os_lock(LOCK_STATE);
  const struct kernel *kernel = find_entry(&kernels, handle);
  bool is_selected = kernel && kernel->is_selected;
  os_unlock(LOCK_STATE);
  return is_selected;
}

bool uses_indirect_memory(cl_kernel handle) {
  os_lock(LOCK_STATE);
  const struct kernel *kernel = find_entry(&kernels, handle);
  bool has_exec_info = kernel && kernel->has_exec_info;
  os_unlock(LOCK_STATE);
  return has_exec_info;
}

// The caller holds LOCK_STATE.
static struct encoded_argument describe_argument(const struct argument *argument) {
  struct encoded_argument encoded = {.kind = argument->kind, .size = argument->size};
  const struct memory *memory = argument->memory;
  if (memory && memory->is_released) {
    encoded.kind = ARGUMENT_RELEASED;
  } else if (memory && memory->kind == MEMORY_SVM) {
    encoded.allocation_address = (uintptr_t)memory->entry.handle;
    encoded.allocation_size = memory->size;
  } else if (memory) {
    encoded.kind = ARGUMENT_MEMORY_OBJECT;
  } else if (argument->kind == ARGUMENT_VALUE && argument->size == sizeof(cl_sampler) &&
             is_live_sampler(*(void **)argument->value)) {
    encoded.kind = ARGUMENT_SAMPLER;
  }
  return encoded;
}

size_t encode_arguments(cl_kernel handle, uint8_t *destination, size_t capacity) {
  size_t size = 0;
  os_lock(LOCK_STATE);
  const struct kernel *kernel = find_entry(&kernels, handle);
  for (cl_uint i = 0; kernel && i < kernel->argument_count; i++) {
    const struct argument *argument = &kernel->arguments[i];
    struct encoded_argument encoded = describe_argument(argument);
    size_t value_size = argument->value ? argument->size : 0;
    if (sizeof encoded + value_size > capacity - size) {
      break;
    }
    memcpy(destination + size, &encoded, sizeof encoded);
    if (argument->value) {
      memcpy(destination + size + sizeof encoded, argument->value, value_size);
    }
    size += sizeof encoded + value_size;
  }
  os_unlock(LOCK_STATE);
  return size;
}

cl_kernel hook_clCreateKernel(const struct driver *driver, cl_program program, const char *name, cl_int *status) {
  cl_kernel kernel = NEXT(driver, clCreateKernel)(program, name, status);
  register_kernel(driver, kernel);
  return kernel;
}

cl_int hook_clCreateKernelsInProgram(const struct driver *driver, cl_program program, cl_uint capacity,
                                     cl_kernel *handles, cl_uint *count) {
  cl_uint own_count = 0;
  count = count ? count : &own_count;
  cl_int status = NEXT(driver, clCreateKernelsInProgram)(program, capacity, handles, count);
  for (cl_uint i = 0; status == CL_SUCCESS && handles && i < MIN(*count, capacity); i++) {
    register_kernel(driver, handles[i]);
  }
  return status;
}

cl_kernel hook_clCloneKernel(const struct driver *driver, cl_kernel source_handle, cl_int *status) {
  cl_kernel handle = NEXT(driver, clCloneKernel)(source_handle, status);
  register_kernel(driver, handle);
  os_lock(LOCK_STATE);
  const struct kernel *source = find_entry(&kernels, source_handle);
  struct kernel *clone = find_entry(&kernels, handle);
  for (cl_uint i = 0; source && clone && i < MIN(source->argument_count, clone->argument_count); i++) {
    const struct argument *argument = &source->arguments[i];
    clone->arguments[i].memory = argument->memory;
    if (argument->memory) {
      argument->memory->record_reference_count++;
    }
    store_value(&clone->arguments[i], argument->kind, argument->size, argument->value);
    clone->has_exec_info = source->has_exec_info;
  }
  os_unlock(LOCK_STATE);
  return handle;
}

cl_int hook_clRetainKernel(const struct driver *driver, cl_kernel handle) {
  os_lock(LOCK_STATE);
  struct kernel *kernel = find_entry(&kernels, handle);
  if (kernel) {
    kernel->entry.program_reference_count++;
  }
  os_unlock(LOCK_STATE);
  return NEXT(driver, clRetainKernel)(handle);
}

cl_int hook_clReleaseKernel(const struct driver *driver, cl_kernel handle) {
  os_lock(LOCK_STATE);
  struct kernel *kernel = find_entry(&kernels, handle);
  bool is_last_reference = kernel && --kernel->entry.program_reference_count == 0;
  if (is_last_reference) {
    remove_entry(&kernels, &kernel->entry);
  }
  os_unlock(LOCK_STATE);
  if (is_last_reference) {
    free_kernel(kernel);
  }
  return NEXT(driver, clReleaseKernel)(handle);
}

cl_int hook_clSetKernelArg(const struct driver *driver, cl_kernel kernel, cl_uint index, size_t size,
                           const void *value) {
  cl_int status = NEXT(driver, clSetKernelArg)(kernel, index, size, value);
  if (status == CL_SUCCESS) {
    cl_mem handle = NULL;
    if (value && size == sizeof handle) {
      memcpy(&handle, value, sizeof handle);
    }
    bind_argument(kernel, index, handle ? find_memory_object(handle) : NULL,
                  value ? ARGUMENT_VALUE : ARGUMENT_WITHOUT_VALUE, size, value);
  }
  return status;
}

cl_int hook_clSetKernelArgSVMPointer(const struct driver *driver, cl_kernel kernel, cl_uint index,
                                     const void *pointer) {
  cl_int status = NEXT(driver, clSetKernelArgSVMPointer)(kernel, index, pointer);
  if (status == CL_SUCCESS) {
    bind_argument(kernel, index, find_svm_allocation(pointer), ARGUMENT_SVM_POINTER, sizeof pointer, &pointer);
  }
  return status;
}

cl_int hook_clSetKernelExecInfo(const struct driver *driver, cl_kernel handle, cl_kernel_exec_info name, size_t size,
                                const void *value) {
  os_lock(LOCK_STATE);
  struct kernel *kernel = find_entry(&kernels, handle);
  if (kernel) {
    kernel->has_exec_info = true;
  }
  os_unlock(LOCK_STATE);
  return NEXT(driver, clSetKernelExecInfo)(handle, name, size, value);
}

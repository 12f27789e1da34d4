#include "kernel_descriptions.h"

#include <stdio.h>

#include "hash.h"
#include "metadata.h"
#include "notifications.h"
#include "queries.h"

enum {
  LABEL_MASK = (1 << LABEL_BITS) - 1,
  UNKNOWN_OPTIONS = LABEL_MASK,
  // A program's origin is the label of its code, the label of its options, and a count of its builds.
  OPTIONS_SHIFT = LABEL_BITS,
  BUILD_COUNT_SHIFT = 2 * LABEL_BITS,

  CACHE_INDEX_BITS = 12,
  MAX_DESCRIPTION_SIZE = 16 << 10,
  MAX_WORD_SIZE = 256, // of a parameter's name or type
  MAX_LINE_SIZE = 2 * MAX_WORD_SIZE + 128,
  MAX_DEVICE_COUNT = 64,
};

// An entry has a label's number below the high bits of its key.
static uint64_t cached_labels[1 << CACHE_INDEX_BITS];

void set_program_code(struct object *program, const char *form, struct code_digest digest) {
  if (get_kind(program) != KIND_PROGRAM || !digest.is_known) {
    return;
  }
  char text[64];
  snprintf(text, sizeof text, "%s %llu %llu", form, (unsigned long long)digest.size, (unsigned long long)digest.hash);
  STORE_RELAXED(program->origin, intern_description(text));
}

static uint32_t intern_options(struct call *call, const char *options) {
  if (!options) {
    return 0;
  }
  size_t length = measure_text(call, options);
  if (length == 0) {
    return 0;
  }
  uint32_t label = length <= MAX_LABEL_SIZE ? intern_description(options) : 0;
  return label ? label : UNKNOWN_OPTIONS;
}

uint64_t set_build_options(struct call *call, const char *options) {
  struct object *program = get_call_object(call, 0, KIND_PROGRAM);
  if (!program) {
    return 0;
  }
  uint64_t previous_origin = LOAD_RELAXED(program->origin);
  uint64_t build_count = (previous_origin >> BUILD_COUNT_SHIFT) + 1;
  uint64_t options_label = intern_options(call, options);
  STORE_RELAXED(program->origin,
                build_count << BUILD_COUNT_SHIFT | options_label << OPTIONS_SHIFT | (previous_origin & LABEL_MASK));
  return previous_origin;
}

void undo_rejected_build(const struct call *call, uint64_t previous_origin) {
  struct object *program = get_call_object(call, 0, KIND_PROGRAM);
  bool has_started = call->status == CL_SUCCESS || call->status == CL_BUILD_PROGRAM_FAILURE ||
                     call->status == CL_COMPILE_PROGRAM_FAILURE;
  if (program && !has_started) {
    STORE_RELAXED(program->origin, previous_origin);
  }
}

// clGetKernelArgInfo came with OpenCL 1.2, as CL_KERNEL_ATTRIBUTES did.
bool has_argument_info(const struct route *route, void *kernel) {
  size_t size = 0;
  return NEXT(route, clGetKernelInfo)(kernel, CL_KERNEL_ATTRIBUTES, 0, NULL, &size) == CL_SUCCESS &&
         has_driver_function(route, kernel, FUNCTION_clGetKernelArgInfo);
}

// The text of one kernel's label, while it is being written.
struct description {
  struct call call; // for queries and their memory
  const struct object *program;
  void *kernel;
  char *text; // has MAX_LINE_SIZE bytes, and the name, beyond MAX_DESCRIPTION_SIZE
  size_t length;
};

#define APPEND_LINE(description, ...)                                                                                  \
  ((description)->length += (size_t)snprintf((description)->text + (description)->length, MAX_LINE_SIZE, __VA_ARGS__))

static bool has_function(const struct description *description, unsigned function) {
  return has_driver_function(description->call.route, description->kernel, function);
}

static void append_program(struct description *description, uint64_t origin) {
  unsigned code_label = origin & LABEL_MASK;
  unsigned options_label = origin >> OPTIONS_SHIFT & LABEL_MASK;
  if (code_label != 0 && options_label != UNKNOWN_OPTIONS) {
    APPEND_LINE(description, "program %u %u\n", code_label, options_label);
  }
}

// Returns -1 if the query fails.
static long long query_resource(const struct description *description, cl_device_id device, cl_uint name) {
  uint64_t value = 0;
  cl_int status = NEXT(description->call.route, clGetKernelWorkGroupInfo)(description->kernel, device, name,
                                                                          sizeof value, &value, NULL);
  return status == CL_SUCCESS ? (long long)value : -1;
}

static bool is_built_for_device(const struct description *description, cl_device_id device) {
  cl_build_status build_status = CL_BUILD_NONE;
  cl_int status = NEXT(description->call.route, clGetProgramBuildInfo)(
      description->program->real, device, CL_PROGRAM_BUILD_STATUS, sizeof build_status, &build_status, NULL);
  return status == CL_SUCCESS && build_status == CL_BUILD_SUCCESS;
}

static void append_devices(struct description *description) {
  if (!has_function(description, FUNCTION_clGetProgramInfo) ||
      !has_function(description, FUNCTION_clGetProgramBuildInfo) ||
      !has_function(description, FUNCTION_clGetKernelWorkGroupInfo)) {
    return;
  }
  size_t size = 0;
  cl_device_id *devices =
      query_array(&description->call, FUNCTION_clGetProgramInfo, description->program->real, CL_PROGRAM_DEVICES, &size);
  size_t count = devices ? MIN(size / sizeof(cl_device_id), MAX_DEVICE_COUNT) : 0;
  for (size_t i = 0; i < count; i++) {
    if (!devices[i] || (count > 1 && !is_built_for_device(description, devices[i]))) {
      continue;
    }
    const struct object *device = find_object(devices[i], description->call.is_proxy);
    unsigned long long number = get_kind(device) == KIND_DEVICE ? get_handle_code(device) >> NUMBER_SHIFT : 0;
    APPEND_LINE(description, "device %llu %lld %lld %lld %lld\n", number,
                query_resource(description, devices[i], CL_KERNEL_LOCAL_MEM_SIZE),
                query_resource(description, devices[i], CL_KERNEL_PRIVATE_MEM_SIZE),
                query_resource(description, devices[i], CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
                query_resource(description, devices[i], CL_KERNEL_WORK_GROUP_SIZE));
  }
}

static bool query_parameter(const struct description *description, cl_uint index, cl_uint name, size_t size,
                            void *value) {
  return NEXT(description->call.route, clGetKernelArgInfo)(description->kernel, index, name, size, value, NULL) ==
         CL_SUCCESS;
}

// `word` holds MAX_WORD_SIZE NULs.
static bool query_word(const struct description *description, cl_uint index, cl_uint name, char *word) {
  return query_parameter(description, index, name, MAX_WORD_SIZE - 1, word) && !strpbrk(word, "\t\n");
}

static bool append_parameter(struct description *description, cl_uint index) {
  char name[MAX_WORD_SIZE] = "";
  char type_name[MAX_WORD_SIZE] = "";
  cl_uint address_space = 0;
  cl_uint access = 0;
  cl_bitfield qualifiers = 0;
  if (description->length > MAX_DESCRIPTION_SIZE || !query_word(description, index, CL_KERNEL_ARG_NAME, name) ||
      !query_word(description, index, CL_KERNEL_ARG_TYPE_NAME, type_name) ||
      !query_parameter(description, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof address_space, &address_space)) {
    return false;
  }
  query_parameter(description, index, CL_KERNEL_ARG_ACCESS_QUALIFIER, sizeof access, &access);
  query_parameter(description, index, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof qualifiers, &qualifiers);
  APPEND_LINE(description, "parameter %u %u %u\t%s\t%s\n", address_space, access, (unsigned)qualifiers, type_name,
              name);
  return true;
}

// Describes every parameter, or none.
static void append_parameters(struct description *description) {
  cl_uint count = 0;
  const struct route *route = description->call.route;
  if (NEXT(route, clGetKernelInfo)(description->kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL) != CL_SUCCESS) {
    return;
  }
  APPEND_LINE(description, "count %u\n", count);
  if (count == 0 || !has_argument_info(route, description->kernel)) {
    return;
  }
  size_t previous_length = description->length;
  for (cl_uint index = 0; index < count; index++) {
    if (!append_parameter(description, index)) {
      description->length = previous_length;
      return;
    }
  }
}

// Returns 0 if memory is exhausted, or descriptions have filled their share of the size limit.
static uint32_t describe_kernel(const struct call *call, void *kernel, const char *name, uint64_t origin) {
  struct call_storage storage;
  struct description description = {make_call(call->route, &storage), call->first_object, kernel, NULL, 0};
  size_t name_size = strlen(name) + 1;
  description.text = allocate_temporary(&description.call, MAX_DESCRIPTION_SIZE + 2 * MAX_LINE_SIZE + name_size);
  if (!description.text) {
    return 0;
  }
  APPEND_LINE(&description, "\xff");
  append_program(&description, origin);
  mute_notifications();
  append_devices(&description);
  append_parameters(&description);
  unmute_notifications();
  APPEND_LINE(&description, "name ");
  memcpy(description.text + description.length, name, name_size);
  uint32_t label = intern_description(description.text);
  free_heap_blocks(description.call.heap_blocks);
  return label;
}

static uint64_t make_cache_key(const struct object *program, uint64_t origin, const char *name) {
  const uint64_t build[] = {get_handle_code(program), origin};
  struct hash_state hash;
  init_hash(&hash);
  update_hash(&hash, (const uint8_t *)build, sizeof build);
  update_hash(&hash, (const uint8_t *)name, strlen(name));
  return finish_hash(&hash);
}

uint32_t find_kernel_label(const struct call *call, void *kernel, const char *name) {
  const struct object *original = get_call_object(call, 0, KIND_KERNEL);
  if (original && get_label(original) != 0) {
    return get_label(original);
  }
  const struct object *program = get_call_object(call, 0, KIND_PROGRAM);
  if (!program) {
    return intern_label(name);
  }
  uint64_t origin = LOAD_RELAXED(program->origin);
  uint64_t key = make_cache_key(program, origin, name);
  uint64_t *entry = &cached_labels[key % ARRAY_LENGTH(cached_labels)];
  uint64_t cached = LOAD_ACQUIRE(*entry);
  if ((cached & LABEL_MASK) != 0 && cached >> LABEL_BITS == key >> LABEL_BITS) {
    return cached & LABEL_MASK;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  uint32_t label = describe_kernel(call, kernel, name, origin);
  os_restore_thread_state(thread_state);
  if (label == 0) {
    label = intern_label(name);
  }
  STORE_RELEASE(*entry, key >> LABEL_BITS << LABEL_BITS | label);
  return label;
}

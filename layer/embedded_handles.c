#include "embedded_handles.h"

#include "handles.h"

// `location` need not be aligned.
static void translate_in_place(const struct call *call, void *location) {
  void *handle;
  memcpy(&handle, location, sizeof handle);
  handle = get_real_handle(call, handle);
  memcpy(location, &handle, sizeof handle);
}

// Returns NULL if the array cannot be read or copied.
static void *copy_array(struct call *call, const void *elements, size_t count, size_t element_size) {
  if (count == 0 || !is_array_readable(call, elements, count, element_size)) {
    return NULL;
  }
  return copy_for_driver(call, elements, count * element_size);
}

void *pass_native_arguments(struct call *call, void *arguments, size_t size, cl_uint count, const void ***locations) {
  const void **new_locations = copy_array(call, *locations, count, sizeof **locations);
  uint8_t *new_arguments = new_locations ? copy_array(call, arguments, size, 1) : NULL;
  if (!new_arguments) {
    return arguments;
  }
  for (cl_uint i = 0; i < count; i++) {
    size_t offset = (uintptr_t)new_locations[i] - (uintptr_t)arguments;
    if (offset < size && size - offset >= sizeof(void *)) {
      translate_in_place(call, new_arguments + offset);
      new_locations[i] = new_arguments + offset;
    }
  }
  *locations = new_locations;
  return new_arguments;
}

static void translate_argument(struct call *call, cl_mutable_dispatch_arg_khr *argument) {
  void *value = argument->arg_size == sizeof(void *) ? copy_array(call, argument->arg_value, 1, sizeof(void *)) : NULL;
  if (value) {
    translate_in_place(call, value);
    argument->arg_value = value;
  }
}

static const void *translate_config(struct call *call, const void *original) {
  cl_mutable_dispatch_config_khr *config = copy_array(call, original, 1, sizeof *config);
  if (!config) {
    return original;
  }
  config->command = get_real_handle(call, config->command);
  cl_mutable_dispatch_arg_khr *arguments = copy_array(call, config->arg_list, config->num_args, sizeof *arguments);
  if (arguments) {
    for (cl_uint i = 0; i < config->num_args; i++) {
      translate_argument(call, &arguments[i]);
    }
    config->arg_list = arguments;
  }
  return config;
}

const void **pass_command_updates(struct call *call, cl_uint count, const cl_uint *types, const void **configs) {
  if (!is_array_readable(call, types, count, sizeof *types)) {
    return configs;
  }
  const void **new_configs = copy_array(call, configs, count, sizeof *configs);
  if (!new_configs) {
    return configs;
  }
  for (cl_uint i = 0; i < count; i++) {
    if (types[i] == CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR) {
      new_configs[i] = translate_config(call, new_configs[i]);
    }
  }
  return new_configs;
}

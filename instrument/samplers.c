#include "samplers.h"

#include <stdlib.h>

#include "hooks.h"
#include "os.h"

static void *samplers; // LOCK_STATE protects it

bool is_live_sampler(const void *handle) {
  return find_entry(&samplers, handle) != NULL;
}

static cl_sampler register_sampler(cl_sampler sampler) {
  struct table_entry *entry = sampler ? malloc(sizeof *entry) : NULL;
  if (entry) {
    *entry = (struct table_entry){.handle = sampler, .program_reference_count = 1};
    os_lock(LOCK_STATE);
    if (!add_entry(&samplers, entry)) {
      free(entry);
    }
    os_unlock(LOCK_STATE);
  }
  return sampler;
}

static void count_reference(cl_sampler sampler, int change) {
  os_lock(LOCK_STATE);
  struct table_entry *entry = find_entry(&samplers, sampler);
  if (entry) {
    entry->program_reference_count += (uint32_t)change;
  }
  if (entry && entry->program_reference_count == 0) {
    remove_entry(&samplers, entry);
    free(entry);
  }
  os_unlock(LOCK_STATE);
}

cl_sampler hook_clCreateSampler(const struct driver *driver, cl_context context, cl_bool is_normalized,
                                cl_addressing_mode addressing_mode, cl_filter_mode filter_mode, cl_int *status) {
  return register_sampler(NEXT(driver, clCreateSampler)(context, is_normalized, addressing_mode, filter_mode, status));
}

cl_sampler hook_clCreateSamplerWithProperties(const struct driver *driver, cl_context context,
                                              const cl_sampler_properties *properties, cl_int *status) {
  return register_sampler(NEXT(driver, clCreateSamplerWithProperties)(context, properties, status));
}

cl_int hook_clRetainSampler(const struct driver *driver, cl_sampler sampler) {
  count_reference(sampler, 1);
  return NEXT(driver, clRetainSampler)(sampler);
}

cl_int hook_clReleaseSampler(const struct driver *driver, cl_sampler sampler) {
  count_reference(sampler, -1);
  return NEXT(driver, clReleaseSampler)(sampler);
}

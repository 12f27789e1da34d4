#include "suffixes.h"

#include <string.h>

#include "../include/cltap_abi.h"

static struct vendor {
  const char *suffix;
  clGetExtensionFunctionAddress_fn get_address;
} vendors[MAX_PLATFORM_COUNT];
static size_t vendor_count;

bool has_suffix(const char *name, const char *suffix) {
  size_t name_length = strlen(name);
  size_t suffix_length = strlen(suffix);
  return name_length >= suffix_length && strcmp(name + name_length - suffix_length, suffix) == 0;
}

void add_suffix(const char *suffix, uintptr_t get_address) {
  if (vendor_count < MAX_PLATFORM_COUNT) {
    vendors[vendor_count] = (struct vendor){suffix, (clGetExtensionFunctionAddress_fn)get_address};
    STORE_RELEASE(vendor_count, vendor_count + 1);
  }
}

void *find_function_by_suffix(const char *name) {
  for (size_t i = 0; i < LOAD_ACQUIRE(vendor_count); i++) {
    if (has_suffix(name, vendors[i].suffix)) {
      return vendors[i].get_address(name);
    }
  }
  return NULL;
}

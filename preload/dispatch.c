#include "dispatch.h"

#include "registry.h"
#include "text.h"
#include "tracer.h"

// A loader that is linked into the program has no image of its own. Its first call asks for a function of cl_khr_icd.
static bool is_icd_lookup(const struct vendor_function *function, const char *first_argument) {
  return is_same_text(function->name, "clGetExtensionFunctionAddress") && first_argument &&
         skip_prefix(first_argument, "clIcd");
}

// libcltap.so is an ICD, and is the caller of a function that a program's callback jumps to. So once a vendor is
// attached, libcltap.so judges the calls from ICDs.
static bool is_call_for_loader(const struct vendor *vendor, const struct vendor_function *function,
                               const void *first_argument, const struct known_image *caller) {
  if (caller && caller->role == ROLE_LOADER) {
    return true;
  }
  if (LIKELY(LOAD_ACQUIRE(vendor->library.is_attached))) {
    return false;
  }
  bool is_caller_icd = caller && (!caller->vendor || LOAD_RELAXED(caller->vendor->is_used_by_loader));
  return is_caller_icd || is_icd_lookup(function, first_argument);
}

void *select_call_target(const void *first_argument, uint32_t trampoline_index, uintptr_t caller) {
  struct vendor *vendor = &vendors[trampoline_index / MAX_VENDOR_FUNCTION_COUNT];
  const struct vendor_function *function = &vendor->library.functions[trampoline_index % MAX_VENDOR_FUNCTION_COUNT];
  bool is_caller_executable = is_in_range(executable_range, caller);
  const struct known_image *caller_image = is_caller_executable ? NULL : find_known_image(caller);
  if (caller_image && caller_image->vendor == vendor) {
    return function->address;
  }
  if (is_call_for_loader(vendor, function, first_argument, caller_image)) {
    STORE_RELAXED(vendor->is_used_by_loader, true);
    return function->address;
  }
  const struct vendor_library *caller_library =
      caller_image && caller_image->vendor ? &caller_image->vendor->library : NULL;
  return select_traced_target(&vendor->library, function, (struct caller){is_caller_executable, caller_library});
}

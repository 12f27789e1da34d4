// The library's entry point, and a copy of each hook for each table, which passes that table's driver.
#include <string.h>

#include "agent.h"
#include "hooks.h"
#include "os.h"
#include "replacement.h"

#define FOR_EACH_TABLE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
enum { MAX_TABLE_COUNT = 8 };

static struct driver drivers[MAX_TABLE_COUNT];
static unsigned table_count;

// The recorder gives these calls no stack unless they fail, but findings name their call sites.
static const bool needs_stack[SLOT_COUNT] = {
    [FUNCTION_clSetKernelArg] = true,     [FUNCTION_clSetKernelArgSVMPointer] = true,
    [FUNCTION_clRetainMemObject] = true,  [FUNCTION_clRetainKernel] = true,
    [FUNCTION_clRetainEvent] = true,      [FUNCTION_clReleaseMemObject] = true,
    [FUNCTION_clReleaseKernel] = true,    [FUNCTION_clReleaseEvent] = true,
    [FUNCTION_clReleaseContext] = true,   [FUNCTION_clReleaseCommandQueue] = true,
    [FUNCTION_clReleaseProgram] = true,   [FUNCTION_clReleaseSampler] = true,
    [FUNCTION_clGetEventInfo] = true,     [FUNCTION_clGetEventProfilingInfo] = true,
    [FUNCTION_clGetMemObjectInfo] = true, [FUNCTION_clSetEventCallback] = true,
};

// PARAMETERS_n names n types pn down to p1, and ARGUMENTS_n lists those names.
#define PARAMETERS_1(type) type p1
#define ARGUMENTS_1 p1
#define PARAMETERS_2(type, ...) type p2, PARAMETERS_1(__VA_ARGS__)
#define ARGUMENTS_2 p2, ARGUMENTS_1
#define PARAMETERS_3(type, ...) type p3, PARAMETERS_2(__VA_ARGS__)
#define ARGUMENTS_3 p3, ARGUMENTS_2
#define PARAMETERS_4(type, ...) type p4, PARAMETERS_3(__VA_ARGS__)
#define ARGUMENTS_4 p4, ARGUMENTS_3
#define PARAMETERS_5(type, ...) type p5, PARAMETERS_4(__VA_ARGS__)
#define ARGUMENTS_5 p5, ARGUMENTS_4
#define PARAMETERS_6(type, ...) type p6, PARAMETERS_5(__VA_ARGS__)
#define ARGUMENTS_6 p6, ARGUMENTS_5
#define PARAMETERS_7(type, ...) type p7, PARAMETERS_6(__VA_ARGS__)
#define ARGUMENTS_7 p7, ARGUMENTS_6
#define PARAMETERS_8(type, ...) type p8, PARAMETERS_7(__VA_ARGS__)
#define ARGUMENTS_8 p8, ARGUMENTS_7
#define PARAMETERS_9(type, ...) type p9, PARAMETERS_8(__VA_ARGS__)
#define ARGUMENTS_9 p9, ARGUMENTS_8
#define PARAMETERS_10(type, ...) type p10, PARAMETERS_9(__VA_ARGS__)
#define ARGUMENTS_10 p10, ARGUMENTS_9
#define PARAMETERS_11(type, ...) type p11, PARAMETERS_10(__VA_ARGS__)
#define ARGUMENTS_11 p11, ARGUMENTS_10
#define PARAMETERS_12(type, ...) type p12, PARAMETERS_11(__VA_ARGS__)
#define ARGUMENTS_12 p12, ARGUMENTS_11
#define PARAMETERS_13(type, ...) type p13, PARAMETERS_12(__VA_ARGS__)
#define ARGUMENTS_13 p13, ARGUMENTS_12
#define PARAMETERS_14(type, ...) type p14, PARAMETERS_13(__VA_ARGS__)
#define ARGUMENTS_14 p14, ARGUMENTS_13
#define APPLY(macro, ...) macro(__VA_ARGS__)

#define DEFINE_ENTRY(table, result, name, count, ...)                                                                  \
  static result enter_##table##_##name(APPLY(PARAMETERS_##count, __VA_ARGS__)) {                                       \
    if (needs_stack[FUNCTION_##name] && features.is_checking) {                                                        \
      recorder.record_stack();                                                                                         \
    }                                                                                                                  \
    return hook_##name(&drivers[table], ARGUMENTS_##count);                                                            \
  }
#define DEFINE_ENTRIES(table) FOR_EACH_HOOK(DEFINE_ENTRY, table)
FOR_EACH_TABLE(DEFINE_ENTRIES)

// The conditional makes the compiler compare the entry's type with the API's.
#define LIST_ENTRY(table, result, name, ...) [FUNCTION_##name] = true ? enter_##table##_##name : (name##_fn)NULL,
#define LIST_ENTRIES(table) {FOR_EACH_HOOK(LIST_ENTRY, table)},
static void *const entries[MAX_TABLE_COUNT][SLOT_COUNT] = {FOR_EACH_TABLE(LIST_ENTRIES)};

#define DEFINE_REPLACEMENT_ENTRY(table, result, name, count, ...)                                                      \
  static result enter_replacement_##table##_##name(APPLY(PARAMETERS_##count, __VA_ARGS__)) {                           \
    return replace_##name(&drivers[table], ARGUMENTS_##count);                                                         \
  }
#define DEFINE_REPLACEMENT_ENTRIES(table) FOR_EACH_REPLACEMENT_HOOK(DEFINE_REPLACEMENT_ENTRY, table)
FOR_EACH_TABLE(DEFINE_REPLACEMENT_ENTRIES)
#define LIST_REPLACEMENT_ENTRIES(table) {FOR_EACH_REPLACEMENT_HOOK(LIST_ENTRY, replacement_##table)},
static void *const replacement_entries[MAX_TABLE_COUNT][SLOT_COUNT] = {FOR_EACH_TABLE(LIST_REPLACEMENT_ENTRIES)};

static void *const (*selected_entries)[SLOT_COUNT] = entries;

static void start_instrumentation(const struct recorder_services *services, const char *feature_names) {
  os_init_locks();
  recorder = *services;
  features.is_checking = strstr(feature_names, "sources") != NULL;
  features.has_guards = strstr(feature_names, "guards") != NULL;
  features.compares_contents = strstr(feature_names, "contents") != NULL;
  features.watches_host_memory = strstr(feature_names, "host-memory") != NULL;
  if (strcmp(feature_names, "replace") == 0) {
    selected_entries = replacement_entries;
    load_replacement_rules();
  }
  if (strstr(feature_names, "capture")) {
    start_agent();
  }
}

// See instrument_table_fn. The caller serializes the calls.
__attribute__((visibility("default"))) bool cltap_instrument_table(const struct recorder_services *services,
                                                                   const char *feature_names, void **table,
                                                                   size_t slot_count) {
  if (table_count == MAX_TABLE_COUNT) {
    return false;
  }
  if (table_count == 0) {
    start_instrumentation(services, feature_names);
  }
  for (size_t slot = 0; slot < MIN(slot_count, SLOT_COUNT); slot++) {
    drivers[table_count].next[slot] = table[slot];
    if (table[slot] && selected_entries[table_count][slot]) {
      table[slot] = selected_entries[table_count][slot];
    }
  }
  table_count++;
  return true;
}

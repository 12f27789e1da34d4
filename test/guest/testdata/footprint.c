// Programs that measure the threads, address space and resident memory that are left to them.
#include "../../../internal/testenv/testdata/scenario.h"

#include <sys/mman.h>

enum { BLOCK_MIB = 16 };

static void run_kernel(void) {
  cl_context context = create_context();
  cl_command_queue queue = create_queue(context, 0);
  cl_mem buffer = create_buffer(context, sizeof(int));
  int value = 41;
  REQUIRE_SUCCESS(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  launch_kernel(queue, create_kernel(build_program(context), buffer), NULL);
  REQUIRE_SUCCESS(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
  printf("value %d\n", value);
}

static void count_threads(void) {
  run_kernel();
  printf("threads %ld\n", read_process_status("Threads:"));
}

// Arguments: the number of calls before and after it takes all the address space that it can.
static void exhaust_address_space(void) {
  run_kernel();
  query_platform(take_argument());
  long mapped_mib = 0;
  while (mmap(NULL, BLOCK_MIB << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    mapped_mib += BLOCK_MIB;
  }
  printf("mapped_mib %ld\n", mapped_mib);
  query_platform(take_argument());
}

static void lock_all_memory(void) {
  REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

static void call_and_print_resident_memory(void) {
  query_platform(take_argument());
  printf("resident_mib %ld\n", read_process_status("VmHWM:") >> 10);
}

// Argument: the number of calls.
static void lock_before_first_call(void) {
  lock_all_memory();
  run_kernel();
  call_and_print_resident_memory();
}

// Argument: the number of calls.
static void lock_after_first_call(void) {
  run_kernel();
  lock_all_memory();
  call_and_print_resident_memory();
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"run-kernel", run_kernel},
      {"count-threads", count_threads},
      {"exhaust-address-space", exhaust_address_space},
      {"lock-before-first-call", lock_before_first_call},
      {"lock-after-first-call", lock_after_first_call},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

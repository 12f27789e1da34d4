// Programs whose RLIMIT_FSIZE keeps the trace from growing, for a while or for good.
#include "../../../internal/testenv/testdata/scenario.h"

#include <fcntl.h>
#include <sys/resource.h>

// The first count is more than the part of a trace that is already allocated can hold.
enum { CALLS_DURING_ERROR = 1000000, CALLS_AFTER_ERROR = 10000 };

static struct rlimit original_limit;

// Takes the limit from the next argument. 0 leaves it as it is.
static void lower_file_size_limit(void) {
  REQUIRE(getrlimit(RLIMIT_FSIZE, &original_limit) == 0);
  struct rlimit limit = {take_argument(), original_limit.rlim_max};
  if (limit.rlim_cur != 0) {
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  }
}

static void restore_file_size_limit(void) {
  REQUIRE(setrlimit(RLIMIT_FSIZE, &original_limit) == 0);
  query_platform(CALLS_AFTER_ERROR);
}

static cl_command_queue queue;
static cl_kernel kernel;

static void create_objects(void) {
  cl_context context = create_context();
  queue = create_queue(context, 0);
  kernel = create_kernel(build_program(context), create_buffer(context, sizeof(int)));
}

static void use_objects(void) {
  launch_kernel(queue, kernel, NULL);
  REQUIRE_SUCCESS(clFinish(queue));
  puts("done");
}

// Each of the next three takes the limit as its argument.

static void fail_at_first_call(void) {
  lower_file_size_limit();
  query_platform(1);
  restore_file_size_limit();
  create_objects();
  use_objects();
}

static void fail_until_objects_exist(void) {
  lower_file_size_limit();
  create_objects();
  restore_file_size_limit();
  use_objects();
}

static void fail_in_existing_trace(void) {
  query_platform(1);
  lower_file_size_limit();
  query_platform(CALLS_DURING_ERROR);
  create_objects();
  restore_file_size_limit();
  use_objects();
}

static int open_data_file(void) {
  return open("data.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644);
}

// Provokes a warning between two writes to descriptor 2.
static void write_around_error(void) {
  REQUIRE(write(STDERR_FILENO, "first,", 6) == 6);
  lower_file_size_limit();
  query_platform(CALLS_DURING_ERROR);
  REQUIRE(write(STDERR_FILENO, "second", 6) == 6);
}

// A daemon closes its standard streams, and the next file that it opens takes their number. Argument: the limit.
static void reuse_descriptor_2(void) {
  query_platform(1);
  REQUIRE(close(STDERR_FILENO) == 0);
  REQUIRE(open_data_file() == STDERR_FILENO);
  write_around_error();
}

// Argument: the limit.
static void replace_descriptor_2(void) {
  query_platform(1);
  REQUIRE(dup2(open_data_file(), STDERR_FILENO) == STDERR_FILENO);
  write_around_error();
}

// Descriptor 2 is not open when the library starts. Argument: the limit.
static void open_descriptor_2_late(void) {
  REQUIRE(close(STDERR_FILENO) == 0);
  query_platform(1);
  REQUIRE(open_data_file() == STDERR_FILENO);
  write_around_error();
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"at-first-call", fail_at_first_call},
      {"until-objects-exist", fail_until_objects_exist},
      {"in-existing-trace", fail_in_existing_trace},
      {"reuse-descriptor-2", reuse_descriptor_2},
      {"replace-descriptor-2", replace_descriptor_2},
      {"open-descriptor-2-late", open_descriptor_2_late},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

// Arguments that must reach their receiver unchanged, and unread.
#include "../../../internal/testenv/testdata/scenario.h"

#include <CL/cl_ext.h>
#include <sys/mman.h>

static int program_data;

static const char *describe_pointer(const void *pointer) {
  if (!pointer) {
    return "NULL";
  }
  return pointer == &program_data ? "program_data" : "other";
}

// Oclgrind passes user_data as private_info, and NULL as user_data.
static void print_notice(const char *text, const void *private_info, size_t size, void *user_data) {
  printf("notice: text=%s private_info=%s size=%zu user_data=%s\n", text ? "given" : "NULL",
         describe_pointer(private_info), size, describe_pointer(user_data));
}

static void print_kernel_output(const char *text, size_t size, size_t complete, void *user_data) {
  printf("printed: \"%.*s\" complete=%zu user_data=%s\n", (int)size, text, complete, describe_pointer(user_data));
}

// Calls use with a context from each creation function, with and without user_data.
static void use_each_context(const cl_context_properties *properties, void (*use)(cl_context)) {
  cl_device_id device = get_device();
  void *user_data[] = {&program_data, NULL};
  for (int i = 0; i < 2; i++) {
    cl_context from_devices = clCreateContext(properties, 1, &device, print_notice, user_data[i], NULL);
    cl_context from_type = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL, print_notice, user_data[i], NULL);
    REQUIRE(from_devices && from_type);
    use(from_devices);
    use(from_type);
  }
}

static void create_empty_buffer(cl_context context) {
  cl_int status;
  clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, &status);
  printf("clCreateBuffer %d\n", status);
}

static void provoke_notices(void) {
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)get_platform(), 0};
  use_each_context(properties, create_empty_buffer);
}

static void run_kernel(cl_context context) {
  cl_command_queue queue = create_queue(context, 0);
  launch_kernel(queue, create_kernel(build_program(context), create_buffer(context, sizeof(int))), NULL);
  REQUIRE_SUCCESS(clFinish(queue));
}

// cl_arm_printf gives its callback the user_data of the context.
static void print_from_kernel(void) {
  cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, (cl_context_properties)get_platform(),
      CL_PRINTF_CALLBACK_ARM, (cl_context_properties)print_kernel_output,
      0,
  };
  use_each_context(properties, run_kernel);
}

static void *get_unreadable_page(void) {
  void *page = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  return page;
}

// A program that maps an empty cache file gets MAP_FAILED, and a length of 0.
static void pass_empty_binary(void) {
  cl_device_id device = get_device();
  cl_context context = create_context();
  const unsigned char *binaries[] = {MAP_FAILED, get_unreadable_page()};
  for (int i = 0; i < 2; i++) {
    size_t length = 0;
    cl_int status;
    clCreateProgramWithBinary(context, 1, &device, &length, &binaries[i], NULL, &status);
    printf("clCreateProgramWithBinary %d\n", status);
  }
}

// The driver refuses each call for another argument, before it reads the pointer.
static void pass_unreadable_pointers(void) {
  cl_context context = create_context();
  cl_command_queue queue = create_queue(context, 0);
  cl_mem buffer = create_buffer(context, 64);
  cl_kernel kernel = create_kernel(build_program(context), buffer);
  char *page = get_unreadable_page();
  void *pointers[] = {(void *)1000000, page, page + 24, MAP_FAILED};
  for (size_t i = 0; i < sizeof pointers / sizeof *pointers; i++) {
    void *pointer = pointers[i];
    printf("clSetKernelArg %d\n", clSetKernelArg(kernel, 7, sizeof(int), pointer));
    printf("clSetKernelArg %d\n", clSetKernelArg(kernel, 7, sizeof(cl_mem), pointer));
    printf("clEnqueueFillBuffer %d\n", clEnqueueFillBuffer(queue, NULL, pointer, 4, 0, 64, 0, NULL, NULL));
    printf("clEnqueueReadBuffer %d\n", clEnqueueReadBuffer(queue, NULL, CL_TRUE, 0, 4, page, 1, pointer, pointer));
  }
}

int main(int argc, char **argv) {
  static const struct scenario scenarios[] = {
      {"notices", provoke_notices},
      {"kernel-printf", print_from_kernel},
      {"empty-binary", pass_empty_binary},
      {"unreadable-pointers", pass_unreadable_pointers},
      {0},
  };
  (void)argc;
  return run_scenario(argv, scenarios);
}

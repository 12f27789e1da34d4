// Calls through the C++ bindings and the standard library, which the compiler inlines into the program's functions.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <functional>

extern "C" void print_stack(void);

extern "C" __attribute__((noinline)) cl_int clFinish(cl_command_queue) {
  print_stack();
  return CL_SUCCESS;
}

namespace imaging {
template <typename Pixel> struct Filter {
  cl::CommandQueue queue;
  int failure_count = 0;

  __attribute__((noinline)) void Apply() {
    failure_count += queue.finish() != CL_SUCCESS; // Apply
  }
};
} // namespace imaging

int main() {
  imaging::Filter<float> filter;
  std::function<int()> run_filter = [&] {
    filter.Apply(); // lambda
    return filter.failure_count;
  };
  return run_filter() != 0; // main
}

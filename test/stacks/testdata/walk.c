// walk SEED COUNT PLUGIN... takes COUNT random paths through frames of many kinds. At the end of each it prints what
// backtrace() finds, and makes an OpenCL call whose size argument is the path's number.
//
// A line is the number, and then MODULE:ADDRESS for each frame but the innermost.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone)) static
// Stops the compiler from turning the call before it into a jump.
#define KEEP_FRAME(memory) __asm__ volatile("" : : "r"(memory) : "memory")

enum { MAX_FRAME_COUNT = 256, MAX_STEP_COUNT = 8, STACK_SIZE = 512 << 10, ROUTE_COUNT = 200, FORK_INTERVAL = 400 };

static cl_context context;
static char **plugin_paths;
static int plugin_count;
static size_t path_number;
static unsigned random_state;
static volatile int remaining_step_count;
static volatile sig_atomic_t is_in_signal_handler;

static void check(int is_true, int line) {
  if (!is_true) {
    fprintf(stderr, "walk.c:%d failed\n", line);
    exit(1);
  }
}
#define CHECK(condition) check(!!(condition), __LINE__)

static void print_frame(void *address) {
  Dl_info info;
  struct link_map *module = NULL;
  CHECK(dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP));
  const char *path = module->l_name[0] ? module->l_name : "walk";
  printf(" %s:%lx", basename(path), (uintptr_t)address - module->l_addr);
}

FRAME void call_opencl(void) {
  void *frames[MAX_FRAME_COUNT];
  int frame_count = backtrace(frames, MAX_FRAME_COUNT);
  printf("%zu", path_number);
  for (int i = 1; i < frame_count; i++) {
    print_frame(frames[i]);
  }
  printf("\n");
  errno = EDOM;
  if (path_number % 3 == 0) { // a function that has a stack only when it fails
    CHECK(clGetContextInfo(context, 0, path_number, NULL, NULL) == CL_INVALID_VALUE);
    CHECK(errno == EDOM);
  } else {
    CHECK(clReleaseMemObject(clCreateBuffer(context, 0, path_number, NULL, NULL)) == CL_SUCCESS);
  }
}

static void take_step(void);

FRAME void step_left(void) {
  char memory[40];
  take_step();
  KEEP_FRAME(memory);
}

// Has the frame size of step_left, so that only a return address tells the two apart.
FRAME void step_right(void) {
  char memory[40];
  KEEP_FRAME(memory);
  take_step();
  KEEP_FRAME(memory);
}

// Leaves the return addresses of deeper stacks in the memory that it allocates.
FRAME void step_with_alloca(void) {
  void *memory = alloca((size_t)(rand_r(&random_state) % 8) * 16 + 1);
  take_step();
  KEEP_FRAME(memory);
}

FRAME void step_with_realigned_stack(void) {
  _Alignas(128) char aligned[128];
  char variable[rand_r(&random_state) % 64 + 1];
  KEEP_FRAME(aligned);
  take_step();
  KEEP_FRAME(variable);
}

FRAME void recurse(int depth) { // NOLINT(misc-no-recursion)
  if (depth > 0) {
    recurse(depth - 1);
  } else {
    take_step();
  }
  KEEP_FRAME(&depth);
}

static int compare_and_step(const void *left, const void *right) {
  take_step();
  return left < right;
}

FRAME void step_through_libc(void) {
  int elements[2] = {0};
  qsort(elements, 2, sizeof *elements, compare_and_step);
}

static void *map_stack(void) {
  void *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(stack != MAP_FAILED);
  return stack;
}

FRAME void step_on_swapped_stack(void) {
  ucontext_t caller;
  ucontext_t coroutine;
  CHECK(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = map_stack(), .ss_size = STACK_SIZE};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, step_left, 0);
  CHECK(swapcontext(&caller, &coroutine) == 0);
  munmap(coroutine.uc_stack.ss_sp, STACK_SIZE);
}

static void handle_signal(int number) {
  take_step();
  KEEP_FRAME(&number);
}

FRAME void step_in_signal_handler(int flags) {
  if (is_in_signal_handler) { // A second handler would start at the top of the alternate stack again.
    take_step();
    return;
  }
  stack_t stack = {.ss_sp = map_stack(), .ss_size = STACK_SIZE};
  CHECK(sigaltstack(&stack, NULL) == 0);
  CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal, .sa_flags = flags}, NULL) == 0);
  is_in_signal_handler = 1;
  raise(SIGUSR1);
  is_in_signal_handler = 0;
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  munmap(stack.ss_sp, STACK_SIZE);
}

// The plugins have the same size, so one is usually loaded where another was.
FRAME void step_through_plugin(void) {
  void *plugin = dlopen(plugin_paths[path_number % plugin_count], RTLD_NOW);
  CHECK(plugin);
  void (*call_back)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(plugin, "call_back");
  call_back(take_step);
  CHECK(dlclose(plugin) == 0);
}

static void *run_thread(void *argument) {
  take_step();
  return argument;
}

FRAME void step_on_new_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void take_step(void) { // NOLINT(misc-no-recursion)
  switch (remaining_step_count-- > 0 ? rand_r(&random_state) % 13 : -1) {
  case -1:
    call_opencl();
    break;
  case 0:
  case 1:
    step_left();
    break;
  case 2:
  case 3:
    step_right();
    break;
  case 4:
    step_with_alloca();
    break;
  case 5:
    step_with_realigned_stack();
    break;
  case 6:
    recurse(rand_r(&random_state) % 8);
    break;
  case 7:
    step_through_libc();
    break;
  case 8:
    step_on_swapped_stack();
    break;
  case 9:
    step_in_signal_handler(rand_r(&random_state) % 2 ? SA_ONSTACK : 0);
    break;
  case 10:
    step_on_new_thread();
    break;
  default:
    step_through_plugin();
  }
}

// The parent waits, and the child goes on with what the parent has cached.
static void continue_in_child(void) {
  fflush(stdout);
  pid_t child = fork();
  if (child != 0) {
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child);
    _exit(status != 0);
  }
}

int main(int argc, char **argv) {
  CHECK(argc > 3);
  unsigned seed = (unsigned)atoi(argv[1]);
  plugin_paths = argv + 3;
  plugin_count = argc - 3;
  cl_platform_id platform;
  cl_device_id device;
  CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  unsigned first_route = seed * ROUTE_COUNT;
  for (path_number = 1; path_number <= (size_t)atol(argv[2]); path_number++) {
    // Routes repeat, so that most stacks come from the cache.
    random_state = first_route + (unsigned)rand_r(&seed) % ROUTE_COUNT;
    remaining_step_count = rand_r(&random_state) % MAX_STEP_COUNT;
    take_step();
    if (path_number % FORK_INTERVAL == 0) {
      continue_in_child();
    }
  }
  fflush(stdout);
  _exit(0);
}

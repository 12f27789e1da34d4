// hazards.exe SCENARIO [ARGUMENT] prints what a program can observe in one situation. It uses driver.c and plugin.c,
// and loads OpenCL.dll itself.
#define _WIN32_WINNT 0x0a00
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <tlhelp32.h>

#include "cltap_abi.h"

enum { CUSTOM_EXCEPTION = 0x20000042, RELOAD_COUNT = 40 };

static HMODULE loader;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static clFlush_fn flush_queue;
static const char *argument;

#define CALL(name) ((name##_fn)(void *)GetProcAddress(loader, #name))

static void *find_driver_export(const char *name) {
  return (void *)GetProcAddress(GetModuleHandleA("driver.dll"), name);
}

static void create_queue(void) {
  loader = LoadLibraryA("OpenCL.dll");
  CALL(clGetPlatformIDs)(1, &platform, NULL);
  CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
  queue = CALL(clCreateCommandQueue)(context, device, 0, NULL);
  flush_queue = CALL(clFlush);
}

static DWORD WINAPI flush_repeatedly(void *count) {
  for (uintptr_t i = 0; i < (uintptr_t)count; i++) {
    flush_queue(queue);
  }
  return 0;
}

static void run_thread(LPTHREAD_START_ROUTINE function, void *parameter, size_t stack_size) {
  WaitForSingleObject(CreateThread(NULL, stack_size, function, parameter, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL), INFINITE);
}

static cl_int write_bytes(size_t size) {
  static char data[8];
  return CALL(clEnqueueWriteBuffer)(queue, NULL, CL_FALSE, 0, size, data, 0, NULL, NULL);
}

#define PRINT_ERRORS(call)                                                                                             \
  do {                                                                                                                 \
    errno = 77;                                                                                                        \
    SetLastError(__LINE__);                                                                                            \
    call;                                                                                                              \
    DWORD last_error = GetLastError();                                                                                 \
    printf("last error %lu, errno %d, in the driver %lu\n", last_error, errno, *received_error);                       \
  } while (false)

static DWORD WINAPI print_last_errors(void *unused) {
  const DWORD *received_error = find_driver_export("received_error");
  PRINT_ERRORS(flush_queue(queue));
  PRINT_ERRORS(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  PRINT_ERRORS(CALL(clCreateCommandQueue)(context, device, 0, NULL));
  PRINT_ERRORS(write_bytes(8));
  PRINT_ERRORS(write_bytes(0));
  PRINT_ERRORS(flush_repeatedly((void *)100000));
  return 0;
}

static void observe_last_errors(void) {
  create_queue();
  run_thread(print_last_errors, NULL, 0);
}

static int count_threads(void) {
  HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 entry = {.dwSize = sizeof entry};
  int count = 0;
  for (BOOL has_entry = Thread32First(snapshot, &entry); has_entry; has_entry = Thread32Next(snapshot, &entry)) {
    count += entry.th32OwnerProcessID == GetCurrentProcessId();
  }
  CloseHandle(snapshot);
  return count;
}

static void print_modules(void) {
  HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE, 0);
  MODULEENTRY32 entry = {.dwSize = sizeof entry};
  for (BOOL has_entry = Module32First(snapshot, &entry); has_entry; has_entry = Module32Next(snapshot, &entry)) {
    if (strcmp(entry.szModule, "cltap.dll") != 0) {
      printf("module %s\n", entry.szModule);
    }
  }
  CloseHandle(snapshot);
}

static void observe_process(void) {
  NT_TIB *thread_block = (NT_TIB *)__readgsqword(0x30);
  const BYTE *process_block = (const BYTE *)__readgsqword(0x60);
  thread_block->ArbitraryUserPointer = (void *)0x1234;
  create_queue();
  flush_repeatedly((void *)1000000);
  BOOL is_boost_disabled = FALSE;
  GetProcessPriorityBoost(GetCurrentProcess(), &is_boost_disabled);
  printf("error mode %#x, thread error mode %#lx\n", GetErrorMode(), GetThreadErrorMode());
  printf("process flags %#x, boost disabled %d\n", process_block[3], is_boost_disabled);
  printf("user pointer %p, next TLS index %lu\n", thread_block->ArbitraryUserPointer, TlsAlloc());
  printf("%d thread\n", count_threads());
  print_modules();
}

static LONG WINAPI handle_exception(EXCEPTION_POINTERS *exception) {
  printf("vectored handler: %#lx\n", exception->ExceptionRecord->ExceptionCode);
  bool is_custom = exception->ExceptionRecord->ExceptionCode == CUSTOM_EXCEPTION;
  return is_custom ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

static LONG WINAPI filter_exception(EXCEPTION_POINTERS *exception) {
  printf("unhandled exception filter: %#lx\n", exception->ExceptionRecord->ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

static void raise_exception(void) {
  RaiseException(CUSTOM_EXCEPTION, 0, 0, NULL);
}

static void write_to_null(void) {
  *(volatile int *)(uintptr_t)atoi("0") = 1;
}

static void set_flush_hook(void (*hook)(void)) {
  *(void (**)(void))find_driver_export("flush_hook") = hook;
}

// A stock Go runtime that finds the first 64 TLS slots taken hangs at an exception while the user pointer is set.
static void observe_exceptions(void) {
  AddVectoredExceptionHandler(FALSE, handle_exception);
  SetUnhandledExceptionFilter(filter_exception);
  while (TlsAlloc() < 64) {
  }
  ((NT_TIB *)__readgsqword(0x30))->ArbitraryUserPointer = (void *)0x1234;
  create_queue();
  raise_exception();
  set_flush_hook(raise_exception);
  printf("status %d\n", flush_queue(queue));
  set_flush_hook(write_to_null);
  flush_queue(queue);
}

// Each time, the old addresses are taken, and an event's callback runs when the loader is gone.
static void observe_reloading(void) {
  for (int i = 0; i < RELOAD_COUNT; i++) {
    create_queue();
    cl_int status = write_bytes(8);
    BOOL is_freed = FreeLibrary(loader);
    printf("status %d, freed %d, loaded %d\n", status, is_freed, GetModuleHandleA("OpenCL.dll") != NULL);
    VirtualAlloc(loader, 1, MEM_RESERVE, PAGE_NOACCESS);
    ((void (*)(void))find_driver_export("complete_event"))();
  }
  AddVectoredExceptionHandler(FALSE, handle_exception);
  raise_exception();
  run_thread(flush_repeatedly, (void *)0, 0);
}

// Loads the loader again, with no free memory in the 4 GiB that follow it.
static void exhaust_nearby_addresses(void) {
  LoadLibraryA("gdi32.dll");
  LoadLibraryA("cfgmgr32.dll");
  HMODULE first = LoadLibraryA("OpenCL.dll");
  char *base = (char *)first;
  size_t size = ((IMAGE_NT_HEADERS *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew))->OptionalHeader.SizeOfImage;
  FreeLibrary(first);
  for (size_t offset = (size + 0xffff) & ~0xffff; offset < 1ULL << 32; offset += 0x10000) {
    VirtualAlloc(base + offset, 0x10000, MEM_RESERVE, PAGE_NOACCESS);
  }
  printf("same address %d\n", LoadLibraryA("OpenCL.dll") == first);
  create_queue();
  printf("status %d\n", write_bytes(8));
  LoadLibraryA("plugin.dll");
}

static void observe_loader_lock(void) {
  HMODULE plugin = LoadLibraryA("plugin.dll");
  run_thread(flush_repeatedly, (void *)0, 0);
  FreeLibrary(plugin);
  LoadLibraryA("plugin.dll");
}

static HANDLE request, response;

static DWORD WINAPI serve_plugin(void *unused) {
  clEnqueueWriteBuffer_fn write_buffer = CALL(clEnqueueWriteBuffer);
  SignalObjectAndWait(response, request, INFINITE, FALSE);
  write_buffer(queue, NULL, CL_FALSE, 0, 0, NULL, 0, NULL, NULL);
  flush_repeatedly((void *)100000);
  SetEvent(response);
  Sleep(INFINITE);
  return 0;
}

static void observe_waiting_dllmain(void) {
  create_queue();
  request = CreateEventA(NULL, FALSE, FALSE, "request");
  response = CreateEventA(NULL, FALSE, FALSE, "response");
  CreateThread(NULL, 0, serve_plugin, NULL, 0, NULL);
  WaitForSingleObject(response, INFINITE);
  FreeLibrary(LoadLibraryA("plugin.dll"));
}

static DWORD WINAPI call_forever(void *started) {
  SetEvent(started);
  return flush_repeatedly((void *)UINTPTR_MAX);
}

// ExitProcess terminates the threads inside the library, and then the plugin calls it. One callback never runs.
static void observe_exit(void) {
  create_queue();
  write_bytes(8);
  CALL(clFinish)(queue);
  HANDLE started = CreateEventA(NULL, FALSE, FALSE, NULL);
  for (int i = 0; i < 4; i++) {
    CreateThread(NULL, 0, call_forever, started, 0, NULL);
    WaitForSingleObject(started, INFINITE);
  }
  LoadLibraryA("plugin.dll");
  ExitProcess(3);
}

static void exit_last_thread(void) {
  create_queue();
  flush_repeatedly((void *)1000000);
  ExitThread(0);
}

static DWORD WINAPI create_queue_on_thread(void *unused) {
  create_queue();
  printf("status %d\n", write_bytes(8));
  return 0;
}

static void WINAPI run_fiber(void *main_fiber) {
  printf("status %d\n", write_bytes(8));
  SwitchToFiber(main_fiber);
}

static void observe_stacks(void) {
  run_thread(create_queue_on_thread, NULL, 256 << 20);
  void *main_fiber = ConvertThreadToFiber(NULL);
  for (int i = 0; i < 3; i++) {
    void *fiber = CreateFiber(0, run_fiber, main_fiber);
    SwitchToFiber(fiber);
    DeleteFiber(fiber);
    printf("status %d\n", write_bytes(8));
  }
}

static void terminate_process(void) {
  TerminateProcess(GetCurrentProcess(), 9);
}

static void terminate_in_call(void) {
  create_queue();
  flush_repeatedly((void *)100000);
  set_flush_hook(terminate_process);
  flush_queue(queue);
}

static void call_on_threads(void) {
  create_queue();
  for (int i = 0; i < 200; i++) {
    run_thread(flush_repeatedly, (void *)(uintptr_t)atoi(argument), 0);
  }
}

// The compiler gives these a frame pointer, a large frame and a small one.

__attribute__((noinline)) static void call_with_alloca(size_t size) {
  volatile char *bytes = __builtin_alloca(size);
  bytes[0] = (char)write_bytes(8);
}

__attribute__((noinline)) static void call_with_large_frame(size_t size) {
  volatile char bytes[600000];
  call_with_alloca(size);
  bytes[0] = bytes[1];
  printf("%#llx\n", (unsigned long long)((char *)__builtin_return_address(0) - 1 - (char *)GetModuleHandleA(NULL)));
}

static void print_call_sites(void) {
  create_queue();
  for (volatile size_t size = 16; size <= 32; size += 16) {
    call_with_large_frame(size);
    call_with_large_frame(size);
  }
}

// Blocks until standard input ends.
static void wait_for_input(void) {
  create_queue();
  flush_queue(queue);
  getchar();
  CALL(clFinish)(queue);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {
      {"last-errors", observe_last_errors}, {"process", observe_process},
      {"exceptions", observe_exceptions},   {"reloading", observe_reloading},
      {"loader-lock", observe_loader_lock}, {"waiting-dllmain", observe_waiting_dllmain},
      {"exit", observe_exit},               {"exit-thread", exit_last_thread},
      {"stacks", observe_stacks},           {"terminate", terminate_in_call},
      {"threads", call_on_threads},         {"call-sites", print_call_sites},
      {"wait", wait_for_input},             {"no-addresses", exhaust_nearby_addresses},
  };
  setvbuf(stdout, NULL, _IONBF, 0);
  argument = argv[argc - 1];
  for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) == 0) {
      scenarios[i].run();
      return 0;
    }
  }
  return 2;
}

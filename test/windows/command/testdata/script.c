// Performs the steps in its arguments, in order:
//
//   call            calls clGetPlatformIDs once
//   fail            calls clGetPlatformInfo with an invalid query
//   echo            prints its command line, its error mode and a line of its input, and "error" on stderr
//   work            uses 50 ms of CPU time
//   mark FILE       creates a file
//   await FILE      waits until a file exists
//   handle          makes Ctrl-C exit with status 42
//   child COMMAND   runs this program with the steps in COMMAND, and waits for it
//   daemon COMMAND  does the same without a console, and does not wait
//   exit CODE, crash, terminate
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

#include "cltap_abi.h"

__declspec(dllimport) cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
__declspec(dllimport) cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t capacity,
                                               void *value, size_t *size);

static void echo(void) {
  char command_line[1024];
  char input[256] = "";
  WideCharToMultiByte(CP_UTF8, 0, GetCommandLineW(), -1, command_line, sizeof command_line, NULL, NULL);
  fgets(input, sizeof input, stdin);
  printf("%s\nerror mode %#x\n%s", command_line, GetErrorMode(), input);
  fputs("error\n", stderr);
}

static void use_cpu(void) {
  FILETIME creation_time, exit_time, kernel_time = {0}, user_time = {0};
  while (kernel_time.dwLowDateTime + user_time.dwLowDateTime < 500000) {
    GetProcessTimes(GetCurrentProcess(), &creation_time, &exit_time, &kernel_time, &user_time);
  }
}

static void start_child(const WCHAR *steps, bool is_daemon) {
  WCHAR path[MAX_PATH];
  WCHAR command_line[1024] = L"script ";
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION child;
  GetModuleFileNameW(NULL, path, ARRAYSIZE(path));
  wcscat(command_line, steps);
  if (!CreateProcessW(path, command_line, NULL, NULL, FALSE, is_daemon ? DETACHED_PROCESS : 0, NULL, NULL, &startup,
                      &child)) {
    exit(99);
  }
  WaitForSingleObject(child.hProcess, is_daemon ? 0 : INFINITE);
}

static BOOL WINAPI exit_on_interrupt(DWORD event) {
  (void)event;
  ExitProcess(42);
}

static bool is_step(const WCHAR *argument, const WCHAR *name) {
  return wcscmp(argument, name) == 0;
}

int wmain(int argc, WCHAR **argv) {
  static int *volatile null_pointer;
  cl_platform_id platform = NULL;
  for (int index = 1; index < argc; index++) {
    const WCHAR *step = argv[index];
    if (is_step(step, L"call")) {
      clGetPlatformIDs(1, &platform, NULL);
    } else if (is_step(step, L"fail")) {
      char value[1];
      clGetPlatformInfo(platform, 0, sizeof value, value, NULL);
    } else if (is_step(step, L"echo")) {
      echo();
    } else if (is_step(step, L"work")) {
      use_cpu();
    } else if (is_step(step, L"mark")) {
      CloseHandle(CreateFileW(argv[++index], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL));
    } else if (is_step(step, L"await")) {
      for (index++; GetFileAttributesW(argv[index]) == INVALID_FILE_ATTRIBUTES;) {
        Sleep(20);
      }
    } else if (is_step(step, L"handle")) {
      SetConsoleCtrlHandler(exit_on_interrupt, TRUE);
    } else if (is_step(step, L"child") || is_step(step, L"daemon")) {
      start_child(argv[++index], is_step(step, L"daemon"));
    } else if (is_step(step, L"exit")) {
      exit(_wtoi(argv[++index]));
    } else if (is_step(step, L"crash")) {
      *null_pointer = 1;
    } else if (is_step(step, L"terminate")) {
      TerminateProcess(GetCurrentProcess(), 9);
    }
  }
  return 0;
}

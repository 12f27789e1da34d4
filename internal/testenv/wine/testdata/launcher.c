// launcher.exe PROGRAM [ARGUMENT...] attaches the cltap.dll beside it as cltap run does, and prints nothing.
#include <stdio.h>
#include <windows.h>

int main(void) {
  HMODULE library = LoadLibraryW(L"cltap.dll");
  DWORD (*trace_children)(void) = library ? (void *)GetProcAddress(library, "cltap_trace_children") : NULL;
  DWORD error = trace_children ? trace_children() : GetLastError();
  SetEnvironmentVariableW(L"CLTAP_RUN", L"test");
  WCHAR *command_line = wcsstr(GetCommandLineW(), L"launcher.exe");
  command_line += wcscspn(command_line, L" ") + 1;
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION process;
  if (error || !CreateProcessW(NULL, command_line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &process)) {
    fprintf(stderr, "launcher: error %lu\n", error ? error : GetLastError());
    return 125;
  }
  DWORD exit_code = 0;
  WaitForSingleObject(process.hProcess, INFINITE);
  GetExitCodeProcess(process.hProcess, &exit_code);
  return (int)exit_code;
}

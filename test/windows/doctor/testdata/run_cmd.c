// Gives cmd the command line in the variable COMMAND_LINE, unchanged, and exits with its status.
#include <stdio.h>
#include <windows.h>

int main(void) {
  static WCHAR line[8192] = L"cmd /d /s /c \"";
  GetEnvironmentVariableW(L"COMMAND_LINE", line + wcslen(line), 8000);
  wcscat(line, L"\"");
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION process;
  DWORD status = 1;
  if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &process)) {
    WaitForSingleObject(process.hProcess, INFINITE);
    GetExitCodeProcess(process.hProcess, &status);
  }
  return (int)status;
}

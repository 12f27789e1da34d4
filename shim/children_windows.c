// Every function that creates a process reaches NtCreateUserProcess through one import of kernelbase.dll, and has it
// create the first thread suspended. That thread runs a queued procedure once the imported DLLs are initialized.
// If the library cannot be loaded there, the child runs untraced.
#include "children.h"

#include <windows.h>
#include <winternl.h>

#include "../layer/os.h"

typedef NTSTATUS(NTAPI *create_process_fn)(HANDLE *process, HANDLE *thread, ACCESS_MASK process_access,
                                           ACCESS_MASK thread_access, void *process_attributes, void *thread_attributes,
                                           ULONG process_flags, ULONG thread_flags, void *parameters,
                                           void *creation_info, void *attribute_list);

enum { CREATE_THREAD_SUSPENDED = 1 };

static create_process_fn create_process;
static WCHAR *library_path;
static void *load_library; // kernel32.dll has the same address in every process of one architecture.

// A process that accepts only signed DLLs may report any other in a dialog.
static bool can_load_library(HANDLE process) {
  USHORT emulated_machine = 0;
  USHORT native_machine = 0;
  PROCESS_MITIGATION_BINARY_SIGNATURE_POLICY policy = {0};
  GetProcessMitigationPolicy(process, ProcessSignaturePolicy, &policy, sizeof policy);
  return IsWow64Process2(process, &emulated_machine, &native_machine) &&
         emulated_machine == IMAGE_FILE_MACHINE_UNKNOWN && native_machine == IMAGE_FILE_MACHINE_AMD64 &&
         !policy.MicrosoftSignedOnly && !policy.StoreSignedOnly;
}

static void inject_library(HANDLE process, HANDLE thread) {
  size_t size = (wcslen(library_path) + 1) * sizeof *library_path;
  void *path = VirtualAllocEx(process, NULL, size, MEM_RESERVE | MEM_COMMIT | MEM_TOP_DOWN, PAGE_READWRITE);
  if (path && WriteProcessMemory(process, path, library_path, size, NULL)) {
    QueueUserAPC((PAPCFUNC)load_library, thread, (ULONG_PTR)path);
  }
}

static NTSTATUS NTAPI create_traced_process(HANDLE *process, HANDLE *thread, ACCESS_MASK process_access,
                                            ACCESS_MASK thread_access, void *process_attributes,
                                            void *thread_attributes, ULONG process_flags, ULONG thread_flags,
                                            void *parameters, void *creation_info, void *attribute_list) {
  NTSTATUS status =
      create_process(process, thread, process_access, thread_access, process_attributes, thread_attributes,
                     process_flags, thread_flags, parameters, creation_info, attribute_list);
  struct os_last_error last_error = os_get_last_error();
  if (NT_SUCCESS(status) && (thread_flags & CREATE_THREAD_SUSPENDED) && can_load_library(*process)) {
    inject_library(*process, *thread);
  }
  os_set_last_error(last_error);
  return status;
}

uint32_t inject_into_children(void) {
  static bool is_injecting;
  if (is_injecting) {
    return 0;
  }
  create_process = os_find_loaded_symbol("ntdll.dll", "NtCreateUserProcess");
  load_library = os_find_loaded_symbol("kernel32.dll", "LoadLibraryW");
  library_path = os_convert_path(os_get_image_path(inject_into_children));
  if (!library_path) {
    return ERROR_NOT_ENOUGH_MEMORY;
  }
  struct os_redirection redirection = {create_process, create_traced_process};
  is_injecting = os_redirect_imports(GetModuleHandleW(L"kernelbase.dll"), &redirection, 1) > 0;
  return is_injecting ? 0 : ERROR_PROC_NOT_FOUND;
}

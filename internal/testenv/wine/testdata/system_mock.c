// A cfgmgr32.dll that supplies the parts of Windows that Wine lacks. It reads the machine from the registry:
//
//   HKLM\SOFTWARE\SystemMock
//     MappingLayers  REG_SZ     the directory of the mapping-layers package, if that is installed
//   HKLM\SOFTWARE\SystemMock\N  device instance N; N counts from 1 without gaps
//     Id             REG_SZ     the instance ID
//     Description    REG_SZ
//     Driver         REG_SZ     the software key below Control\Class: "{class GUID}\0000"
//     Parent         REG_DWORD  the N of the parent; 0 for a display adapter
//     Problem        REG_DWORD  a CM_PROB_ code
//     KernelKey      REG_SZ     if present, the graphics kernel lists the adapter and answers registry queries from
//                               this key below Control\Class
//
// When it is loaded, it hooks GetProcAddress for the functions of the graphics kernel and of app packages. With
// CLTAP_TEST_INTEGRITY=medium it also hooks the query for the token's integrity level.
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>
#include <winternl.h>

#include "graphics_kernel.h"

#define EXPORT __declspec(dllexport) DWORD WINAPI
#define MOCK_KEY L"SOFTWARE\\SystemMock"
#define CLASS_KEY L"SYSTEM\\CurrentControlSet\\Control\\Class"

enum { CR_SUCCESS = 0, CR_NO_SUCH_DEVNODE = 0xD, CR_BUFFER_SMALL = 0x1A, CR_NO_SUCH_VALUE = 0x25 };
enum { CM_DRP_DEVICEDESC = 1, CM_DRP_CLASSGUID = 9, CM_DRP_DRIVER = 10, DN_HAS_PROBLEM = 0x400 };
enum { ID_LIST_LENGTH = 2048 };

static LSTATUS read_device_value(DWORD device, const WCHAR *name, void *data, DWORD *size) {
  WCHAR key[MAX_PATH];
  swprintf(key, ARRAYSIZE(key), MOCK_KEY L"\\%lu", device);
  return RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_ANY, NULL, data, size);
}

static bool read_device_string(DWORD device, const WCHAR *name, WCHAR value[MAX_PATH]) {
  DWORD size = MAX_PATH * sizeof(WCHAR);
  return read_device_value(device, name, value, &size) == ERROR_SUCCESS;
}

static DWORD read_device_number(DWORD device, const WCHAR *name) {
  DWORD value = 0;
  DWORD size = sizeof value;
  read_device_value(device, name, &value, &size);
  return value;
}

// Returns the first child of parent whose number is above previous, or 0.
static DWORD find_next_child(DWORD parent, DWORD previous) {
  WCHAR id[MAX_PATH];
  for (DWORD device = previous + 1; read_device_string(device, L"Id", id); device++) {
    if (read_device_number(device, L"Parent") == parent) {
      return device;
    }
  }
  return 0;
}

static bool open_class_key(DWORD device, const WCHAR *value_name, REGSAM access, HKEY *key) {
  WCHAR subkey[MAX_PATH];
  WCHAR path[2 * MAX_PATH];
  if (!read_device_string(device, value_name, subkey)) {
    return false;
  }
  swprintf(path, ARRAYSIZE(path), CLASS_KEY L"\\%ls", subkey);
  return RegOpenKeyExW(HKEY_LOCAL_MACHINE, path, 0, access, key) == ERROR_SUCCESS;
}

EXPORT CM_Get_Device_ID_List_SizeW(ULONG *length, const WCHAR *filter, ULONG flags) {
  *length = ID_LIST_LENGTH;
  return CR_SUCCESS;
}

EXPORT CM_Get_Device_ID_ListW(const WCHAR *filter, WCHAR *list, ULONG length, ULONG flags) {
  for (DWORD device = find_next_child(0, 0); device; device = find_next_child(0, device)) {
    read_device_string(device, L"Id", list);
    list += wcslen(list) + 1;
  }
  *list = 0;
  return CR_SUCCESS;
}

EXPORT CM_Locate_DevNodeW(DWORD *device, const WCHAR *expected_id, ULONG flags) {
  WCHAR id[MAX_PATH];
  for (*device = 1; read_device_string(*device, L"Id", id); ++*device) {
    if (wcscmp(id, expected_id) == 0) {
      return CR_SUCCESS;
    }
  }
  return CR_NO_SUCH_DEVNODE;
}

EXPORT CM_Get_DevNode_Status(ULONG *status, ULONG *problem, DWORD device, ULONG flags) {
  *problem = read_device_number(device, L"Problem");
  *status = *problem ? DN_HAS_PROBLEM : 0;
  return CR_SUCCESS;
}

EXPORT CM_Get_Child(DWORD *child, DWORD device, ULONG flags) {
  *child = find_next_child(device, 0);
  return *child ? CR_SUCCESS : CR_NO_SUCH_DEVNODE;
}

EXPORT CM_Get_Sibling(DWORD *sibling, DWORD device, ULONG flags) {
  *sibling = find_next_child(read_device_number(device, L"Parent"), device);
  return *sibling ? CR_SUCCESS : CR_NO_SUCH_DEVNODE;
}

EXPORT CM_Get_Device_IDW(DWORD device, WCHAR *id, ULONG length, ULONG flags) {
  DWORD size = length * sizeof(WCHAR);
  return read_device_value(device, L"Id", id, &size) == ERROR_SUCCESS ? CR_SUCCESS : CR_BUFFER_SMALL;
}

static DWORD get_class_guid(DWORD device, GUID *guid) {
  NTSTATUS WINAPI RtlGUIDFromString(UNICODE_STRING * text, GUID * guid);
  WCHAR driver[MAX_PATH];
  if (!read_device_string(device, L"Driver", driver)) {
    return CR_NO_SUCH_VALUE;
  }
  *wcschr(driver, L'\\') = 0;
  UNICODE_STRING text;
  RtlInitUnicodeString(&text, driver);
  RtlGUIDFromString(&text, guid);
  return CR_SUCCESS;
}

EXPORT CM_Get_DevNode_Registry_PropertyW(DWORD device, ULONG property, ULONG *type, void *data, ULONG *size,
                                         ULONG flags) {
  if (property == CM_DRP_CLASSGUID) {
    return get_class_guid(device, data);
  }
  const WCHAR *name = property == CM_DRP_DRIVER ? L"Driver" : property == CM_DRP_DEVICEDESC ? L"Description" : NULL;
  return name && read_device_value(device, name, data, size) == ERROR_SUCCESS ? CR_SUCCESS : CR_NO_SUCH_VALUE;
}

EXPORT CM_Open_DevNode_Key(DWORD device, REGSAM access, ULONG profile, ULONG disposition, HKEY *key, ULONG flags) {
  return open_class_key(device, L"Driver", access, key) ? CR_SUCCESS : CR_NO_SUCH_VALUE;
}

static NTSTATUS enumerate_kernel_adapters(struct kernel_adapter_list *list) {
  WCHAR key[MAX_PATH];
  list->count = 0;
  for (DWORD device = find_next_child(0, 0); device; device = find_next_child(0, device)) {
    if (!read_device_string(device, L"KernelKey", key)) {
      continue;
    }
    if (list->adapters) {
      list->adapters[list->count] = (struct kernel_adapter){.handle = device, .luid = {.LowPart = device}};
    }
    list->count++;
  }
  return 0;
}

static NTSTATUS query_kernel_adapter(struct adapter_query *query) {
  const NTSTATUS name_not_found = 0xC0000034;
  struct registry_query *value = query->data;
  HKEY key;
  value->status = REGISTRY_FAILURE;
  if (query->type != QUERY_TYPE_REGISTRY || value->key != REGISTRY_ADAPTER_KEY ||
      !open_class_key(query->handle, L"KernelKey", KEY_QUERY_VALUE, &key)) {
    return name_not_found;
  }
  DWORD type = REG_NONE;
  value->output_size = query->data_size - offsetof(struct registry_query, output);
  LSTATUS status = RegQueryValueExW(key, value->value_name, NULL, &type, (BYTE *)value->output, &value->output_size);
  RegCloseKey(key);
  if (type != value->value_type) {
    return name_not_found;
  }
  value->status = status == ERROR_MORE_DATA ? REGISTRY_BUFFER_OVERFLOW : REGISTRY_SUCCESS;
  return 0;
}

static NTSTATUS return_success(void) {
  return 0;
}

// The package's full name is its directory.
static LONG copy_package_directory(UINT32 *length, WCHAR *directory) {
  DWORD size = directory ? *length * sizeof(WCHAR) : 0;
  LSTATUS status = RegGetValueW(HKEY_LOCAL_MACHINE, MOCK_KEY, L"MappingLayers", RRF_RT_REG_SZ, NULL, directory, &size);
  if (status == ERROR_FILE_NOT_FOUND) {
    return status;
  }
  *length = size / sizeof(WCHAR);
  return directory && status == ERROR_SUCCESS ? ERROR_SUCCESS : ERROR_INSUFFICIENT_BUFFER;
}

static LONG get_packages(const WCHAR *family, UINT32 *count, WCHAR **names, UINT32 *length, WCHAR *buffer) {
  LONG status = copy_package_directory(length, buffer);
  if (wcscmp(family, L"Microsoft.D3DMappingLayers_8wekyb3d8bbwe") != 0 || status == ERROR_FILE_NOT_FOUND) {
    *count = 0;
    return ERROR_SUCCESS;
  }
  *count = 1;
  if (status == ERROR_SUCCESS) {
    names[0] = buffer;
  }
  return status;
}

static LONG get_package_path(const WCHAR *name, UINT32 *length, WCHAR *directory) {
  return copy_package_directory(length, directory);
}

// A NULL address hides the function.
static const struct {
  const char *name;
  void *address;
} mocked_functions[] = {
    {"D3DKMTSubmitPresentBltToHwQueue", return_success},
    {"D3DKMTEnumAdapters2", enumerate_kernel_adapters},
    {"D3DKMTEnumAdapters3", NULL},
    {"D3DKMTQueryAdapterInfo", query_kernel_adapter},
    {"D3DKMTCloseAdapter", return_success},
    {"GetPackagesByPackageFamily", get_packages},
    {"GetPackagePathByFullName", get_package_path},
};

NTSTATUS WINAPI LdrGetProcedureAddress(HMODULE module, const ANSI_STRING *name, ULONG ordinal, void **address);
NTSTATUS WINAPI NtQueryInformationToken(HANDLE token, TOKEN_INFORMATION_CLASS class, void *data, ULONG capacity,
                                        ULONG *size);

static NTSTATUS get_procedure_address(HMODULE module, const ANSI_STRING *name, ULONG ordinal, void **address) {
  const NTSTATUS procedure_not_found = 0xC000007A;
  for (size_t index = 0; name && index < ARRAYSIZE(mocked_functions); index++) {
    if (strcmp(name->Buffer, mocked_functions[index].name) == 0) {
      *address = mocked_functions[index].address;
      return *address ? 0 : procedure_not_found;
    }
  }
  return LdrGetProcedureAddress(module, name, ordinal, address);
}

static NTSTATUS query_token(HANDLE token, TOKEN_INFORMATION_CLASS class, void *data, ULONG capacity, ULONG *size) {
  NTSTATUS status = NtQueryInformationToken(token, class, data, capacity, size);
  if (status == 0 && class == TokenIntegrityLevel) {
    SID *level = ((TOKEN_MANDATORY_LABEL *)data)->Label.Sid;
    level->SubAuthority[0] = SECURITY_MANDATORY_MEDIUM_RID;
  }
  return status;
}

static void replace_import(const char *module_name, const char *ntdll_function, void *replacement) {
  void *original = (void *)GetProcAddress(GetModuleHandleA("ntdll.dll"), ntdll_function);
  BYTE *base = (BYTE *)GetModuleHandleA(module_name);
  const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
  DWORD import_offset = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  for (const IMAGE_IMPORT_DESCRIPTOR *library = (void *)(base + import_offset); library->Name; library++) {
    for (void **entry = (void *)(base + library->FirstThunk); *entry; entry++) {
      DWORD protection;
      if (*entry == original && VirtualProtect(entry, sizeof *entry, PAGE_READWRITE, &protection)) {
        *entry = replacement;
        VirtualProtect(entry, sizeof *entry, protection, &protection);
      }
    }
  }
}

BOOL WINAPI DllMain(HINSTANCE instance, DWORD reason, void *reserved) {
  if (reason != DLL_PROCESS_ATTACH) {
    return TRUE;
  }
  HMODULE pinned;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, (void *)DllMain, &pinned);
  char integrity[16] = "";
  GetEnvironmentVariableA("CLTAP_TEST_INTEGRITY", integrity, sizeof integrity);
  if (strcmp(integrity, "medium") == 0) {
    replace_import("kernelbase.dll", "NtQueryInformationToken", query_token);
  }
  replace_import("kernelbase.dll", "LdrGetProcedureAddress", get_procedure_address);
  replace_import("kernel32.dll", "LdrGetProcedureAddress", get_procedure_address);
  return TRUE;
}

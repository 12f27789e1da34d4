// Reads the sources of drivers and layers in order, once, and releases both when the DLL is detached.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

enum { MAX_VALUES = 64, MAX_NAME_SIZE = 1024, MAX_VARIABLE_SIZE = 32768 };

struct registry_value {
  char name[MAX_NAME_SIZE];
  DWORD data;
};

HMODULE load_module(const char *path) {
  HMODULE module = LoadLibraryExA(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!module && GetLastError() == ERROR_INVALID_PARAMETER) {
    module = LoadLibraryExA(path, NULL, 0);
  }
  return module;
}

bool is_option_enabled(const char *variable) {
  char value[8] = "";
  GetEnvironmentVariableA(variable, value, sizeof value);
  return strcmp(value, "1") == 0 || strcmp(value, "T") == 0 || strcmp(value, "true") == 0 || strcmp(value, "True") == 0;
}

static bool is_above_medium_integrity(void) {
  HANDLE token;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) {
    return false;
  }
  struct {
    TOKEN_MANDATORY_LABEL label;
    BYTE sid[SECURITY_MAX_SID_SIZE];
  } buffer;
  DWORD size;
  bool has_label = GetTokenInformation(token, TokenIntegrityLevel, &buffer, sizeof buffer, &size);
  CloseHandle(token);
  return has_label && *GetSidSubAuthority(buffer.label.Label.Sid, 0) > SECURITY_MANDATORY_MEDIUM_RID;
}

static void enumerate_variable(const char *variable, path_handler handle_path) {
  static char list[MAX_VARIABLE_SIZE];
  if (is_above_medium_integrity() || GetEnvironmentVariableA(variable, list, sizeof list) == 0) {
    return;
  }
  char *remainder = NULL;
  for (char *path = strtok_r(list, ";", &remainder); path; path = strtok_r(NULL, ";", &remainder)) {
    handle_path(path);
  }
}

static void enumerate_mapping_layers(path_handler handle_path) {
  HMODULE kernel32 = GetModuleHandleA("kernel32.dll");
  LONG (*get_packages)(PCWSTR, UINT32 *, PWSTR *, UINT32 *, WCHAR *) =
      get_export(kernel32, "GetPackagesByPackageFamily");
  LONG (*get_path)(PCWSTR, UINT32 *, PWSTR) = get_export(kernel32, "GetPackagePathByFullName");
  PWSTR names[8];
  WCHAR name_buffer[MAX_NAME_SIZE];
  WCHAR directory[MAX_PATH];
  UINT32 name_count = ARRAYSIZE(names);
  UINT32 name_buffer_length = ARRAYSIZE(name_buffer);
  UINT32 directory_length = ARRAYSIZE(directory);
  if (!get_packages || !get_path ||
      get_packages(L"Microsoft.D3DMappingLayers_8wekyb3d8bbwe", &name_count, names, &name_buffer_length, name_buffer) ||
      name_count == 0 || get_path(names[0], &directory_length, directory)) {
    return;
  }
  char path[MAX_NAME_SIZE] = "";
  WideCharToMultiByte(CP_UTF8, 0, directory, -1, path, MAX_PATH, NULL, NULL);
  handle_path(strcat(path, "\\x64\\OpenCLOn12.dll"));
}

// Reads the REG_DWORD values of a key below HKLM and returns their count. The data buffer has four bytes, so a larger
// value ends the enumeration, as it does in the Khronos loader.
static int read_dword_values(const char *key_path, struct registry_value values[MAX_VALUES]) {
  HKEY key;
  if (RegOpenKeyExA(HKEY_LOCAL_MACHINE, key_path, 0, KEY_READ, &key) != ERROR_SUCCESS) {
    return 0;
  }
  int value_count = 0;
  for (DWORD index = 0; value_count < MAX_VALUES; index++) {
    struct registry_value *value = &values[value_count];
    DWORD name_size = sizeof value->name;
    DWORD data_size = sizeof value->data;
    DWORD type;
    value->data = 0;
    if (RegEnumValueA(key, index, value->name, &name_size, NULL, &type, (BYTE *)&value->data, &data_size)) {
      break;
    }
    value_count += type == REG_DWORD;
  }
  RegCloseKey(key);
  return value_count;
}

static int compare_priorities(const void *left, const void *right) {
  DWORD left_priority = ((const struct registry_value *)left)->data;
  DWORD right_priority = ((const struct registry_value *)right)->data;
  return (left_priority > right_priority) - (left_priority < right_priority);
}

static BOOL CALLBACK initialize(INIT_ONCE *once, void *parameter, void **context) {
  static struct registry_value values[MAX_VALUES];
  enumerate_variable("OCL_ICD_FILENAMES", add_driver);
  enumerate_graphics_kernel_adapters(add_driver);
  enumerate_display_devices(add_driver);
  enumerate_mapping_layers(add_driver);
  int vendor_count = read_dword_values("SOFTWARE\\Khronos\\OpenCL\\Vendors", values);
  for (int index = 0; index < vendor_count; index++) {
    if (values[index].data == 0) {
      add_driver(values[index].name);
    }
  }

  int layer_count = read_dword_values("SOFTWARE\\Khronos\\OpenCL\\Layers", values);
  qsort(values, layer_count, sizeof values[0], compare_priorities);
  for (int index = 0; index < layer_count; index++) {
    add_layer(values[index].name);
  }
  enumerate_variable("OPENCL_LAYERS", add_layer);
  return TRUE;
}

void initialize_once(void) {
  static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  InitOnceExecuteOnce(&once, initialize, NULL, NULL);
}

BOOL WINAPI DllMain(HINSTANCE instance, DWORD reason, void *is_process_exiting) {
  if (reason == DLL_PROCESS_DETACH && !is_option_enabled("OCL_ICD_FORCE_LEGACY_TERMINATION")) {
    bool should_unload = !is_process_exiting && !is_option_enabled("OCL_ICD_DISABLE_DYNAMIC_LIBRARY_UNLOADING");
    remove_layers(should_unload);
    remove_drivers(should_unload);
  }
  return TRUE;
}

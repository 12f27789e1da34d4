// Finds the drivers that display adapters register as OpenCLDriverName.
#include <string.h>

#include "graphics_kernel.h"
#include "loader.h"

#include <cfgmgr32.h>

enum { MAX_ADAPTERS = 16, FILTER_PRESENT_DEVICES_OF_CLASS = 0x300 };

static const WCHAR display_class[] = L"{4d36e968-e325-11ce-bfc1-08002be10318}";
static const GUID component_class = {0x5c4c3332, 0x344d, 0x483c, {0x87, 0x39, 0x25, 0x9e, 0x93, 0x4c, 0x9c, 0xc8}};

static bool query_driver_name(HMODULE gdi32, UINT adapter, ULONG value_type, path_handler handle_path) {
  LONG (*query_adapter)(struct adapter_query *) = get_export(gdi32, "D3DKMTQueryAdapterInfo");
  struct registry_query value = {.key = REGISTRY_ADAPTER_KEY,
                                 .flags = REGISTRY_TRANSLATE_PATH,
                                 .value_name = L"OpenCLDriverName",
                                 .value_type = value_type};
  struct adapter_query query = {adapter, QUERY_TYPE_REGISTRY, &value, sizeof value};
  char path[MAX_PATH];
  if (query_adapter(&query) < 0 || value.status != REGISTRY_SUCCESS ||
      !WideCharToMultiByte(CP_UTF8, 0, value.output, -1, path, sizeof path, NULL, NULL)) {
    return false;
  }
  handle_path(path);
  return true;
}

void enumerate_graphics_kernel_adapters(path_handler handle_path) {
  HMODULE gdi32 = LoadLibraryA("gdi32.dll");
  LONG (*enumerate)(struct kernel_adapter_list *) = get_export(gdi32, "D3DKMTEnumAdapters2");
  LONG (*close_adapter)(const UINT *) = get_export(gdi32, "D3DKMTCloseAdapter");
  // Registry queries came with this function, in Windows 10 version 1803.
  bool has_registry_queries = get_export(gdi32, "D3DKMTSubmitPresentBltToHwQueue");
  struct kernel_adapter adapters[MAX_ADAPTERS];
  struct kernel_adapter_list list = {MAX_ADAPTERS, adapters};
  if (has_registry_queries && enumerate(&list) >= 0) {
    for (ULONG index = 0; index < list.count; index++) {
      if (!query_driver_name(gdi32, adapters[index].handle, REG_SZ, handle_path)) {
        query_driver_name(gdi32, adapters[index].handle, REG_MULTI_SZ, handle_path);
      }
      close_adapter(&adapters[index].handle);
    }
  }
  FreeLibrary(gdi32);
}

// A disabled device is usable, as in Khronos loaders up to v2026.05.29.
static bool is_device_usable(DEVINST device) {
  ULONG status;
  ULONG problem;
  if (CM_Get_DevNode_Status(&status, &problem, device, 0) != CR_SUCCESS) {
    return false;
  }
  bool needs_restart = (status & DN_NEED_RESTART) || ((status & DN_HAS_PROBLEM) && problem == CM_PROB_NEED_RESTART);
  return !needs_restart;
}

static bool read_driver_name(DEVINST device, path_handler handle_path) {
  HKEY key;
  if (CM_Open_DevNode_Key(device, KEY_QUERY_VALUE, 0, RegDisposition_OpenExisting, &key, CM_REGISTRY_SOFTWARE)) {
    return false;
  }
  char path[4096] = "";
  DWORD size = sizeof path - 1;
  DWORD type;
  LSTATUS status = RegQueryValueExA(key, "OpenCLDriverName", NULL, &type, (BYTE *)path, &size);
  RegCloseKey(key);
  if (status != ERROR_SUCCESS || (type != REG_SZ && type != REG_MULTI_SZ)) {
    return false;
  }
  handle_path(path);
  return true;
}

static bool is_software_component(DEVINST device) {
  GUID class;
  ULONG size = sizeof class;
  return CM_Get_DevNode_Registry_PropertyW(device, CM_DRP_CLASSGUID, NULL, &class, &size, 0) == CR_SUCCESS &&
         IsEqualGUID(&class, &component_class);
}

static void read_first_component(DEVINST adapter, path_handler handle_path) {
  DEVINST child;
  for (CONFIGRET status = CM_Get_Child(&child, adapter, 0); status == CR_SUCCESS;
       status = CM_Get_Sibling(&child, child, 0)) {
    if (is_software_component(child) && is_device_usable(child) && read_driver_name(child, handle_path)) {
      return;
    }
  }
}

void enumerate_display_devices(path_handler handle_path) {
  WCHAR ids[MAX_ADAPTERS * MAX_DEVICE_ID_LEN] = L"";
  if (CM_Get_Device_ID_ListW(display_class, ids, ARRAYSIZE(ids), FILTER_PRESENT_DEVICES_OF_CLASS) != CR_SUCCESS) {
    return;
  }
  for (WCHAR *id = ids; *id; id += wcslen(id) + 1) {
    DEVINST adapter;
    if (CM_Locate_DevNodeW(&adapter, id, 0) == CR_SUCCESS && is_device_usable(adapter) &&
        !read_driver_name(adapter, handle_path)) {
      read_first_component(adapter, handle_path);
    }
  }
}

// The structures of the D3DKMT functions in gdi32, which mingw-w64 does not declare.
#ifndef GRAPHICS_KERNEL_H
#define GRAPHICS_KERNEL_H

#include <windows.h>

enum { QUERY_TYPE_REGISTRY = 48, REGISTRY_ADAPTER_KEY = 1, REGISTRY_TRANSLATE_PATH = 1 };
enum { REGISTRY_SUCCESS, REGISTRY_BUFFER_OVERFLOW, REGISTRY_FAILURE };

struct kernel_adapter {
  UINT handle;
  LUID luid;
  ULONG source_count;
  BOOL prefers_precise_regions;
};

struct kernel_adapter_list {
  ULONG count;
  struct kernel_adapter *adapters;
};

struct adapter_query {
  UINT handle;
  UINT type;
  void *data;
  UINT data_size;
};

struct registry_query {
  UINT key;
  UINT flags;
  WCHAR value_name[MAX_PATH];
  ULONG value_type;
  ULONG physical_adapter_index;
  ULONG output_size;
  UINT status;
  _Alignas(8) WCHAR output[MAX_PATH]; // the caller chooses the length
};

#endif

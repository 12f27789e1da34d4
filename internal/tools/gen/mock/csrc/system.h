// What differs between Linux and Windows, but for faults.h.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>
// The mock has constants of these names.
#undef CALLBACK
#undef IN
#undef OUT
#define BOOL BOOL_CLASS
#define BYTE BYTE_CLASS
#define CHAR CHAR_CLASS
#define HANDLE HANDLE_CLASS
#define LONG LONG_WAY

#define LOADER_NAME "OpenCL.dll"

static inline void *open_library(const char *path) { return LoadLibraryA(path); }
static inline void *find_export(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
static inline void *find_loader_export(const char *name) { return find_export(GetModuleHandleA(LOADER_NAME), name); }
static inline const char *get_file_name(const char *path) { return strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path; }

static inline const char *find_library_path(const void *address) {
	static char path[MAX_PATH];
	HMODULE library = NULL;
	GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address, &library);
	GetModuleFileNameA(library, path, sizeof path);
	return path;
}

// The C runtime cannot buffer by lines, and would end each with "\r\n".
static inline void prepare_stdout(void) { _setmode(_fileno(stdout), _O_BINARY); }

#else

#include <dlfcn.h>

#define LOADER_NAME "libOpenCL.so.1"

static inline void *open_library(const char *path) { return dlopen(path, RTLD_NOW | (strcmp(path, LOADER_NAME) ? 0 : RTLD_GLOBAL)); }
static inline void *find_export(void *library, const char *name) { return dlsym(library, name); }
static inline void *find_loader_export(const char *name) { return dlsym(RTLD_DEFAULT, name); }
static inline const char *get_file_name(const char *path) { return basename(path); }

static inline const char *find_library_path(const void *address) {
	Dl_info library;
	if (!dladdr(address, &library)) abort();
	return library.dli_fname;
}

static inline void prepare_stdout(void) { setlinebuf(stdout); }

#endif

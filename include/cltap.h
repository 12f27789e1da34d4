/* cltap.h puts a program's OpenCL calls inside its own traces.
 *
 *   cltap_set_parent("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
 *   cltap_range_begin("blur");
 *   clEnqueueNDRangeKernel(...);
 *   cltap_range_end();
 *   cltap_set_parent(NULL);
 *
 * Both settings belong to the calling thread, and strings are copied. The header is all there is to
 * it: link nothing but -ldl, and that only before glibc 2.34. Without cltap the calls do nothing.
 */
#ifndef CLTAP_H
#define CLTAP_H

#if defined(__linux__) && defined(__GNUC__)

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#ifdef __cplusplus
extern "C" {
#define CLTAP_NULL_ __null
#else
#define CLTAP_NULL_ NULL
#endif

/* Names that end in an underscore are private. Being weak, the variables are shared by all the
 * files of a program, so that a range may begin in one and end in another. */
#define CLTAP_SHARED_ __attribute__((weak, visibility("hidden")))
extern CLTAP_SHARED_ void *cltap_entries_[3];
extern CLTAP_SHARED_ __thread unsigned long cltap_misses_;
CLTAP_SHARED_ void *cltap_entries_[3];
CLTAP_SHARED_ __thread unsigned long cltap_misses_;

/* A setuid program must not load what its caller names. */
static __inline__ const char *cltap_getenv_(const char *variable) { return getauxval(AT_SECURE) ? CLTAP_NULL_ : getenv(variable); }

/* Opens the library if a variable lists it. */
static __inline__ void *cltap_listed_in_(const char *variable) {
  const char *list = cltap_getenv_(variable), *start = list ? strstr(list, "libcltap.so") : list;
  char path[1024] = "";
  if (!start) return CLTAP_NULL_;
  while (start > list && start[-1] != ':') start--;
  return strcspn(start, ":") < sizeof path ? dlopen(strncat(path, start, strcspn(start, ":")), RTLD_LAZY) : CLTAP_NULL_;
}

/* Opens the library that a folder's layer.icd names. */
static __inline__ void *cltap_registered_in_(const char *folder, const char *file) {
  char path[1024], *line;
  FILE *icd;
  if (!folder || !*folder || strlen(folder) + strlen(file) >= sizeof path) return CLTAP_NULL_;
  if (!(icd = fopen(strcat(strcpy(path, folder), file), "re"))) return CLTAP_NULL_;
  line = fgets(path, sizeof path, icd);
  fclose(icd);
  if (!line || !strstr(line, "libcltap.so")) return CLTAP_NULL_;
  line[strcspn(line, "\n")] = 0;
  return dlopen(line, RTLD_LAZY);
}

/* Opens the library that the loader is going to load. Until then the library only remembers. */
static __inline__ void *cltap_open_(void) {
  const char *folder = cltap_getenv_("OCL_ICD_VENDORS");
  void *library = dlopen("libcltap.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!folder || !*folder) folder = cltap_getenv_("OPENCL_VENDOR_PATH");
  if (!library) library = cltap_listed_in_("OPENCL_LAYERS");
  if (!library) library = cltap_listed_in_("OCL_ICD_FILENAMES");
  if (!library) library = cltap_registered_in_(folder && *folder ? folder : "/etc/OpenCL/vendors", "/layer.icd");
  return library ? library : cltap_registered_in_(cltap_getenv_("CONDA_PREFIX"), "/etc/OpenCL/vendors/layer.icd");
}

static __attribute__((noinline, cold, unused)) void cltap_look_(void) {
  static const char *const names[3] = {"cltap_api_set_parent", "cltap_api_range_begin", "cltap_api_range_end"};
  int i, saved_errno = errno;
  void *library = cltap_open_();
  /* From the last to the first, so that whoever can begin a range can also end it. */
  for (i = 2; library && i >= 0; i--) __atomic_store_n(&cltap_entries_[i], dlsym(library, names[i]), __ATOMIC_RELEASE);
  dlerror();
  errno = saved_errno;
}

/* Looking takes some microseconds, so a thread looks less and less often. */
static __inline__ void cltap_call_(int entry, const char *text) {
  void (*function)(const char *);
  void *symbol = __atomic_load_n(&cltap_entries_[entry], __ATOMIC_ACQUIRE);
  if (!symbol) {
    unsigned long misses = ++cltap_misses_;
    if ((misses & (misses - 1) & 0xffff) != 0) return;
    cltap_look_();
    symbol = __atomic_load_n(&cltap_entries_[entry], __ATOMIC_ACQUIRE);
  }
  memcpy(&function, &symbol, sizeof symbol);
  if (symbol) function(text);
}

/* Makes the span that a W3C traceparent names the parent of this thread's calls and ranges from
 * now on. NULL clears it. */
static __inline__ void cltap_set_parent(const char *traceparent) { cltap_call_(0, traceparent); }

/* Opens a span on this thread, inside any that is open already. */
static __inline__ void cltap_range_begin(const char *name) { cltap_call_(1, name); }

/* Closes this thread's innermost range, if there is one. */
static __inline__ void cltap_range_end(void) {
  void (*function)(void);
  void *symbol = __atomic_load_n(&cltap_entries_[2], __ATOMIC_ACQUIRE);
  if (!symbol && cltap_misses_ == 0) { /* the range may have begun in another shared library */
    cltap_misses_ = 1;
    cltap_look_();
    symbol = __atomic_load_n(&cltap_entries_[2], __ATOMIC_ACQUIRE);
  }
  memcpy(&function, &symbol, sizeof symbol);
  if (symbol) function();
}

#ifdef __cplusplus
}
#endif

#elif defined(_WIN64)

#include <string.h>

#ifdef __cplusplus
extern "C" {
#define CLTAP_NULL_ nullptr
#else
#define CLTAP_NULL_ NULL
#endif

/* These agree with windows.h, whose macros the program may not want. */
struct HINSTANCE__;
typedef long long(__stdcall *cltap_symbol_)();
__declspec(dllimport) struct HINSTANCE__ *__stdcall GetModuleHandleA(const char *);
__declspec(dllimport) struct HINSTANCE__ *__stdcall LoadLibraryA(const char *);
__declspec(dllimport) cltap_symbol_ __stdcall GetProcAddress(struct HINSTANCE__ *, const char *);
__declspec(dllimport) unsigned long __stdcall GetLastError(void);
__declspec(dllimport) void __stdcall SetLastError(unsigned long);

/* Names that end in an underscore are private. The variables are shared by all the files of a module. */
__declspec(selectany) cltap_symbol_ volatile cltap_entries_[3] = {CLTAP_NULL_};
__declspec(selectany) unsigned long volatile cltap_misses_ = 0;

/* Stores a function of kernelbase.dll, which saves the program from linking advapi32.dll. */
static __inline int cltap_find_system_function_(void *function, const char *name) {
  cltap_symbol_ symbol = GetProcAddress(GetModuleHandleA("kernelbase.dll"), name);
  memcpy(function, &symbol, sizeof symbol);
  return symbol != CLTAP_NULL_;
}

/* Opens the library that the loader is going to load as a layer. Until then the library only remembers. */
static __inline struct HINSTANCE__ *cltap_open_registered_(void) {
  const long long local_machine = -0x7ffffffeLL; /* HKEY_LOCAL_MACHINE */
  long(__stdcall * open_key)(long long, const char *, unsigned long, unsigned long, long long *);
  long(__stdcall * get_value)(long long, unsigned long, char *, unsigned long *, void *, void *, void *, void *);
  long(__stdcall * close_key)(long long);
  struct HINSTANCE__ *library = CLTAP_NULL_;
  long long key;
  unsigned long index;
  if (!cltap_find_system_function_(&open_key, "RegOpenKeyExA") || !cltap_find_system_function_(&get_value, "RegEnumValueA") ||
      !cltap_find_system_function_(&close_key, "RegCloseKey") ||
      open_key(local_machine, "SOFTWARE\\Khronos\\OpenCL\\Layers", 0, 1 /* KEY_QUERY_VALUE */, &key) != 0) {
    return library;
  }
  for (index = 0; !library; index++) {
    char path[1024];
    unsigned long length = sizeof path;
    if (get_value(key, index, path, &length, CLTAP_NULL_, CLTAP_NULL_, CLTAP_NULL_, CLTAP_NULL_) != 0) break;
    if (strstr(path, "\\cltap.dll")) library = LoadLibraryA(path);
  }
  close_key(key);
  return library;
}

/* Looking takes some microseconds, so the program looks less and less often. */
static __inline cltap_symbol_ cltap_find_entry_(int entry) {
  static const char *const names[3] = {"cltap_api_set_parent", "cltap_api_range_begin", "cltap_api_range_end"};
  struct HINSTANCE__ *library;
  unsigned long misses, saved_error;
  int i;
  if (cltap_entries_[entry]) return cltap_entries_[entry];
  misses = cltap_misses_ + 1;
  cltap_misses_ = misses;
  if ((misses & (misses - 1) & 0xffff) != 0) return CLTAP_NULL_;
  saved_error = GetLastError();
  library = GetModuleHandleA("cltap.dll");
  if (!library) library = cltap_open_registered_();
  /* From the last to the first, so that whoever can begin a range can also end it. */
  for (i = 2; library && i >= 0; i--) cltap_entries_[i] = GetProcAddress(library, names[i]);
  SetLastError(saved_error);
  return cltap_entries_[entry];
}

static __inline void cltap_call_(int entry, const char *text) {
  void (*function)(const char *);
  cltap_symbol_ symbol = cltap_find_entry_(entry);
  memcpy(&function, &symbol, sizeof symbol);
  if (symbol) function(text);
}

static __inline void cltap_set_parent(const char *traceparent) { cltap_call_(0, traceparent); }
static __inline void cltap_range_begin(const char *name) { cltap_call_(1, name); }
static __inline void cltap_range_end(void) { cltap_call_(2, CLTAP_NULL_); }

#ifdef __cplusplus
}
#endif

#else /* cltap runs on Linux and on 64-bit Windows. */

#define cltap_set_parent(traceparent) ((void)(traceparent))
#define cltap_range_begin(name) ((void)(name))
#define cltap_range_end() ((void)0)

#endif

#ifdef __cplusplus
namespace cltap {

/* A range that lasts as long as a scope: cltap::range blur("blur"); */
class range {
public:
  explicit range(const char *name) { cltap_range_begin(name); }
  ~range() { cltap_range_end(); }

private:
  range(const range &);
  range &operator=(const range &);
};

} /* namespace cltap */
#endif

#endif

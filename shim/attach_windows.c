// attach.h on Windows, and the DLL's life cycle. The library attaches to a loader as its layer, or under cltap run
// through its exports. Whichever the first call reaches first excludes the other, so no call is recorded twice.
//
// A program may unload a loader and load it again. The library holds no reference to it, and reuses its route.
#include "attach.h"

#include <windows.h>

#include "../layer/log.h"
#include "../layer/os.h"
#include "../layer/routes.h"
#include "_cgo_export.h"
#include "children.h"
#include "export_hooks.h"
#include "go_runtime.h"

struct attachment {
  void *loader_base; // NULL once the loader is unloaded
  bool uses_exports;
  struct route *route;
};

// Protects `attachments`. It is acquired under the loader lock, so its holder must not enter Go.
static os_mutex attachments_mutex = OS_MUTEX_INITIALIZER;
static struct attachment attachments[ROUTE_COUNT];
static bool is_under_run;

// A DLL named OpenCL.dll may call another: a wrapper calls the system's loader, and a driver may call a second loader.
// So exports are used for one loader only, and never beside a layer. The caller holds the lock.
static const struct attachment *find_conflict(bool uses_exports) {
  for (size_t i = 0; i < ARRAY_LENGTH(attachments); i++) {
    if (attachments[i].loader_base && (uses_exports || attachments[i].uses_exports)) {
      return &attachments[i];
    }
  }
  return NULL;
}

// Makes a route and its siblings lead to other functions, but for extension functions.
static void retarget_routes(struct route *first, void *const *next) {
  for (struct route *route = first; route; route = LOAD_ACQUIRE(route->sibling)) {
    set_next_functions(route, next, SLOT_COUNT);
  }
}

// Prepares the route of an unloaded loader for another.
static void reuse_routes(struct route *first, void *loader_base, void *const *next) {
  retarget_routes(first, next);
  for (struct route *route = first; route; route = LOAD_ACQUIRE(route->sibling)) {
    route->loader_base = loader_base;
    memset(&route->next[SLOT_COUNT], 0, (FUNCTION_COUNT - SLOT_COUNT) * sizeof *route->next);
  }
}

// Returns NULL if no route is left. The caller holds the lock.
static struct route *add_attachment(void *loader_base, bool uses_exports, void *const *next) {
  struct attachment *attachment = attachments;
  while (attachment < attachments + ARRAY_LENGTH(attachments) - 1 && attachment->loader_base) {
    attachment++;
  }
  // The functions that a loader returns by name lead into its layers, but not through its export table.
  void *intercepted_base = uses_exports ? NULL : loader_base;
  struct route *route = attachment->loader_base ? NULL : attachment->route;
  if (route) {
    reuse_routes(route, intercepted_base, next);
  } else {
    route = add_route(ATTACH_LAYER, intercepted_base, next, SLOT_COUNT);
  }
  if (route) {
    *attachment = (struct attachment){loader_base, uses_exports, route};
  }
  return route;
}

// Returns the route's table, or NULL if the loader's calls are not to be intercepted here. The caller is in Go.
static void **attach_in_go(void *loader_base, bool uses_exports, void *const *next) {
  if (!goStartTracing()) {
    return NULL;
  }
  os_lock(&attachments_mutex);
  const struct attachment *conflict = find_conflict(uses_exports);
  bool is_repeated = conflict && conflict->loader_base == loader_base && conflict->uses_exports == uses_exports;
  struct route *route = is_repeated ? conflict->route : NULL;
  if (!conflict) {
    route = add_attachment(loader_base, uses_exports, next);
  }
  os_unlock(&attachments_mutex);
  if (!conflict && route) {
    goAddAttachNote(uses_exports ? "exports" : "layer", (char *)os_get_image_path(loader_base));
  } else if (!conflict) {
    log_warning("not tracing a loader", "the process has too many platforms and loaders");
  }
  return route ? route->table : NULL;
}

static void **attach(void *loader_base, bool uses_exports, void *const *next) {
  if (!loader_base || !enter_go()) {
    return NULL;
  }
  void **table = attach_in_go(loader_base, uses_exports, next);
  leave_go();
  return table;
}

static void *const *attach_exports(void *loader_base, void *const *functions) {
  return attach(loader_base, true, functions);
}

void **attach_layer(void *loader, void **next) {
  static void *untraced_table[SLOT_COUNT];
  void **table = attach(os_get_image_base(loader), false, next);
  return table ? table : untraced_table;
}

// A loader that calls this is about to be unloaded, or the process is exiting. handle_unload tells which.
EXPORT cl_int clDeinitLayer(void) {
  return CL_SUCCESS;
}

static void handle_load(void *base, const char *path) {
  if (is_under_run) {
    hook_exports(base, path, attach_exports);
  }
}

// A driver can outlive its loader, and run the library's event callbacks, whose queries must then fail.
static void handle_unload(void *base) {
  os_lock(&attachments_mutex);
  for (size_t i = 0; i < ARRAY_LENGTH(attachments); i++) {
    if (attachments[i].loader_base == base) {
      attachments[i].loader_base = NULL;
      retarget_routes(attachments[i].route, unsupported_functions);
    }
  }
  os_unlock(&attachments_mutex);
  remove_export_hooks(base);
}

// cltap run calls this in its own process. Returns 0 or a Windows error.
EXPORT uint32_t cltap_trace_children(void) {
  uint32_t error = inject_into_children();
  return is_first_copy() ? error : 0; // An enclosing cltap run has loaded its own copy into this process.
}

static void attach_process(void) {
  static const struct os_image_observer observer = {handle_load, handle_unload};
  os_attach_process();
  is_under_run = GetEnvironmentVariableW(L"CLTAP_RUN", NULL, 0) > 1;
  os_watch_images(&observer);
  uint32_t error = is_under_run ? cltap_trace_children() : 0;
  if (error) {
    log_warning("child processes may go untraced", os_describe_error((int)error));
  }
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved) {
  struct os_thread_state thread_state = os_save_thread_state();
  if (reason == DLL_PROCESS_ATTACH) {
    attach_process();
  } else if (reason == DLL_THREAD_DETACH) {
    os_detach_thread();
  }
  os_restore_thread_state(thread_state);
  return TRUE;
}

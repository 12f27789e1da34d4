#include "trace_file.h"

#include <stdio.h>
#include <string.h>

#include "clock.h"
#include "exporter.h"
#include "file_thread.h"
#include "format_gen.h"
#include "log.h"
#include "os.h"
#include "settings.h"

enum { MAX_PATH_SIZE = 4200 };

// Protects `file`, `initial_header` and the slots, and serializes the file thread's tasks.
static os_mutex file_mutex = OS_MUTEX_INITIALIZER;

// Counts dropped calls until the file exists, and then becomes its header.
static struct file_header initial_header;

static struct {
  struct file_header *header; // mapped, or NULL before the file exists
  struct slot_layout layout;
  struct os_file handle;
  bool has_thread;        // the file thread
  bool stays_open;        // between tasks
  bool has_exporter_lock; // at the latest query
  uint64_t size;
  int64_t slots_until_snapshot;
  char path[MAX_PATH_SIZE];
} file;

static bool needs_pruning;
static bool needs_snapshot;
static bool has_warned;

static void reset_file(uint64_t process_start_time) {
  size_t description_size = strlen(settings.process_description);
  file.header = NULL;
  file.has_exporter_lock = false;
  file.size = sizeof initial_header + description_size + settings.schema_size;
  file.layout = reset_slots(file.size);
  file.slots_until_snapshot = file.layout.max_slot_count / 2;
  initial_header = (struct file_header){
      .version = FORMAT_VERSION,
      .chunk_size = file.layout.slot_size,
      .process_size = (uint32_t)description_size,
      .schema_size = (uint32_t)settings.schema_size,
      .first_slot = file.layout.first_slot_offset,
      .start = process_start_time,
      .pid = os_get_process_id(),
      .parent_pid = os_get_parent_process_id(),
  };
  memcpy(initial_header.magic, FILE_MAGIC, sizeof initial_header.magic);
}

void init_trace_file(void) {
  reset_file(settings.process_start_time);
}

struct slot_layout get_slot_layout(void) {
  return file.layout;
}

static void choose_file_name(void) {
  uint8_t *id = initial_header.id;
  if (!os_fill_random(id, sizeof initial_header.id)) {
    uint64_t time = get_system_time();
    memcpy(id, &time, sizeof time);
  }
  // A truncated path is too long to be created, which reports the error.
  (void)snprintf(file.path, sizeof file.path, "%s%u-%02x%02x%02x%02x" FILE_EXTENSION, settings.path_prefix,
                 initial_header.pid, id[0], id[1], id[2], id[3]);
}

static int create_file(void) {
  const struct os_buffer contents[] = {
      {&initial_header, sizeof initial_header},
      {settings.process_description, initial_header.process_size},
      {settings.schema, settings.schema_size},
  };
  int error = os_create_file(&file.handle, file.path, contents, ARRAY_LENGTH(contents));
  if (error) {
    return error;
  }
  void *header = NULL;
  error = os_map_file(&file.handle, 0, sizeof initial_header, &header);
  if (error) {
    os_close_file(&file.handle);
    os_remove_file(file.path);
    return error;
  }
  // Truncating a mapped file would kill the program with SIGBUS.
  if (file.stays_open) {
    os_make_file_read_only(&file.handle);
  }
  STORE_RELEASE(file.header, header);
  return 0;
}

static int map_slots(struct run *run) {
  uint64_t offset = file.layout.first_slot_offset + (uint64_t)run->slots.first * file.layout.slot_size;
  int error = os_check_file(&file.handle, file.size);
  if (error) {
    return error;
  }
  error = os_reserve_file_range(&file.handle, offset, run->size);
  if (error) {
    return error;
  }
  file.size = MAX(file.size, offset + run->size);
  STORE_RELAXED(file.header->slots, MAX(file.header->slots, run->slots.first + run->slots.count));
  return os_map_file(&file.handle, offset, run->size, (void **)&run->address);
}

// See internal/tracedir/usage.go. Only a trace directory with many files has a directory for markers.
static void create_marker(void) {
  static char path[MAX_PATH_SIZE]; // The caller holds the lock, and may have a small stack.
  const char *name_suffix = file.path + strlen(settings.path_prefix);
  int suffix_length = (int)(strlen(name_suffix) - strlen(FILE_EXTENSION));
  (void)snprintf(path, sizeof path, "%s%.*s", settings.marker_prefix, suffix_length, name_suffix);
  (void)os_create_empty_file(path);
}

static int run_create_task(void *unused) {
  int error = create_file();
  if (!error && settings.marker_prefix) {
    create_marker();
  }
  if (!error && !file.stays_open) {
    os_close_file(&file.handle);
  }
  return error;
}

// Also queries the exporter's lock. `run` may be NULL.
static int run_map_task(void *run) {
  int error = file.stays_open ? 0 : os_reopen_file(&file.handle, file.path);
  if (error) {
    return error;
  }
  if (settings.exporter_path) {
    file.has_exporter_lock = os_has_daemon_lock(&file.handle);
  }
  error = run ? map_slots(run) : 0;
  if (!file.stays_open) {
    os_close_file(&file.handle);
  }
  return error;
}

static int run_task(int (*task)(void *argument), void *argument) {
  return file.has_thread ? run_on_file_thread(task, argument) : task(argument);
}

// The exporter starts on the program's thread, whose standard error it shares, and before any run is mapped.
static int start_file(void) {
  choose_file_name();
  file.has_thread = start_file_thread();
  file.stays_open = file.has_thread || OS_KEEPS_FILES_OPEN;
  int error = run_task(run_create_task, NULL);
  if (!error) {
    start_exporter(file.path, file.header);
  }
  return error;
}

static void schedule_snapshot(uint32_t taken_slot_count) {
  file.slots_until_snapshot -= taken_slot_count;
  if (file.layout.max_slot_count != 0 && file.slots_until_snapshot <= 0) {
    file.slots_until_snapshot = file.layout.max_slot_count / 4;
    STORE_RELAXED(needs_snapshot, true);
  }
}

static int map_run_locked(struct run *run, size_t size) {
  *run = (struct run){.slots = find_slots((uint32_t)MAX(size / file.layout.slot_size, 1))};
  run->size = (size_t)run->slots.count * file.layout.slot_size;
  if (run->size == 0) {
    return ERROR_NO_SLOT;
  }
  int error = file.header ? 0 : start_file();
  if (!error) {
    error = run_task(run_map_task, run);
    update_exporter_state(file.has_exporter_lock, file.path);
  }
  if (!error) {
    take_slots(run->slots);
    schedule_snapshot(run->slots.count);
  }
  return error;
}

int map_run(struct run *run, size_t size) {
  if (LOAD_RELAXED(needs_pruning) && EXCHANGE(needs_pruning, false)) {
    settings.prune_directory();
  }
  os_lock(&file_mutex);
  int error = map_run_locked(run, size);
  os_unlock(&file_mutex);
  if (error) {
    return error;
  }
  if (run->slots.count > 1) {
    os_prefault(run->address, run->size);
  }
  for (size_t offset = 0; run->slots.is_reused && offset < run->size; offset += file.layout.slot_size) {
    struct chunk_header *chunk = (struct chunk_header *)(run->address + offset);
    STORE_RELEASE(chunk->used, 0);
  }
  return 0;
}

// A signal handler may exit while its thread holds the lock, and a child of a raw fork has no file thread.
__attribute__((destructor)) static void finish_export(void) {
  if (!settings.exporter_path) {
    return;
  }
  struct os_thread_state state = os_save_thread_state();
  if (os_try_lock(&file_mutex)) {
    if (file.header && initial_header.pid == os_get_process_id() && run_task(run_map_task, NULL) == 0) {
      update_exporter_state(file.has_exporter_lock, file.path);
    }
    os_unlock(&file_mutex);
  }
  wait_for_exporter();
  os_restore_thread_state(state);
}

void release_run(const struct run *run) {
  os_lock(&file_mutex);
  release_slots(run->slots);
  os_unlock(&file_mutex);
}

// The address is cleared first, so that a child forked meanwhile never unmaps what has replaced the run.
void unmap_run(struct run *run) {
  uint8_t *address = EXCHANGE(run->address, NULL);
  if (address) {
    os_unmap(address, run->size);
  }
}

// Returns the header that counters are stored in. The caller holds the lock.
static struct file_header *get_header(void) {
  return file.header ? file.header : &initial_header;
}

bool has_slot_for_new_stream(void) {
  struct file_header *header = LOAD_ACQUIRE(file.header);
  return !header || file.layout.max_slot_count == 0 || LOAD_RELAXED(header->lanes) < file.layout.max_slot_count / 2;
}

void count_new_stream(bool is_thread_stream) {
  uint64_t unset = 0;
  if (is_thread_stream) {
    COMPARE_AND_SWAP(file.header->first_call_time, unset, get_system_time());
  }
  ADD_AND_FETCH(file.header->lanes, 1);
}

bool take_snapshot_request(void) {
  return LOAD_RELAXED(needs_snapshot) && EXCHANGE(needs_snapshot, false);
}

// A peak before the file exists is kept only if the memory is still held at a later allocation.
void raise_peak_memory(uint64_t byte_count) {
  struct file_header *header = LOAD_ACQUIRE(file.header);
  uint64_t peak = header ? LOAD_RELAXED(header->peak_memory) : UINT64_MAX;
  while (peak < byte_count && !COMPARE_AND_SWAP(header->peak_memory, peak, byte_count)) {
    // Another thread has raised it.
  }
}

void count_dropped_call(void) {
  struct file_header *header = LOAD_ACQUIRE(file.header);
  if (header) {
    ADD_AND_FETCH(header->dropped, 1);
    return;
  }
  os_lock(&file_mutex);
  ADD_AND_FETCH(get_header()->dropped, 1);
  os_unlock(&file_mutex);
}

void count_unnamed_object(void) {
  os_lock(&file_mutex);
  get_header()->unnamed++;
  os_unlock(&file_mutex);
}

static const char *describe_error(int error) {
  switch (error) {
  case ERROR_NO_SLOT:
    return "too many threads for CLTAP_TRACE_LIMIT";
  case ERROR_NO_MEMORY:
    return "out of memory";
  default:
    return os_describe_error(error);
  }
}

void report_write_error(int error) {
  const char *reason = describe_error(error);
  os_lock(&file_mutex);
  struct file_header *header = get_header();
  strncpy((char *)header->drop_reason, reason, sizeof header->drop_reason - 1);
  os_unlock(&file_mutex);
  if (!EXCHANGE(has_warned, true)) {
    log_warning("calls are missing from the trace, which cannot be written", reason);
  }
}

void lock_trace_file(void) {
  os_lock(&file_mutex);
}

void unlock_trace_file(void) {
  os_unlock(&file_mutex);
}

void reset_trace_file_after_fork(void) {
  if (file.header) {
    os_unmap(file.header, sizeof *file.header);
  }
  reset_file_thread_after_fork();
  reset_file(get_system_time());
  needs_snapshot = false;
  needs_pruning = settings.prune_directory != NULL;
}

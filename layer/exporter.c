#include "exporter.h"

#include "clock.h"
#include "log.h"
#include "os.h"
#include "settings.h"

#define DRAIN_TIMEOUT (10 * SECOND)
#define DRAIN_POLL_INTERVAL (10 * MILLISECOND)

static struct os_daemon exporter;
static struct file_header *exported_header;
static bool had_lock;

void start_exporter(char *trace_path, struct file_header *header) {
  if (!settings.exporter_path) {
    return;
  }
  had_lock = false;
  char *arguments[] = {settings.exporter_path, "export", "--follow", "--detached", trace_path, NULL};
  struct os_daemon daemon = {
      .arguments = arguments, .lock_path = trace_path, .mapping = header, .mapping_size = sizeof *header};
  if (os_start_daemon(&daemon) != 0) {
    log_warning("cannot start the exporter", settings.exporter_path);
    return;
  }
  exporter.supervisor_id = daemon.supervisor_id;
  exported_header = header;
}

void update_exporter_state(bool has_lock, const char *trace_path) {
  if (had_lock && !has_lock) {
    log_warning("the exporter has ended, so the rest of the trace is left for cltap export", trace_path);
  }
  had_lock = has_lock;
}

void wait_for_exporter(void) {
  if (os_get_process_id() != 1 || os_has_daemon_exited(&exporter)) {
    return;
  }
  STORE_RELEASE(exported_header->finished, 1);
  uint64_t deadline = get_system_time() + DRAIN_TIMEOUT;
  while (!os_has_daemon_exited(&exporter) && get_system_time() < deadline) {
    os_sleep(DRAIN_POLL_INTERVAL);
  }
}

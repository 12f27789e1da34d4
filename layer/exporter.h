// The detached cltap that exports a trace file while it is written.
#ifndef CLTAP_EXPORTER_H
#define CLTAP_EXPORTER_H

#include "base.h"
#include "format_gen.h"

// Does nothing unless settings.exporter_path is set. `header` is the mapped header of the file at `trace_path`.
void start_exporter(char *trace_path, struct file_header *header);

// Takes whether the exporter's lock on the trace file is held, and warns once if it was held before and is not now.
void update_exporter_state(bool has_lock, const char *trace_path);

// When a container's first process exits, the kernel kills every other. So that process waits for its exporter.
void wait_for_exporter(void);

#endif

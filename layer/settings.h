// What Go decides before recording starts. Nothing changes it afterwards.
#ifndef CLTAP_SETTINGS_H
#define CLTAP_SETTINGS_H

#include "base.h"

enum device_time {
  DEVICE_TIME_OFF,
  DEVICE_TIME_SAMPLE,
  DEVICE_TIME_ALL,
};

struct settings {
  enum device_time device_time;
  bool synchronizes_commands;
  bool saves_programs;
  bool records_stacks;
  // False under a limit on threads, where a helper thread could take one that the program needs.
  bool may_start_threads;
  uint64_t trace_size_limit; // in bytes; 0 is no limit
  uint64_t process_start_time;
  char *path_prefix;   // of the trace file
  char *marker_prefix; // of the file that tells pruning of a new trace, or NULL
  char *process_description;
  const char *schema;
  size_t schema_size;
  char *exporter_path; // of the cltap to start for each trace file, or NULL
  // Prunes the trace directory before a forked child adds its file. May be NULL.
  void (*prune_directory)(void);
};

extern HIDDEN struct settings settings;

#endif

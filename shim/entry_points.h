// The functions by which C enters Go. Loaders find the exported ones by name; see exports.map.
#ifndef CLTAP_ENTRY_POINTS_H
#define CLTAP_ENTRY_POINTS_H

const char *get_library_path(void);
// Returns a function for settings.prune_directory.
void *get_directory_pruner(void);

#endif

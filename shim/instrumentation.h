// Connects the instrumentation, which is a library of its own, to the recorder. See instrument/interface.h.
#ifndef CLTAP_INSTRUMENTATION_H
#define CLTAP_INSTRUMENTATION_H

#include "../layer/base.h"

// Calls the instrumentation's entry point, an instrument_table_fn.
bool instrument_table(uintptr_t entry_point, const char *features, uintptr_t *table, size_t slot_count);

#endif

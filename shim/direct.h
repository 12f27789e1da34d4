// Traces a vendor library that the program calls without a loader. See preload/interface.h.
#ifndef CLTAP_DIRECT_H
#define CLTAP_DIRECT_H

#include "../layer/base.h"
#include "../preload/interface.h"

extern HIDDEN const struct direct_services direct_services;

#endif

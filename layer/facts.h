// Records what the driver says about a call's objects, from which a reader explains a failure.
// internal/opencl/api/facts.go lists the queries.
#ifndef CLTAP_FACTS_H
#define CLTAP_FACTS_H

#include "call.h"

#define NO_ARGUMENT_INDEX UINT32_MAX

// Asks about the call's objects, and then about those that the results name. No record may be open.
// `argument_index` is that of the kernel argument which the call sets, or NO_ARGUMENT_INDEX.
COLD void record_facts(struct call call, enum fact_trigger trigger, cl_uint argument_index);

#endif

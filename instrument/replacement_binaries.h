// The binaries of a modified program. The program receives those of the original, which it may store on disk. If it
// creates a program from them in the same process, the driver receives those of the modified program.
#ifndef CLTAP_INSTRUMENT_REPLACEMENT_BINARIES_H
#define CLTAP_INSTRUMENT_REPLACEMENT_BINARIES_H

#include "replacement_recipes.h"

// Returns a copy of `originals` with the modified binaries, or NULL if the program has received none of them.
struct code *find_modified_binaries(const struct code *originals);

#endif

// How the library comes between a loader and its drivers. Each operating system has an implementation of its own.
#ifndef CLTAP_ATTACH_H
#define CLTAP_ATTACH_H

// Returns the dispatch table for the loader at the address `loader`, which fills the slots that are NULL. `next` has
// the SLOT_COUNT functions beneath the layer, and may be changed.
void **attach_layer(void *loader, void **next);

#endif

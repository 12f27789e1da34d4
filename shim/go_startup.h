// Starts the Go runtime on the calling thread, in place of the thread that runtime/cgo would create.
#ifndef CLTAP_GO_STARTUP_H
#define CLTAP_GO_STARTUP_H

// Returns once every package is initialized.
void initialize_go_runtime(void);

#endif

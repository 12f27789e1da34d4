// The C library's functions that this library calls. The references are weak and have no version, so that any
// dynamically linked program can load it.
#ifndef CLTAP_PRELOAD_LIBC_H
#define CLTAP_PRELOAD_LIBC_H

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#pragma weak __errno_location
#pragma weak dl_iterate_phdr
#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym
#pragma weak getauxval
#pragma weak mprotect

#endif

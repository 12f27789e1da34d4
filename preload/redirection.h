// Makes the references to a vendor library's functions point to trampolines.
#ifndef CLTAP_PRELOAD_REDIRECTION_H
#define CLTAP_PRELOAD_REDIRECTION_H

#include "registry.h"

bool has_redirected_symbols(const struct image *image);
// Changes the values of the image's OpenCL symbols, and so the result of every later lookup: dlsym, lazy binding and
// the relocation of later libraries. Lists the functions in `vendor`.
void redirect_symbols(const struct image *image, struct vendor *vendor);
// Changes the image's references that the dynamic linker has bound to another image's vendor functions already.
void redirect_bound_references(const struct image *image);

#endif

// The loaded images that take part in OpenCL calls. Only a scan modifies them, under the dynamic linker's lock.
#ifndef CLTAP_PRELOAD_REGISTRY_H
#define CLTAP_PRELOAD_REGISTRY_H

#include "image.h"
#include "interface.h"

// The assembler reads this one.
#define MAX_VENDOR_COUNT 8
enum { MAX_KNOWN_IMAGE_COUNT = 64 };

enum image_role {
  ROLE_NONE,
  ROLE_LOADER,
  ROLE_ICD, // a driver for loaders, which may forward its calls to a vendor library
  ROLE_VENDOR,
};

struct known_image {
  enum image_role role; // ROLE_NONE in a free element. It is stored last.
  bool is_loaded;       // the current scan has seen it
  struct address_range range;
  struct vendor *vendor; // for ROLE_VENDOR
};

struct vendor {
  struct known_image *image; // NULL in a free element
  bool is_used_by_loader;
  struct vendor_library library;
};

extern HIDDEN struct vendor vendors[MAX_VENDOR_COUNT];
extern HIDDEN struct address_range executable_range;

// Takes no lock. Returns NULL if no known image holds the address.
struct known_image *find_known_image(uintptr_t address);
// Returns NULL if the registry is full. A vendor has no functions yet.
struct known_image *add_known_image(struct address_range range, enum image_role role);
void remove_known_image(struct known_image *image);
// Removes the images whose is_loaded is false, and clears it in the others.
void remove_unloaded_images(void);

#endif

// A recipe holds what the program passed to create and to build one program object, before any replacement. So the
// original can be built again when the program asks for binaries.
#ifndef CLTAP_INSTRUMENT_REPLACEMENT_RECIPES_H
#define CLTAP_INSTRUMENT_REPLACEMENT_RECIPES_H

#include "replacement_rules.h"

// Source and IL are one piece. Binaries are one piece for each device.
struct code {
  cl_uint piece_count;
  size_t *sizes;
  unsigned char **pieces;
  cl_device_id *devices; // of binaries
};

enum recipe_step { STEP_SOURCE, STEP_BINARY, STEP_IL, STEP_BUILD, STEP_COMPILE, STEP_LINK };

// The arguments of a build, a compilation or a link.
struct build_request {
  cl_uint device_count;
  const cl_device_id *devices;
  const char *options;
  cl_uint input_count; // of the headers, or of the programs to link
  const cl_program *inputs;
  const char **header_names;
};

// A recipe does not change once it is bound to a handle, except for its reference count and `binaries`.
struct recipe {
  unsigned reference_count;
  enum recipe_step step;
  uint64_t code_hash;
  const struct rule *rule; // that was applied in this step, or NULL
  bool is_modified;        // an edit went into this step or an earlier one
  struct code *code;       // of a step that creates
  struct code *binaries;   // of the original, once they have been requested

  struct recipe *creation; // of a build or a compilation
  cl_uint device_count;
  cl_device_id *devices;
  char *options;
  cl_uint input_count;
  struct recipe **inputs; // an element is NULL for a program of unknown origin
  char **header_names;
};

// These allocate, and return NULL if memory is exhausted. `devices` may be NULL. With `pieces` NULL they are zeroed.
struct code *create_code(cl_uint piece_count, const size_t *sizes, const unsigned char *const *pieces,
                         const cl_device_id *devices);
// Takes over `code`, which may be NULL.
struct recipe *create_code_recipe(enum recipe_step step, struct code *code);
// `program` is NULL for a link. Also returns NULL for a program of unknown origin, or an invalid `request`.
struct recipe *create_build_recipe(enum recipe_step step, cl_program program, const struct build_request *request);

// These accept NULL.
void free_code(struct code *code);
void release_recipe(struct recipe *recipe);

uint64_t hash_bytes(const void *bytes, size_t size);

// Makes `recipe` that of `program`. Either may be NULL. The caller keeps its reference.
void bind_recipe(cl_program program, struct recipe *recipe);
// Returns a new reference, or NULL.
struct recipe *find_recipe(cl_program program);

// Returns a new program object without any edit, or NULL if the driver refuses a step.
cl_program build_original(const struct driver *driver, cl_context context, const struct recipe *recipe);

#endif

#include "replacement_binaries.h"

#include <stdlib.h>
#include <string.h>

#include "os.h"
#include "replacement.h"

// One device's binary of a modified program. It is never freed, since the program may use its original at any time.
struct substitute {
  struct table_entry entry; // whose handle is the hash of the original
  size_t size;
  unsigned char bytes[];
};

static void *substitutes; // LOCK_STATE protects it

static const void *get_substitute_key(const struct code *originals, cl_uint index) {
  return (const void *)(uintptr_t)hash_bytes(originals->pieces[index], originals->sizes[index]);
}

// Returns the program's devices, with pieces of size 0, or NULL.
static struct code *query_devices(const struct driver *driver, cl_program program) {
  cl_uint count = 0;
  NEXT(driver, clGetProgramInfo)(program, CL_PROGRAM_NUM_DEVICES, sizeof count, &count, NULL);
  size_t *sizes = calloc((size_t)count + 1, sizeof *sizes);
  struct code *code = sizes ? create_code(count, sizes, NULL, NULL) : NULL;
  free(sizes);
  if (code && NEXT(driver, clGetProgramInfo)(program, CL_PROGRAM_DEVICES, count * sizeof *code->devices, code->devices,
                                             NULL) != CL_SUCCESS) {
    free_code(code);
    return NULL;
  }
  return code;
}

// Returns NULL on failure.
static struct code *query_binaries(const struct driver *driver, cl_program program) {
  struct code *layout = query_devices(driver, program);
  struct code *code = NULL;
  if (layout && NEXT(driver, clGetProgramInfo)(program, CL_PROGRAM_BINARY_SIZES, layout->piece_count * sizeof(size_t),
                                               layout->sizes, NULL) == CL_SUCCESS) {
    code = create_code(layout->piece_count, layout->sizes, NULL, layout->devices);
  }
  free_code(layout);
  if (code && NEXT(driver, clGetProgramInfo)(program, CL_PROGRAM_BINARIES, code->piece_count * sizeof *code->pieces,
                                             code->pieces, NULL) != CL_SUCCESS) {
    free_code(code);
    return NULL;
  }
  return code;
}

// Returns the index of the device's piece in `code`, which may be NULL, or -1.
static int find_piece(const struct code *code, cl_device_id device) {
  for (cl_uint i = 0; code && i < code->piece_count; i++) {
    if (code->devices[i] == device && code->sizes[i] > 0) {
      return (int)i;
    }
  }
  return -1;
}

static void add_substitutes(const struct code *originals, const struct code *modified) {
  for (cl_uint i = 0; i < originals->piece_count; i++) {
    int index = originals->sizes[i] > 0 ? find_piece(modified, originals->devices[i]) : -1;
    struct substitute *substitute = index >= 0 ? malloc(sizeof *substitute + modified->sizes[index]) : NULL;
    if (!substitute) {
      continue;
    }
    substitute->entry = (struct table_entry){.handle = get_substitute_key(originals, i)};
    substitute->size = modified->sizes[index];
    memcpy(substitute->bytes, modified->pieces[index], substitute->size);
    os_lock(LOCK_STATE);
    bool is_added = add_entry(&substitutes, &substitute->entry);
    os_unlock(LOCK_STATE);
    if (!is_added) {
      free(substitute);
    }
  }
}

struct code *find_modified_binaries(const struct code *originals) {
  size_t *sizes = calloc(originals->piece_count, sizeof *sizes);
  const unsigned char **pieces = calloc(originals->piece_count, sizeof *pieces);
  bool has_substitute = false;
  for (cl_uint i = 0; sizes && pieces && i < originals->piece_count; i++) {
    const void *key = get_substitute_key(originals, i);
    os_lock(LOCK_STATE);
    const struct substitute *substitute = find_entry(&substitutes, key);
    os_unlock(LOCK_STATE);
    has_substitute |= substitute != NULL;
    sizes[i] = substitute ? substitute->size : originals->sizes[i];
    pieces[i] = substitute ? substitute->bytes : originals->pieces[i];
  }
  struct code *code = has_substitute ? create_code(originals->piece_count, sizes, pieces, originals->devices) : NULL;
  free(sizes);
  free(pieces);
  return code;
}

// Returns NULL if the original does not build.
static const struct code *get_original_binaries(const struct driver *driver, cl_program program,
                                                struct recipe *recipe) {
  struct code *stored = LOAD_ACQUIRE(recipe->binaries);
  if (stored) {
    return stored;
  }
  cl_context context = NULL;
  NEXT(driver, clGetProgramInfo)(program, CL_PROGRAM_CONTEXT, sizeof context, &context, NULL);
  cl_program original = build_original(driver, context, recipe);
  if (!original) {
    return NULL;
  }
  struct code *binaries = query_binaries(driver, original);
  NEXT(driver, clReleaseProgram)(original);
  if (!binaries || !COMPARE_AND_SWAP(recipe->binaries, stored, binaries)) {
    free_code(binaries);
    return stored;
  }
  struct code *modified = query_binaries(driver, program);
  add_substitutes(binaries, modified);
  free_code(modified);
  return binaries;
}

// `value` has an element for each of the devices in `layout`. A device without an original binary has the size 0.
static void copy_binaries(const struct code *originals, const struct code *layout, cl_uint query, void *value) {
  for (cl_uint i = 0; i < layout->piece_count; i++) {
    int index = find_piece(originals, layout->devices[i]);
    if (query == CL_PROGRAM_BINARY_SIZES) {
      ((size_t *)value)[i] = index >= 0 ? originals->sizes[index] : 0;
    } else if (index >= 0 && ((void **)value)[i]) {
      memcpy(((void **)value)[i], originals->pieces[index], originals->sizes[index]);
    }
  }
}

static cl_int answer_binary_query(const struct driver *driver, cl_program program, struct recipe *recipe, cl_uint query,
                                  size_t capacity, void *value, size_t *size) {
  struct code *layout = query_devices(driver, program);
  if (!layout) {
    return CL_OUT_OF_HOST_MEMORY;
  }
  size_t required_size = layout->piece_count * sizeof(size_t);
  cl_int status = capacity < required_size ? CL_INVALID_VALUE : CL_SUCCESS;
  if (status == CL_SUCCESS) {
    recorder.mute_notifications();
    copy_binaries(get_original_binaries(driver, program, recipe), layout, query, value);
    recorder.unmute_notifications();
  }
  if (status == CL_SUCCESS && size) {
    *size = required_size;
  }
  free_code(layout);
  return status;
}

cl_int replace_clGetProgramInfo(const struct driver *driver, cl_program program, cl_uint query, size_t capacity,
                                void *value, size_t *size) {
  bool reads_binaries = value && (query == CL_PROGRAM_BINARY_SIZES || query == CL_PROGRAM_BINARIES);
  struct recipe *recipe = reads_binaries ? find_recipe(program) : NULL;
  cl_int status;
  if (recipe && recipe->is_modified) {
    status = answer_binary_query(driver, program, recipe, query, capacity, value, size);
  } else {
    status = NEXT(driver, clGetProgramInfo)(program, query, capacity, value, size);
  }
  release_recipe(recipe);
  return status;
}

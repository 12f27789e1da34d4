#include "replacement_recipes.h"

#include <stdlib.h>
#include <string.h>

#include "../layer/hash.h"
#include "os.h"
#include "replacement.h"

struct binding {
  struct table_entry entry;
  struct recipe *recipe;
};

static void *bindings; // LOCK_STATE protects it, and each binding

uint64_t hash_bytes(const void *bytes, size_t size) {
  struct hash_state state;
  init_hash(&state);
  update_hash(&state, bytes, size);
  return finish_hash(&state);
}

void free_code(struct code *code) {
  if (!code) {
    return;
  }
  for (cl_uint i = 0; code->pieces && i < code->piece_count; i++) {
    free(code->pieces[i]);
  }
  free(code->pieces);
  free(code->sizes);
  free(code->devices);
  free(code);
}

struct code *create_code(cl_uint piece_count, const size_t *sizes, const unsigned char *const *pieces,
                         const cl_device_id *devices) {
  struct code *code = piece_count > 0 ? calloc(1, sizeof *code) : NULL;
  if (!code) {
    return NULL;
  }
  code->piece_count = piece_count;
  code->sizes = calloc(piece_count, sizeof *code->sizes);
  code->pieces = calloc(piece_count, sizeof *code->pieces);
  code->devices = calloc(piece_count, sizeof *code->devices);
  bool is_allocated = code->sizes && code->pieces && code->devices;
  for (cl_uint i = 0; is_allocated && i < piece_count; i++) {
    code->sizes[i] = sizes[i];
    code->devices[i] = devices ? devices[i] : NULL;
    code->pieces[i] = calloc(sizes[i] + 1, 1);
    is_allocated = code->pieces[i] != NULL;
    if (is_allocated && pieces) {
      memcpy(code->pieces[i], pieces[i], sizes[i]);
    }
  }
  if (!is_allocated) {
    free_code(code);
    return NULL;
  }
  return code;
}

static struct recipe *retain_recipe(struct recipe *recipe) {
  if (recipe) {
    ADD_AND_FETCH(recipe->reference_count, 1);
  }
  return recipe;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is that of the program's nested links.
void release_recipe(struct recipe *recipe) {
  if (!recipe || ADD_AND_FETCH(recipe->reference_count, -1) > 0) {
    return;
  }
  for (cl_uint i = 0; i < recipe->input_count; i++) {
    release_recipe(recipe->inputs[i]);
    free(recipe->header_names[i]);
  }
  release_recipe(recipe->creation);
  free_code(recipe->code);
  free_code(recipe->binaries);
  free(recipe->devices);
  free(recipe->options);
  free(recipe->inputs);
  free(recipe->header_names);
  free(recipe);
}

struct recipe *create_code_recipe(enum recipe_step step, struct code *code) {
  struct recipe *recipe = code ? malloc(sizeof *recipe) : NULL;
  if (!recipe) {
    free_code(code);
    return NULL;
  }
  struct hash_state state;
  init_hash(&state);
  for (cl_uint i = 0; i < code->piece_count; i++) {
    update_hash(&state, code->pieces[i], code->sizes[i]);
  }
  *recipe = (struct recipe){.reference_count = 1, .step = step, .code_hash = finish_hash(&state), .code = code};
  return recipe;
}

static bool copy_request(struct recipe *recipe, const struct build_request *request) {
  recipe->options = strdup(request->options ? request->options : "");
  recipe->devices = calloc((size_t)request->device_count + 1, sizeof *recipe->devices);
  recipe->inputs = calloc((size_t)request->input_count + 1, sizeof *recipe->inputs);
  recipe->header_names = calloc((size_t)request->input_count + 1, sizeof *recipe->header_names);
  if (!recipe->options || !recipe->devices || !recipe->inputs || !recipe->header_names) {
    return false;
  }
  recipe->device_count = request->device_count;
  for (cl_uint i = 0; i < request->device_count; i++) {
    recipe->devices[i] = request->devices[i];
  }
  recipe->input_count = request->input_count;
  for (cl_uint i = 0; i < request->input_count; i++) {
    recipe->inputs[i] = find_recipe(request->inputs[i]);
    recipe->is_modified |= recipe->inputs[i] && recipe->inputs[i]->is_modified;
    if (request->header_names && request->header_names[i]) {
      recipe->header_names[i] = strdup(request->header_names[i]);
    }
  }
  return true;
}

// internal/command/programs computes the same value.
static uint64_t hash_link_inputs(const struct recipe *link) {
  uint64_t hash = 0;
  for (cl_uint i = 0; i < link->input_count; i++) {
    hash = (hash + (link->inputs[i] ? link->inputs[i]->code_hash : 0)) * HASH_MULTIPLIER;
  }
  return hash;
}

// Returns a new reference to the step that created the program, or NULL.
static struct recipe *find_creation(cl_program program) {
  struct recipe *latest = find_recipe(program);
  if (!latest || !latest->creation) {
    return latest;
  }
  struct recipe *creation = retain_recipe(latest->creation);
  release_recipe(latest);
  return creation;
}

struct recipe *create_build_recipe(enum recipe_step step, cl_program program, const struct build_request *request) {
  if ((request->device_count > 0 && !request->devices) || (request->input_count > 0 && !request->inputs)) {
    return NULL;
  }
  struct recipe *recipe = malloc(sizeof *recipe);
  if (!recipe) {
    return NULL;
  }
  *recipe = (struct recipe){.reference_count = 1, .step = step, .creation = find_creation(program)};
  if ((step != STEP_LINK && !recipe->creation) || !copy_request(recipe, request)) {
    release_recipe(recipe);
    return NULL;
  }
  recipe->code_hash = recipe->creation ? recipe->creation->code_hash : hash_link_inputs(recipe);
  recipe->is_modified |= recipe->creation && recipe->creation->is_modified;
  return recipe;
}

void bind_recipe(cl_program program, struct recipe *recipe) {
  struct binding *added = program && recipe ? malloc(sizeof *added) : NULL;
  if (!added) {
    return;
  }
  *added = (struct binding){{.handle = program, .program_reference_count = 1}, NULL};
  struct recipe *unbound = NULL;
  os_lock(LOCK_STATE);
  struct binding *binding = add_entry(&bindings, &added->entry) ? added : find_entry(&bindings, program);
  if (binding) {
    unbound = binding->recipe;
    binding->recipe = retain_recipe(recipe);
  }
  os_unlock(LOCK_STATE);
  if (binding != added) {
    free(added);
  }
  release_recipe(unbound);
}

struct recipe *find_recipe(cl_program program) {
  os_lock(LOCK_STATE);
  const struct binding *binding = find_entry(&bindings, program);
  struct recipe *recipe = binding ? retain_recipe(binding->recipe) : NULL;
  os_unlock(LOCK_STATE);
  return recipe;
}

cl_int replace_clRetainProgram(const struct driver *driver, cl_program program) {
  os_lock(LOCK_STATE);
  struct binding *binding = find_entry(&bindings, program);
  if (binding) {
    binding->entry.program_reference_count++;
  }
  os_unlock(LOCK_STATE);
  return NEXT(driver, clRetainProgram)(program);
}

cl_int replace_clReleaseProgram(const struct driver *driver, cl_program program) {
  os_lock(LOCK_STATE);
  struct binding *binding = find_entry(&bindings, program);
  bool is_last_reference = binding && --binding->entry.program_reference_count == 0;
  if (is_last_reference) {
    remove_entry(&bindings, &binding->entry);
  }
  os_unlock(LOCK_STATE);
  if (is_last_reference) {
    release_recipe(binding->recipe);
    free(binding);
  }
  return NEXT(driver, clReleaseProgram)(program);
}

static cl_program create_original(const struct driver *driver, cl_context context, const struct recipe *recipe) {
  const struct code *code = recipe->code;
  if (recipe->step == STEP_SOURCE) {
    return NEXT(driver, clCreateProgramWithSource)(context, 1, (const char **)code->pieces, code->sizes, NULL);
  }
  if (recipe->step == STEP_IL) {
    return NEXT(driver, clCreateProgramWithIL)(context, code->pieces[0], code->sizes[0], NULL);
  }
  return NEXT(driver, clCreateProgramWithBinary)(context, code->piece_count, code->devices, code->sizes,
                                                 (const unsigned char **)code->pieces, NULL, NULL);
}

// `inputs` has the originals of the recipe's inputs.
// NOLINTNEXTLINE(misc-no-recursion)
static cl_program run_build_step(const struct driver *driver, cl_context context, const struct recipe *recipe,
                                 const cl_program *inputs) {
  const cl_device_id *devices = recipe->device_count > 0 ? recipe->devices : NULL;
  cl_program program = recipe->creation ? build_original(driver, context, recipe->creation) : NULL;
  cl_int status = CL_INVALID_PROGRAM;
  if (recipe->step == STEP_LINK) {
    program = NEXT(driver, clLinkProgram)(context, recipe->device_count, devices, recipe->options, recipe->input_count,
                                          inputs, NULL, NULL, &status);
  } else if (program && recipe->step == STEP_COMPILE) {
    bool has_headers = recipe->input_count > 0;
    status = NEXT(driver, clCompileProgram)(program, recipe->device_count, devices, recipe->options,
                                            recipe->input_count, has_headers ? inputs : NULL,
                                            has_headers ? (const char **)recipe->header_names : NULL, NULL, NULL);
  } else if (program) {
    status = NEXT(driver, clBuildProgram)(program, recipe->device_count, devices, recipe->options, NULL, NULL);
  }
  if (program && status != CL_SUCCESS) {
    NEXT(driver, clReleaseProgram)(program);
    return NULL;
  }
  return program;
}

// NOLINTNEXTLINE(misc-no-recursion)
cl_program build_original(const struct driver *driver, cl_context context, const struct recipe *recipe) {
  if (!recipe) {
    return NULL;
  }
  if (recipe->code) {
    return create_original(driver, context, recipe);
  }
  cl_program *inputs = calloc((size_t)recipe->input_count + 1, sizeof *inputs);
  if (!inputs) {
    return NULL;
  }
  cl_uint built_count = 0;
  for (; built_count < recipe->input_count; built_count++) {
    inputs[built_count] = build_original(driver, context, recipe->inputs[built_count]);
    if (!inputs[built_count]) {
      break;
    }
  }
  cl_program program = built_count == recipe->input_count ? run_build_step(driver, context, recipe, inputs) : NULL;
  for (cl_uint i = 0; i < built_count; i++) {
    NEXT(driver, clReleaseProgram)(inputs[i]);
  }
  free(inputs);
  return program;
}

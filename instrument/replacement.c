// The hooks that create and build programs. Each creation goes to the driver unchanged first, so that the driver
// validates the program's arguments before they are read here.
#include "replacement.h"

#include <stdlib.h>
#include <string.h>

#include "replacement_binaries.h"

// A process that creates no program still has to report that no edit matched.
cl_int replace_clGetDeviceIDs(const struct driver *driver, cl_platform_id platform, cl_device_type type,
                              cl_uint capacity, cl_device_id *devices, cl_uint *count) {
  announce_rules();
  return NEXT(driver, clGetDeviceIDs)(platform, type, capacity, devices, count);
}

static size_t measure_string(const char **strings, const size_t *lengths, cl_uint index) {
  return lengths && lengths[index] > 0 ? lengths[index] : strlen(strings[index]);
}

static struct code *join_strings(cl_uint count, const char **strings, const size_t *lengths) {
  size_t size = 0;
  for (cl_uint i = 0; i < count; i++) {
    size += measure_string(strings, lengths, i);
  }
  struct code *code = create_code(1, &size, NULL, NULL);
  size_t offset = 0;
  for (cl_uint i = 0; code && i < count; i++) {
    size_t length = measure_string(strings, lengths, i);
    memcpy(code->pieces[0] + offset, strings[i], length);
    offset += length;
  }
  return code;
}

// Returns the program that takes the place of `original`, or NULL.
static cl_program create_replacement(const struct driver *driver, cl_context context, struct recipe *recipe) {
  const struct rule *rule = find_rule(recipe->step == STEP_SOURCE ? RULE_SOURCE : RULE_BINARY, recipe->code_hash, 0);
  if (rule) {
    const char *source = rule->source;
    cl_program program = NEXT(driver, clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
    recipe->rule = program ? rule : NULL;
    record_rule_outcome(program ? NULL : rule, REPLACEMENT_FAILED);
    return program;
  }
  struct code *binaries = recipe->step == STEP_BINARY ? find_modified_binaries(recipe->code) : NULL;
  if (!binaries) {
    return NULL;
  }
  cl_program program =
      NEXT(driver, clCreateProgramWithBinary)(context, binaries->piece_count, binaries->devices, binaries->sizes,
                                              (const unsigned char **)binaries->pieces, NULL, NULL);
  free_code(binaries);
  return program;
}

// Takes over `original` and `code`, and returns the handle that the program receives.
static cl_program finish_creation(const struct driver *driver, cl_context context, cl_program original,
                                  enum recipe_step step, struct code *code) {
  announce_rules();
  struct recipe *recipe = create_code_recipe(step, code);
  cl_program replacement = recipe ? create_replacement(driver, context, recipe) : NULL;
  if (replacement) {
    recipe->is_modified = true;
    NEXT(driver, clReleaseProgram)(original);
  }
  cl_program program = replacement ? replacement : original;
  bind_recipe(program, recipe);
  release_recipe(recipe);
  return program;
}

cl_program replace_clCreateProgramWithSource(const struct driver *driver, cl_context context, cl_uint count,
                                             const char **strings, const size_t *lengths, cl_int *status) {
  cl_program original = NEXT(driver, clCreateProgramWithSource)(context, count, strings, lengths, status);
  if (!original) {
    return NULL;
  }
  return finish_creation(driver, context, original, STEP_SOURCE, join_strings(count, strings, lengths));
}

cl_program replace_clCreateProgramWithBinary(const struct driver *driver, cl_context context, cl_uint count,
                                             const cl_device_id *devices, const size_t *sizes,
                                             const unsigned char **binaries, cl_int *binary_statuses, cl_int *status) {
  cl_program original =
      NEXT(driver, clCreateProgramWithBinary)(context, count, devices, sizes, binaries, binary_statuses, status);
  if (!original) {
    return NULL;
  }
  return finish_creation(driver, context, original, STEP_BINARY, create_code(count, sizes, binaries, devices));
}

cl_program replace_clCreateProgramWithIL(const struct driver *driver, cl_context context, const void *il, size_t size,
                                         cl_int *status) {
  cl_program original = NEXT(driver, clCreateProgramWithIL)(context, il, size, status);
  if (!original) {
    return NULL;
  }
  const unsigned char *piece = il;
  return finish_creation(driver, context, original, STEP_IL, create_code(1, &size, &piece, NULL));
}

// Returns the options that the driver receives. `recipe` may be NULL.
static const char *select_options(struct recipe *recipe, const char *options) {
  if (!recipe) {
    return options;
  }
  const struct rule *creation_rule = recipe->creation ? recipe->creation->rule : NULL;
  if (creation_rule && creation_rule->kind == RULE_BINARY) {
    return creation_rule->options;
  }
  recipe->rule = find_rule(RULE_OPTIONS, recipe->code_hash, hash_bytes(recipe->options, strlen(recipe->options)));
  recipe->is_modified |= recipe->rule != NULL;
  return recipe->rule ? recipe->rule->options : options;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is that of the program's nested links.
static void record_build_outcome(const struct recipe *recipe, cl_int status) {
  if (!recipe) {
    return;
  }
  record_rule_outcome(recipe->rule, status == CL_SUCCESS ? REPLACEMENT_BUILT : REPLACEMENT_FAILED);
  record_build_outcome(recipe->creation, status);
  // The inputs of a link were counted when they were compiled.
  if (recipe->step != STEP_LINK || status != CL_SUCCESS) {
    for (cl_uint i = 0; i < recipe->input_count; i++) {
      record_build_outcome(recipe->inputs[i], status);
    }
  }
}

// Binds the recipe before the driver is called, since the build's callback may ask for the binaries. Returns a
// reference to the previous recipe.
static struct recipe *begin_build(cl_program program, struct recipe *recipe) {
  struct recipe *previous = find_recipe(program);
  bind_recipe(program, recipe);
  return previous;
}

static void finish_build(cl_program program, struct recipe *recipe, struct recipe *previous, cl_int status) {
  // After CL_INVALID_OPERATION, as for a program that has kernels, the driver still holds the previous build.
  if (status == CL_INVALID_OPERATION) {
    bind_recipe(program, previous);
  } else {
    record_build_outcome(recipe, status);
  }
  release_recipe(previous);
  release_recipe(recipe);
}

cl_int replace_clBuildProgram(const struct driver *driver, cl_program program, cl_uint device_count,
                              const cl_device_id *devices, const char *options, build_callback callback,
                              void *user_data) {
  const struct build_request request = {.device_count = device_count, .devices = devices, .options = options};
  struct recipe *recipe = create_build_recipe(STEP_BUILD, program, &request);
  options = select_options(recipe, options);
  struct recipe *previous = begin_build(program, recipe);
  cl_int status = NEXT(driver, clBuildProgram)(program, device_count, devices, options, callback, user_data);
  finish_build(program, recipe, previous, status);
  return status;
}

cl_int replace_clCompileProgram(const struct driver *driver, cl_program program, cl_uint device_count,
                                const cl_device_id *devices, const char *options, cl_uint header_count,
                                const cl_program *headers, const char **header_names, build_callback callback,
                                void *user_data) {
  const struct build_request request = {device_count, devices, options, header_count, headers, header_names};
  struct recipe *recipe = create_build_recipe(STEP_COMPILE, program, &request);
  options = select_options(recipe, options);
  struct recipe *previous = begin_build(program, recipe);
  cl_int status = NEXT(driver, clCompileProgram)(program, device_count, devices, options, header_count, headers,
                                                 header_names, callback, user_data);
  finish_build(program, recipe, previous, status);
  return status;
}

cl_program replace_clLinkProgram(const struct driver *driver, cl_context context, cl_uint device_count,
                                 const cl_device_id *devices, const char *options, cl_uint input_count,
                                 const cl_program *inputs, build_callback callback, void *user_data, cl_int *status) {
  const struct build_request request = {device_count, devices, options, input_count, inputs, NULL};
  struct recipe *recipe = create_build_recipe(STEP_LINK, NULL, &request);
  options = select_options(recipe, options);
  cl_int own_status = CL_SUCCESS;
  status = status ? status : &own_status;
  cl_program program = NEXT(driver, clLinkProgram)(context, device_count, devices, options, input_count, inputs,
                                                   callback, user_data, status);
  bind_recipe(program, recipe);
  record_build_outcome(recipe, *status);
  release_recipe(recipe);
  return program;
}

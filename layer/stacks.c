#include "stacks.h"

#include <stdlib.h>

#include "metadata.h"
#include "python_frames.h"
#include "settings.h"
#include "stack_tree.h"
#include "threads.h"

enum {
  // Past either bound, a thread forgets what it has seen.
  MAX_TREE_SIZE = 1 << 20,
  MAX_MODULE_COUNT = 256,
  // How many frames of each kind a stack keeps, once whole stacks have filled their share of the metadata.
  SHORT_FRAME_COUNT = 8,
  MAX_STACK_RECORD_SIZE = (2 + 2 * MAX_NATIVE_FRAME_COUNT + 3 * MAX_PYTHON_FRAME_COUNT) * MAX_VARINT_SIZE,
};

// The arrays are here because the program's stack may be small.
struct stack_cache {
  struct os_address_range thread_stack; // of the thread that filled the tree
  bool is_updating;                     // A signal handler's call then gets no stack.
  struct stack_tree tree;
  struct unwinder unwinder;
  struct native_stack native;
  struct python_stack python;
  uint8_t record[MAX_STACK_RECORD_SIZE];
};

static uint8_t *write_native_frame(uint8_t *cursor, struct native_frame frame) {
  bool has_module = frame.module && frame.module->number != 0;
  cursor = write_varint(cursor, has_module ? frame.module->number : 0);
  return write_varint(cursor, frame.address - (has_module ? frame.module->image.load_bias : 0));
}

// Fills the cache's record with at most `max_frame_count` frames of each kind, and returns its size.
static size_t write_stack_record(struct stack_cache *cache, uint32_t max_frame_count) {
  const struct native_stack *native = &cache->native;
  const struct python_stack *python = &cache->python;
  uint32_t own_count = 1;
  while (own_count < native->frame_count && native->frames[own_count].module == native->frames[0].module) {
    own_count++;
  }
  uint32_t native_count = MIN(native->frame_count - own_count, max_frame_count);
  uint32_t python_count = MIN(python->frame_count, max_frame_count);
  bool is_truncated = native->is_truncated || own_count + native_count < native->frame_count || python->is_truncated ||
                      python_count < python->frame_count;

  uint8_t *cursor = write_varint(cache->record, EXTENSION_STACK);
  cursor = write_varint(cursor, 2 * native_count + is_truncated);
  for (uint32_t i = 0; i < native_count; i++) {
    cursor = write_native_frame(cursor, native->frames[own_count + i]);
  }
  for (uint32_t i = 0; i < python_count; i++) {
    cursor = write_varint(cursor, python->frames[i].file_label);
    cursor = write_varint(cursor, python->frames[i].function_label);
    cursor = write_varint(cursor, python->frames[i].line);
  }
  return (size_t)(cursor - cache->record);
}

static uint32_t add_stack_record(struct stack_cache *cache) {
  uint32_t number = intern_stack(cache->record, write_stack_record(cache, UINT32_MAX), false);
  return number != 0 ? number : intern_stack(cache->record, write_stack_record(cache, SHORT_FRAME_COUNT), true);
}

static bool is_cache_current(const struct stack_cache *cache) {
  return cache->thread_stack.start == current_thread.stack.start &&
         cache->thread_stack.size == current_thread.stack.size;
}

static uint32_t update_cache(struct stack_cache *cache, const struct starting_frame *start, uint64_t python_hash) {
  bool has_too_many_modules = cache->unwinder.modules.count > MAX_MODULE_COUNT;
  if (has_too_many_modules || cache->tree.size > MAX_TREE_SIZE || !is_cache_current(cache)) {
    clear_stack_tree(&cache->tree);
    cache->thread_stack = current_thread.stack;
  }
  if (has_too_many_modules) {
    clear_unwinder(&cache->unwinder);
  }
  unwind_stack(&cache->unwinder, start, &cache->native);
  if (!cache->native.frames[0].module) { // not even this library's
    return 0;
  }
  read_python_stack(&cache->python);
  uint32_t number = add_stack_record(cache);
  struct stack_node *node = add_native_stack(&cache->tree, start->cfa, &cache->native);
  if (node && python_hash != 0) {
    node = add_leaf(&cache->tree, (struct stack_edge){node, PYTHON_EDGE, python_hash});
  }
  if (node) {
    node->stack_number = number;
    node->has_stack_number = true;
  }
  return number;
}

COLD static uint32_t add_unknown_stack(const struct starting_frame *start, uint64_t python_hash) {
  if (!current_thread.stream) { // Without one, nothing would take over the cache when the thread exits.
    return 0;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  if (!current_thread.stack_cache) {
    current_thread.stack_cache = os_allocate_pages(sizeof(struct stack_cache));
  }
  struct stack_cache *cache = current_thread.stack_cache;
  uint32_t number = 0;
  if (cache && !cache->is_updating) {
    STORE_RELEASE(cache->is_updating, true);
    number = update_cache(cache, start, python_hash);
    STORE_RELEASE(cache->is_updating, false);
  }
  os_restore_thread_state(thread_state);
  return number;
}

__attribute__((noinline)) uint32_t capture_stack(void) {
  if (!settings.records_stacks) {
    return 0;
  }
  struct starting_frame start = GET_STARTING_FRAME();
  uint64_t python_hash = hash_python_stack();
  struct stack_cache *cache = current_thread.stack_cache;
  if (LIKELY(cache && !cache->is_updating && is_cache_current(cache))) {
    const struct stack_node *node = find_native_stack(&cache->tree, &start);
    if (node && python_hash != 0) {
      node = find_child(&cache->tree, (struct stack_edge){node, PYTHON_EDGE, python_hash});
    }
    if (LIKELY(node && node->has_stack_number)) {
      return node->stack_number;
    }
  }
  return add_unknown_stack(&start, python_hash);
}

void record_call_stack(struct stream *stream) {
  uint32_t number = capture_stack();
  if (number != 0) {
    uint8_t *payload = begin_record(stream, OP_EXTENSION, stream->last_time);
    commit_record(stream, OP_EXTENSION, payload, write_varint(write_varint(payload, EXTENSION_CALL_STACK), number));
  }
}

#include "call.h"

#include <stdlib.h>

#include "forks.h"
#include "snapshot.h"

enum { TEMPORARY_ALIGNMENT = 16 };

struct heap_block {
  struct heap_block *next;
  _Alignas(TEMPORARY_ALIGNMENT) uint8_t bytes[];
};

void *allocate_temporary(struct call *call, size_t size) {
  if (size <= sizeof call->storage->scratch - call->scratch_size) {
    void *memory = call->storage->scratch + call->scratch_size;
    call->scratch_size += (size + TEMPORARY_ALIGNMENT - 1) / TEMPORARY_ALIGNMENT * TEMPORARY_ALIGNMENT;
    return memory;
  }
  struct heap_block *block = size < PTRDIFF_MAX ? malloc(sizeof *block + size) : NULL;
  if (!block) {
    return NULL;
  }
  block->next = call->heap_blocks;
  call->heap_blocks = block;
  return block->bytes;
}

void *copy_for_driver(struct call *call, const void *original, size_t size) {
  void *copy = allocate_temporary(call, size);
  if (!copy) {
    call->is_out_of_memory = true;
    return NULL;
  }
  return memcpy(copy, original, size);
}

void free_heap_blocks(struct heap_block *blocks) {
  while (blocks) {
    struct heap_block *next = blocks->next;
    free(blocks);
    blocks = next;
  }
}

struct stream *prepare_call_stream(struct call_storage *storage) {
  struct stream *stream = prepare_thread_stream();
  if (stream && record_fork(stream)) {
    stream = prepare_thread_stream();
  }
  if (stream && !current_thread.active_route && take_snapshot_request()) {
    write_snapshot(stream);
    stream = prepare_thread_stream();
  }
  if (stream) {
    return stream;
  }
  struct os_thread_state thread_state = os_save_thread_state();
  report_write_error(ERROR_NO_MEMORY);
  os_restore_thread_state(thread_state);
  init_discarding_stream(&storage->fallback_stream);
  return &storage->fallback_stream;
}

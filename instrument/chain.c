#include "chain.h"

// Beyond this, a rectangular read could exceed a device's limit on the row pitch.
enum { MAX_ROW_PITCH = 1 << 30 };

static const size_t zero_origin[3];

void extend_chain(struct chain *chain, cl_event event) {
  if (chain->last_event) {
    NEXT(chain->driver, clReleaseEvent)(chain->last_event);
  }
  chain->last_event = event;
  chain->wait_count = chain->links_events ? 1 : 0;
  chain->wait_list = chain->links_events ? &chain->last_event : NULL;
}

static bool finish_enqueue(struct chain *chain, cl_int status, cl_event event) {
  if (status == CL_SUCCESS) {
    extend_chain(chain, event);
  }
  return status == CL_SUCCESS;
}

static bool enqueue_svm_copy(struct chain *chain, void *destination, const void *source, size_t size) {
  cl_event event = NULL;
  cl_int status = NEXT(chain->driver, clEnqueueSVMMemcpy)(chain->queue, CL_FALSE, destination, source, size,
                                                          chain->wait_count, chain->wait_list, &event);
  return finish_enqueue(chain, status, event);
}

bool enqueue_write(struct chain *chain, const struct memory *memory, size_t offset, size_t size, const void *source) {
  if (memory->kind == MEMORY_SVM) {
    return enqueue_svm_copy(chain, (uint8_t *)memory->storage + offset, source, size);
  }
  cl_event event = NULL;
  cl_int status = NEXT(chain->driver, clEnqueueWriteBuffer)(chain->queue, memory->storage, CL_FALSE, offset, size,
                                                            source, chain->wait_count, chain->wait_list, &event);
  return finish_enqueue(chain, status, event);
}

bool enqueue_read(struct chain *chain, const struct memory *memory, size_t offset, size_t size, void *destination) {
  if (memory->kind == MEMORY_SVM) {
    return enqueue_svm_copy(chain, destination, (uint8_t *)memory->storage + offset, size);
  }
  cl_event event = NULL;
  cl_int status;
  if (memory->kind == MEMORY_IMAGE) {
    status = NEXT(chain->driver, clEnqueueReadImage)(chain->queue, memory->storage, CL_FALSE, zero_origin,
                                                     memory->image_region, 0, 0, destination, chain->wait_count,
                                                     chain->wait_list, &event);
  } else {
    status = NEXT(chain->driver, clEnqueueReadBuffer)(chain->queue, memory->storage, CL_FALSE, offset, size,
                                                      destination, chain->wait_count, chain->wait_list, &event);
  }
  return finish_enqueue(chain, status, event);
}

// Reads both guards in one command, as two rows.
static bool enqueue_rectangular_read(struct chain *chain, const struct memory *memory, uint8_t *destination) {
  const size_t region[3] = {GUARD_SIZE, 2, 1};
  cl_event event = NULL;
  cl_int status = NEXT(chain->driver, clEnqueueReadBufferRect)(
      chain->queue, memory->storage, CL_FALSE, zero_origin, zero_origin, region, GUARD_SIZE + memory->size, 0, 0, 0,
      destination, chain->wait_count, chain->wait_list, &event);
  return finish_enqueue(chain, status, event);
}

bool enqueue_guard_read(struct chain *chain, const struct memory *memory, uint8_t *destination) {
  if (memory->kind == MEMORY_BUFFER && !memory->parent && memory->size < MAX_ROW_PITCH &&
      enqueue_rectangular_read(chain, memory, destination)) {
    return true;
  }
  return enqueue_read(chain, memory, memory->storage_offset - GUARD_SIZE, GUARD_SIZE, destination) &&
         enqueue_read(chain, memory, memory->storage_offset + memory->size, GUARD_SIZE, destination + GUARD_SIZE);
}

#include "uploads.h"

#include <stdlib.h>

#include "comparison.h"
#include "observation.h"
#include "os.h"

enum {
  MAX_SOURCE_SIZE = 64 << 20,   // only the start of a larger source is watched
  MAX_WATCHED_SIZE = 256 << 20, // beyond this, the oldest transfers are dropped
  MAX_VERIFICATION_COUNT = 3,   // of one transfer, which keeps the cost linear
  CHUNK_SIZE = 256 << 10,
};

struct upload {
  struct upload *next;
  struct call_id call;
  cl_command_queue queue;
  const uint8_t *source;
  size_t size;
  unsigned verification_count;
  uint8_t copy[];
};

// LOCK_UPLOADS protects these.
static struct upload *oldest_upload;
static struct upload **last_link = &oldest_upload;
static size_t watched_size;
static uint8_t chunk[CHUNK_SIZE];

static void remove_upload(struct upload **link) {
  struct upload *upload = *link;
  *link = upload->next;
  if (last_link == &upload->next) {
    last_link = link;
  }
  watched_size -= sizeof *upload + upload->size;
  free(upload);
}

struct upload *copy_upload_source(cl_command_queue queue, const void *source, size_t size) {
  size = MIN(size, MAX_SOURCE_SIZE);
  struct upload *upload = features.watches_host_memory && size > 0 ? malloc(sizeof *upload + size) : NULL;
  if (!upload) {
    return NULL;
  }
  *upload = (struct upload){.call = recorder.get_call_id(), .queue = queue, .source = source, .size = size};
  if (os_copy_memory(upload->copy, source, size) != COPY_COMPLETE) {
    free(upload);
    return NULL;
  }
  return upload;
}

void watch_upload(struct upload *upload, cl_int status) {
  if (!upload || status != CL_SUCCESS) {
    free(upload);
    return;
  }
  os_lock(LOCK_UPLOADS);
  *last_link = upload;
  last_link = &upload->next;
  watched_size += sizeof *upload + upload->size;
  while (watched_size > MAX_WATCHED_SIZE && oldest_upload) {
    remove_upload(&oldest_upload);
  }
  os_unlock(LOCK_UPLOADS);
}

static void write_change(const struct upload *upload, bool is_unmapped, size_t offset) {
  struct observation observation = begin_observation(OBSERVATION_HOST_MEMORY, upload->call);
  append_number(&observation, is_unmapped);
  append_number(&observation, offset);
  commit_observation(&observation);
}

// Returns false if the source has changed.
static bool verify_upload(const struct upload *upload) {
  for (size_t offset = 0; offset < upload->size; offset += CHUNK_SIZE) {
    size_t size = MIN(upload->size - offset, CHUNK_SIZE);
    enum copy_result result = os_copy_memory(chunk, upload->source + offset, size);
    if (result == COPY_UNSUPPORTED) {
      return true;
    }
    if (result == COPY_UNMAPPED) {
      write_change(upload, true, offset);
      return false;
    }
    struct difference difference = find_difference(upload->copy + offset, chunk, size);
    if (difference.end > 0) {
      write_change(upload, false, offset + difference.start);
      return false;
    }
  }
  return true;
}

void verify_uploads(void) {
  os_lock(LOCK_UPLOADS);
  for (struct upload **link = &oldest_upload; *link;) {
    if (!verify_upload(*link) || ++(*link)->verification_count == MAX_VERIFICATION_COUNT) {
      remove_upload(link);
    } else {
      link = &(*link)->next;
    }
  }
  os_unlock(LOCK_UPLOADS);
}

void forget_uploads(cl_command_queue queue) {
  os_lock(LOCK_UPLOADS);
  for (struct upload **link = &oldest_upload; *link;) {
    if ((*link)->queue == queue) {
      remove_upload(link);
    } else {
      link = &(*link)->next;
    }
  }
  os_unlock(LOCK_UPLOADS);
}

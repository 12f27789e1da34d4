// The program's buffers, images and SVM allocations.
#ifndef CLTAP_INSTRUMENT_MEMORY_H
#define CLTAP_INSTRUMENT_MEMORY_H

#include "state.h"

// In bytes, on each side. It is a multiple of every device's alignment of sub-buffers.
enum { GUARD_SIZE = 4096 };

enum memory_kind { MEMORY_BUFFER, MEMORY_IMAGE, MEMORY_SVM };

struct host_block;

struct memory {
  struct table_entry entry; // its handle is the program's cl_mem or SVM pointer

  // These never change once the record is in a table.
  enum memory_kind kind;
  size_t size;
  // With guards, `storage` is a larger buffer or allocation in which the program's bytes start at storage_offset.
  // Without them it is the program's handle.
  bool has_guards;
  void *storage;
  size_t storage_offset;
  struct host_block *host_block; // that the storage uses, or NULL
  bool is_readable;              // the host may read `storage`
  struct memory *parent;         // the program's buffer, for a sub-buffer or an image of one with guards
  cl_context context;
  cl_mem_flags flags;     // what CL_MEM_FLAGS would give without guards
  size_t image_region[3]; // the whole image
  uint32_t guard_pattern;

  // LOCK_STATE protects these.
  uint32_t record_reference_count;
  bool is_released; // so its handles may be invalid

  // LOCK_INSPECTIONS protects these. A sub-buffer uses its parent's.
  bool are_guards_written;
  uint8_t *damaged_guards; // both guards as last seen, or NULL while they hold the pattern
  uint32_t pending_inspection_count;
  cl_command_queue pending_queue; // the in-order queue of all those inspections, or NULL
  uint64_t concurrency_count;     // of inspections that were not ordered after the pending ones
};

// Returns a record that has one reference of the program's and is in no table, or NULL.
struct memory *create_memory(enum memory_kind kind, void *handle, size_t size);
// Puts the record in its table. Returns false, and frees it, if memory is exhausted.
bool register_memory(struct memory *memory);
// Takes the record out of its table, and releases the table's reference.
void unregister_memory(struct memory *memory);

// These two return a new reference to a record, or NULL.
struct memory *find_memory_object(cl_mem handle);
struct memory *find_svm_allocation(const void *pointer);
// Accepts NULL.
void release_memory(struct memory *memory);

// Returns how many live buffers of the context have guards.
cl_uint count_guarded_buffers(cl_context context);
// Returns the only device of a context, or NULL. Guards in a buffer that two devices share would be undefined.
cl_device_id find_only_device(const struct driver *driver, cl_context context);
// Returns 0 if `image` is not an image.
size_t query_pixel_size(const struct driver *driver, cl_mem image);

#endif

// The table of objects: one record for each address that a driver has returned as a handle.
//
// Invariants:
// - Records are never freed or moved, so a pointer to one is always safe to read. A proxy is such a pointer.
// - A record outlives the program's last release, since a query can still return its handle, and since its name
//   explains a use after release. It is reused when the driver reuses the address, or when a sweep has twice found
//   it released and no live object's ancestor.
// - A record that has been a queue stays one, so its `queue` pointer stays valid.
// - Finding a record takes no lock, unless the table changes meanwhile.
#ifndef CLTAP_OBJECT_TABLE_H
#define CLTAP_OBJECT_TABLE_H

#include "api_gen.h"
#include "base.h"
#include "format_gen.h"
#include "varint.h"

enum object_flag {
  OBJECT_IS_PROXY = 1 << 0,
  // A query showed the handle first, so the program's references are unknown.
  OBJECT_IS_ADOPTED = 1 << 1,
  // For a queue and its events: the program has not enabled profiling, though the library may have.
  OBJECT_HIDES_PROFILING = 1 << 2,
  OBJECT_IS_UNSET_USER_EVENT = 1 << 3,
  // For a device: what its driver does when asked for the times of an event without profiling.
  OBJECT_REFUSES_TIMES = 1 << 4,
  OBJECT_ALWAYS_GIVES_TIMES = 1 << 5,
};

// The kind of a record for an SVM or USM allocation. The trace refers to an allocation by its address.
enum { KIND_ALLOCATION = KIND_RAW - 1 };

enum profiling_method {
  PROFILING_NONE,
  PROFILING_ALWAYS,  // the queue was created with it
  PROFILING_TOGGLED, // it is enabled around each timed command, unless the program has enabled it
};

enum { MAX_QUEUE_PROPERTY_COUNT = 32 };

struct queue_state {
  struct object *device;
  uint64_t device_number;
  enum profiling_method profiling_method;
  bool is_out_of_order;
  bool has_slow_callbacks;
  uint64_t timing_cost;  // of one command, in nanoseconds
  uint32_t toggle_count; // timed commands that are being enqueued
  // For completion.h. These carry over when the record is reused.
  uint64_t started_count;
  uint64_t complete_count;
  uint64_t finished_count;
  struct queue_state *next_with_callbacks;
  // If the library added profiling to a property list: what CL_QUEUE_PROPERTIES_ARRAY is without it.
  bool replaces_property_list;
  size_t property_list_size;
  cl_queue_properties property_list[MAX_QUEUE_PROPERTY_COUNT];
};

struct object {
  void **dispatch; // A loader reads a proxy's dispatch table here.
  void *real;      // the driver's handle
  // The low 32 bits count the program's references. The rest change when the record is reused.
  uint64_t state;
  // Its handle as a record holds it: up to 7 bytes, and their count in the top byte. If the handle is longer, the
  // count is 0 and the bytes end after the first varint, which has the kind and the number.
  uint64_t packed_handle;
  struct object *parent; // what a query about the object can lead to
  struct object *next;   // in the same bucket
  union {
    uint64_t set_arguments;    // for a kernel: bit i is set if argument i is
    uint64_t origin;           // for a program: its code and its build, for kernel_descriptions.h
    uint64_t started_count;    // for an event: its queue's, after its command
    uint64_t byte_count;       // for a memory object or an allocation
    struct queue_state *queue; // for a queue; NULL if memory was exhausted
  };
  uint32_t label_and_creator; // see get_label and get_creator
  uint16_t pin_count;         // callbacks that have yet to get the object
  uint8_t sweep_epoch;        // when it was last released or reached
  uint8_t flags;
};

enum {
  LABEL_BITS = 21,
  MAX_SEGMENT_COUNT = 24,
};

struct object_segment {
  struct object *objects;
  size_t size; // in bytes; 0 until the segment is allocated
};

struct object_table {
  // A reader loads bucket_mask first, so a mask never exceeds its array. Old arrays stay allocated.
  size_t bucket_mask;
  struct object **buckets;
  uint32_t version; // odd while a chain is being changed
  uint8_t sweep_epoch;
  bool is_nearly_full;                                   // and could not grow
  struct object_segment segments[MAX_SEGMENT_COUNT + 1]; // each twice the size of the one before
};

extern HIDDEN struct object_table object_table;

bool init_object_table(void);
void lock_object_table(void);
void unlock_object_table(void);

// Objects of each kind are numbered from 1.
uint64_t take_object_number(unsigned kind);
// Reports whether a forked child got the object from its parent.
bool is_inherited(const struct object *object);
// Returns how many objects of a kind a forked child's parent had been given.
uint64_t get_inherited_count(unsigned kind);
void reset_object_table_after_fork(void);

// Tries to end is_nearly_full, and reports success.
COLD bool grow_object_table(void);
// Gives an existing record for `real` one reference, for reuse. Fails if another thread is reusing it.
bool claim_object(struct object *object, const void *real);

// These five need the lock.

size_t get_object_count(void);
struct object *get_object(size_t index);

// Returns a record with one reference that no lookup finds yet, or NULL if memory is exhausted.
struct object *allocate_object(unsigned kind);
void insert_object(struct object *object, void *real);
// Removes the record of a queue whose address now belongs to another kind of object.
void remove_queue(struct object *queue);

ALWAYS_INLINE bool has_flag(const struct object *object, unsigned flag) {
  return object && LOAD_RELAXED(object->flags) & flag;
}

// Returns 0 for NULL.
ALWAYS_INLINE unsigned get_kind(const struct object *object) {
  return object ? LOAD_ACQUIRE(object->packed_handle) & KIND_MASK : 0;
}

// Returns the object's kind and number, as the first varint of its handle has them.
static inline uint64_t get_handle_code(const struct object *object) {
  uint64_t packed_handle = LOAD_ACQUIRE(object->packed_handle);
  return read_varint((const uint8_t *)&packed_handle);
}

// Returns the number of the object's label, or 0.
ALWAYS_INLINE uint32_t get_label(const struct object *object) {
  return LOAD_RELAXED(object->label_and_creator) % (1 << LABEL_BITS);
}

// Returns the index, as the trace has it, of the function that created the object.
ALWAYS_INLINE uint32_t get_creator(const struct object *object) {
  return LOAD_RELAXED(object->label_and_creator) >> LABEL_BITS;
}

// Turns an allocation's address into its record's `real`, and back. No handle lies in the kernel's half of the
// address space, so a kernel argument that holds the address is not taken for a handle.
ALWAYS_INLINE void *toggle_allocation_key(const void *address) {
  return (void *)~(uintptr_t)address;
}

ALWAYS_INLINE uint32_t get_reference_count(const struct object *object) {
  return (uint32_t)LOAD_RELAXED(object->state);
}

ALWAYS_INLINE bool is_released(const struct object *object) {
  return UNLIKELY(get_reference_count(object) == 0) && !has_flag(object, OBJECT_IS_ADOPTED);
}

ALWAYS_INLINE struct object *get_parent(const struct object *object) {
  return object ? LOAD_ACQUIRE(object->parent) : NULL;
}

// Returns NULL for an object that is no queue.
ALWAYS_INLINE struct queue_state *get_queue_state(const struct object *object) {
  return get_kind(object) == KIND_QUEUE ? object->queue : NULL;
}

// Delays the reuse of the record by a sweep.
ALWAYS_INLINE void touch_object(struct object *object) {
  STORE_RELAXED(object->sweep_epoch, LOAD_RELAXED(object_table.sweep_epoch));
}

// Objects in one page get adjacent buckets, which saves cache misses. Few objects are smaller than 64 bytes.
ALWAYS_INLINE size_t hash_address(const void *real) {
  uintptr_t address = (uintptr_t)real;
  return (address >> 6) + ((address >> 12) * HASH_MULTIPLIER >> 32);
}

ALWAYS_INLINE struct object **get_bucket(const void *real) {
  size_t mask = LOAD_ACQUIRE(object_table.bucket_mask);
  return &LOAD_ACQUIRE(object_table.buckets)[hash_address(real) & mask];
}

// May miss an object while another thread changes a chain.
ALWAYS_INLINE struct object *search_bucket(const void *real, bool is_proxy) {
  for (struct object *object = LOAD_ACQUIRE(*get_bucket(real)); object; object = LOAD_ACQUIRE(object->next)) {
    if (LIKELY(LOAD_ACQUIRE(object->real) == real && has_flag(object, OBJECT_IS_PROXY) == is_proxy)) {
      return object;
    }
  }
  return NULL;
}

struct object *confirm_missing_object(const void *real, bool is_proxy);

// Returns the record for a driver's handle, or NULL. `real` must not be NULL.
ALWAYS_INLINE struct object *find_object(const void *real, bool is_proxy) {
  struct object *object = search_bucket(real, is_proxy);
  return LIKELY(object) ? object : confirm_missing_object(real, is_proxy);
}

// Returns `handle` if it is a proxy, and otherwise NULL. It reads through no other pointer.
ALWAYS_INLINE struct object *find_proxy(const void *handle) {
  for (const struct object_segment *segment = object_table.segments;; segment++) {
    size_t size = LOAD_ACQUIRE(segment->size);
    if (size == 0) {
      return NULL;
    }
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)segment->objects;
    if (LIKELY(offset < size)) {
      bool is_proxy = offset % sizeof(struct object) == 0 && has_flag(handle, OBJECT_IS_PROXY);
      return LIKELY(is_proxy) ? (struct object *)handle : NULL;
    }
  }
}

#endif

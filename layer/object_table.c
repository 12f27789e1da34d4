#include "object_table.h"

#include "os.h"

#define STATE_VERSION_UNIT (1ULL << 32)
#define STATE_REMOVING (1ULL << 63)

enum {
  FIRST_SEGMENT_LENGTH = 2048,
  // The table grows while this many records are left, so that calls in progress can still get theirs.
  SPARE_OBJECT_COUNT = 1024,
  // Released objects keep their names until there are this many records.
  MIN_COUNT_FOR_SWEEP = 4096,
  SWEEP_STEPS_PER_ALLOCATION = 8,
  MAX_ANCESTOR_COUNT = 8,
};

_Static_assert((int)KIND_ALLOCATION > (int)KIND_COUNT, "no handle has the kind of an allocation");
_Static_assert(sizeof(struct object) == CACHE_LINE_SIZE, "an object is one cache line");

static struct object *first_buckets[512];

struct object_table object_table = {.bucket_mask = ARRAY_LENGTH(first_buckets) - 1, .buckets = first_buckets};

static struct { _Alignas(CACHE_LINE_SIZE) uint64_t last; } object_numbers[KIND_MASK];
static uint64_t last_inherited_numbers[KIND_MASK];

// Protects the variables below and every change to a chain. No other lock is acquired while it is held.
static os_mutex table_mutex = OS_MUTEX_INITIALIZER;
static size_t segment_count;
static size_t capacity;
static size_t object_count;
static size_t sweep_index;
static struct object *unused_queues; // linked through `parent`

void lock_object_table(void) {
  os_lock(&table_mutex);
}

void unlock_object_table(void) {
  os_unlock(&table_mutex);
}

uint64_t take_object_number(unsigned kind) {
  return ADD_AND_FETCH(object_numbers[kind].last, 1);
}

bool is_inherited(const struct object *object) {
  uint64_t code = get_handle_code(object);
  return code >> NUMBER_SHIFT <= last_inherited_numbers[code & KIND_MASK];
}

uint64_t get_inherited_count(unsigned kind) {
  return last_inherited_numbers[kind];
}

void reset_object_table_after_fork(void) {
  for (unsigned kind = 0; kind < KIND_MASK; kind++) {
    last_inherited_numbers[kind] = object_numbers[kind].last;
  }
}

size_t get_object_count(void) {
  return object_count;
}

struct object *get_object(size_t index) {
  unsigned segment = 63 - __builtin_clzll(index / FIRST_SEGMENT_LENGTH + 1);
  size_t first_index = FIRST_SEGMENT_LENGTH * (((size_t)1 << segment) - 1);
  return &object_table.segments[segment].objects[index - first_index];
}

static bool add_segment(void) {
  size_t length = (size_t)FIRST_SEGMENT_LENGTH << segment_count;
  struct object *objects = segment_count < MAX_SEGMENT_COUNT ? os_allocate_pages(length * sizeof *objects) : NULL;
  STORE_RELAXED(object_table.is_nearly_full, objects == NULL);
  if (!objects) {
    return false;
  }
  struct object_segment *segment = &object_table.segments[segment_count++];
  segment->objects = objects;
  STORE_RELEASE(segment->size, length * sizeof *objects);
  capacity += length;
  return true;
}

bool init_object_table(void) {
  return add_segment();
}

bool grow_object_table(void) {
  lock_object_table();
  bool has_capacity = !object_table.is_nearly_full || add_segment();
  unlock_object_table();
  return has_capacity;
}

// Encloses a change during which search_bucket can miss an object.
static void increment_version(void) {
  STORE_RELEASE(object_table.version, object_table.version + 1);
}

struct object *confirm_missing_object(const void *real, bool is_proxy) {
  uint32_t version = LOAD_ACQUIRE(object_table.version);
  struct object *object = search_bucket(real, is_proxy);
  if (object || (version % 2 == 0 && version == LOAD_ACQUIRE(object_table.version))) {
    return object;
  }
  lock_object_table();
  object = search_bucket(real, is_proxy);
  unlock_object_table();
  return object;
}

static void push_object(struct object **bucket, struct object *object) {
  STORE_RELEASE(object->next, *bucket);
  STORE_RELEASE(*bucket, object);
}

// Without memory for more buckets, the chains get longer.
static void grow_buckets(void) {
  size_t old_count = object_table.bucket_mask + 1;
  size_t new_count = 4 * old_count;
  struct object **buckets = os_allocate_pages(new_count * sizeof(struct object *));
  if (!buckets) {
    return;
  }
  increment_version();
  for (size_t i = 0; i < old_count; i++) {
    for (struct object *object = object_table.buckets[i], *next; object; object = next) {
      next = object->next;
      push_object(&buckets[hash_address(object->real) & (new_count - 1)], object);
    }
  }
  STORE_RELEASE(object_table.buckets, buckets);
  STORE_RELEASE(object_table.bucket_mask, new_count - 1);
  increment_version();
}

void insert_object(struct object *object, void *real) {
  STORE_RELEASE(object->real, real);
  push_object(get_bucket(real), object);
}

static uint64_t get_reused_state(uint64_t state) {
  return ((state / STATE_VERSION_UNIT + 1) * STATE_VERSION_UNIT + 1) & ~STATE_REMOVING;
}

bool claim_object(struct object *object, const void *real) {
  uint64_t state = LOAD_ACQUIRE(object->state);
  return !(state & STATE_REMOVING) && LOAD_ACQUIRE(object->real) == real &&
         COMPARE_AND_SWAP(object->state, state, get_reused_state(state));
}

// Takes a record that is in `state` out of its chain, and gives it one reference. Fails if the state has changed.
static bool remove_object(struct object *object, uint64_t state) {
  if (!COMPARE_AND_SWAP(object->state, state, state | STATE_REMOVING)) {
    return false;
  }
  increment_version();
  struct object **link = get_bucket(object->real);
  while (*link != object) {
    link = &(*link)->next;
  }
  STORE_RELEASE(*link, object->next);
  STORE_RELEASE(object->real, NULL);
  increment_version();
  STORE_RELEASE(object->state, get_reused_state(state));
  return true;
}

void remove_queue(struct object *queue) {
  while (!remove_object(queue, LOAD_ACQUIRE(queue->state))) {
    // The program has used the released queue meanwhile.
  }
  STORE_RELEASE(queue->parent, unused_queues);
  unused_queues = queue;
}

static bool is_in_use(const struct object *object, uint64_t state) {
  if ((uint32_t)state != 0 || LOAD_RELAXED(object->pin_count) != 0) {
    return true;
  }
  unsigned kind = get_kind(object);
  return kind == KIND_PLATFORM || kind == KIND_DEVICE || kind == KIND_QUEUE;
}

static void touch_ancestors(const struct object *object) {
  struct object *ancestor = get_parent(object);
  for (int i = 0; ancestor && i < MAX_ANCESTOR_COUNT; i++) {
    touch_object(ancestor);
    ancestor = get_parent(ancestor);
  }
}

// Visits one record, and returns it if it can be reused.
static struct object *sweep_next_object(void) {
  if (++sweep_index >= object_count) {
    sweep_index = 0;
    STORE_RELAXED(object_table.sweep_epoch, object_table.sweep_epoch + 1);
  }
  struct object *object = get_object(sweep_index);
  uint64_t state = LOAD_ACQUIRE(object->state);
  if (is_in_use(object, state)) {
    touch_ancestors(object);
    return NULL;
  }
  uint8_t age = object_table.sweep_epoch - LOAD_RELAXED(object->sweep_epoch);
  return age >= 2 && remove_object(object, state) ? object : NULL;
}

static struct object *append_object(void) {
  if (capacity - object_count <= SPARE_OBJECT_COUNT) {
    add_segment();
  }
  if (object_count == capacity) {
    return NULL;
  }
  if (object_count > object_table.bucket_mask) {
    grow_buckets();
  }
  struct object *object = get_object(object_count++);
  STORE_RELEASE(object->state, 1);
  return object;
}

struct object *allocate_object(unsigned kind) {
  struct object *object = kind == KIND_QUEUE ? unused_queues : NULL;
  if (object) {
    unused_queues = object->parent;
    return object;
  }
  for (int i = 0; !object && i < SWEEP_STEPS_PER_ALLOCATION && object_count >= MIN_COUNT_FOR_SWEEP; i++) {
    object = sweep_next_object();
  }
  return object ? object : append_object();
}

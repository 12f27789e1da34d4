// Recognizes a stack that the thread has unwound before, by comparing the slots that the unwinder read.
//
// Which slot the unwinder reads next depends only on the values that it has read. So the known stacks form a radix
// tree: a node lists slots, and where a slot has another value, that value selects a child with the remaining slots.
// A search therefore reads only what the unwinder would, and its cost does not grow with the number of stacks.
#ifndef CLTAP_STACK_TREE_H
#define CLTAP_STACK_TREE_H

#include "unwinder.h"

struct stack_node;

struct stack_edge {
  const struct stack_node *parent; // NULL for a root
  uintptr_t index;                 // of the parent's slot, or PYTHON_EDGE; for a root, the starting frame's CFA
  uintptr_t value;
};

// The index of an edge whose value is a hash of the Python frames.
#define PYTHON_EDGE UINTPTR_MAX

struct stack_node {
  struct stack_node *next_in_bucket;
  struct stack_edge edge;
  uint32_t stack_number; // if has_stack_number
  uint16_t slot_count;
  uint8_t unloadable_count;
  bool has_stack_number;
  bool has_foreign_slots;
  // The slots are followed by pointers to the images in the whole stack that can be unloaded.
  struct stack_slot slots[];
};

enum { STACK_BUCKET_BITS = 10 };

// Starts zeroed.
struct stack_tree {
  size_t size; // of the nodes, in bytes
  struct stack_node *buckets[1 << STACK_BUCKET_BITS];
};

// Returns the node of this native stack, which it adds if necessary. Returns NULL if memory is exhausted.
struct stack_node *add_native_stack(struct stack_tree *tree, uintptr_t cfa, const struct native_stack *stack);
// Adds a node without slots. Returns NULL if memory is exhausted.
struct stack_node *add_leaf(struct stack_tree *tree, struct stack_edge edge);
void clear_stack_tree(struct stack_tree *tree);
// Returns the index of the first slot with another value, the slot count if there is none, or -1 if one is unreadable.
int find_changed_foreign_slot(const struct stack_node *node);
bool are_images_loaded(const struct stack_node *node);

ALWAYS_INLINE struct stack_node **get_stack_bucket(struct stack_tree *tree, struct stack_edge edge) {
  uint64_t hash = ((uintptr_t)edge.parent + (edge.index << 20) + edge.value) * HASH_MULTIPLIER;
  return &tree->buckets[hash >> (64 - STACK_BUCKET_BITS)];
}

ALWAYS_INLINE struct stack_node *find_child(struct stack_tree *tree, struct stack_edge edge) {
  struct stack_node *node = *get_stack_bucket(tree, edge);
  while (node &&
         (node->edge.value != edge.value || node->edge.index != edge.index || node->edge.parent != edge.parent)) {
    node = node->next_in_bucket;
  }
  return node;
}

ALWAYS_INLINE int find_changed_slot(const struct stack_node *node) {
  int index = 0;
  while (index < node->slot_count && *node->slots[index].address == node->slots[index].value) {
    index++;
  }
  return index;
}

// Returns the node of the calling thread's native stack, or NULL if it is unknown.
ALWAYS_INLINE struct stack_node *find_native_stack(struct stack_tree *tree, const struct starting_frame *start) {
  struct stack_node *node = find_child(tree, (struct stack_edge){NULL, start->cfa, start->frame_record[1]});
  while (LIKELY(node)) {
    int index = UNLIKELY(node->has_foreign_slots) ? find_changed_foreign_slot(node) : find_changed_slot(node);
    if (index == node->slot_count) {
      return node->unloadable_count == 0 || are_images_loaded(node) ? node : NULL;
    }
    if (UNLIKELY(index < 0)) {
      return NULL;
    }
    node = find_child(tree, (struct stack_edge){node, (uintptr_t)index, *node->slots[index].address});
  }
  return NULL;
}

#endif

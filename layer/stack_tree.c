#include "stack_tree.h"

#include <stdlib.h>
#include <string.h>

static const struct os_image **get_unloadable_images(const struct stack_node *node) {
  return (const struct os_image **)&node->slots[node->slot_count];
}

bool are_images_loaded(const struct stack_node *node) {
  const struct os_image **images = get_unloadable_images(node);
  for (unsigned i = 0; i < node->unloadable_count; i++) {
    if (!os_is_image_loaded(images[i])) {
      return false;
    }
  }
  return true;
}

// The last slots of a coroutine's stack may lie beyond its end, in memory that has since been unmapped.
int find_changed_foreign_slot(const struct stack_node *node) {
  uintptr_t readable_page = (uintptr_t)__builtin_frame_address(0) / OS_MIN_PAGE_SIZE;
  for (int index = 0; index < node->slot_count; index++) {
    const struct stack_slot *slot = &node->slots[index];
    uintptr_t page = (uintptr_t)slot->address / OS_MIN_PAGE_SIZE;
    if (page != readable_page && !os_is_memory_readable((uintptr_t)slot->address, sizeof slot->value)) {
      return -1;
    }
    readable_page = page;
    if (*slot->address != slot->value) {
      return index;
    }
  }
  return node->slot_count;
}

static struct stack_node *add_node(struct stack_tree *tree, struct stack_edge edge, size_t array_size) {
  struct stack_node *node = malloc(sizeof *node + array_size);
  if (node) {
    struct stack_node **bucket = get_stack_bucket(tree, edge);
    *node = (struct stack_node){.next_in_bucket = *bucket, .edge = edge};
    *bucket = node;
    tree->size += sizeof *node + array_size;
  }
  return node;
}

struct stack_node *add_leaf(struct stack_tree *tree, struct stack_edge edge) {
  return add_node(tree, edge, 0);
}

// Reports whether the frame is the stack's first in a module that can be unloaded.
static bool starts_unloadable_module(const struct native_stack *stack, uint32_t index) {
  const struct module *module = stack->frames[index].module;
  if (!module || module->image.is_permanent) {
    return false;
  }
  while (index > 0) {
    if (stack->frames[--index].module == module) {
      return false;
    }
  }
  return true;
}

// The node gets the stack's slots from `first_slot` on.
static struct stack_node *add_branch(struct stack_tree *tree, struct stack_edge edge, const struct native_stack *stack,
                                     uint32_t first_slot) {
  size_t unloadable_count = 0;
  for (uint32_t i = 0; i < stack->frame_count; i++) {
    unloadable_count += starts_unloadable_module(stack, i);
  }
  size_t slots_size = (stack->slot_count - first_slot) * sizeof(struct stack_slot);
  struct stack_node *node = add_node(tree, edge, slots_size + unloadable_count * sizeof(struct os_image *));
  if (!node) {
    return NULL;
  }
  node->slot_count = (uint16_t)(stack->slot_count - first_slot);
  node->has_foreign_slots = stack->has_foreign_slots;
  memcpy(node->slots, &stack->slots[first_slot], slots_size);
  for (uint32_t i = 0; i < stack->frame_count; i++) {
    if (starts_unloadable_module(stack, i)) {
      get_unloadable_images(node)[node->unloadable_count++] = &stack->frames[i].module->image;
    }
  }
  return node;
}

// Returns how many of the node's slots equal the stack's from `first_slot` on.
static uint32_t count_equal_slots(const struct stack_node *node, const struct native_stack *stack,
                                  uint32_t first_slot) {
  uint32_t limit = MIN(node->slot_count, stack->slot_count - first_slot);
  uint32_t count = 0;
  while (count < limit && memcmp(&node->slots[count], &stack->slots[first_slot + count], sizeof *node->slots) == 0) {
    count++;
  }
  return count;
}

struct stack_node *add_native_stack(struct stack_tree *tree, uintptr_t cfa, const struct native_stack *stack) {
  const struct stack_edge root_edge = {NULL, cfa, stack->slots[0].value};
  struct stack_edge edge = root_edge;
  uint32_t next_slot = 1;
  for (struct stack_node *node = find_child(tree, edge); node; node = find_child(tree, edge)) {
    uint32_t index = count_equal_slots(node, stack, next_slot);
    next_slot += index;
    bool has_node_ended = index == node->slot_count;
    bool has_stack_ended = next_slot == stack->slot_count;
    if (has_node_ended && has_stack_ended && are_images_loaded(node)) {
      return node;
    }
    if (has_node_ended || has_stack_ended || node->slots[index].address != stack->slots[next_slot].address) {
      // Equal values have led to another result, so a module or a mapping has changed.
      clear_stack_tree(tree);
      return add_branch(tree, root_edge, stack, 1);
    }
    edge = (struct stack_edge){node, index, stack->slots[next_slot++].value};
  }
  return add_branch(tree, edge, stack, next_slot);
}

void clear_stack_tree(struct stack_tree *tree) {
  for (size_t i = 0; i < ARRAY_LENGTH(tree->buckets); i++) {
    while (tree->buckets[i]) {
      struct stack_node *next = tree->buckets[i]->next_in_bucket;
      free(tree->buckets[i]);
      tree->buckets[i] = next;
    }
  }
  tree->size = 0;
}

#include "properties.h"

#include "handles.h"

enum { MAX_WORD_COUNT = 1024 };

struct list_layout {
  size_t word_count;
  uint8_t kinds[MAX_WORD_COUNT]; // of the handle in each word, or 0
};

static const struct key_rule *find_rule(const struct key_rule *rules, uint64_t key) {
  for (; rules && rules->key != 0; rules++) {
    if (rules->key == key) {
      return rules;
    }
  }
  return NULL;
}

// Stops at the list's terminator, at `max_count` words or at unreadable memory.
static void parse_list(struct call *call, const uint64_t *words, size_t max_count, const struct key_rule *rules,
                       struct list_layout *layout) {
  const struct key_rule *rule = NULL;
  bool expects_key = true;
  layout->word_count = 0;
  for (size_t i = 0; i < MIN(max_count, MAX_WORD_COUNT) && is_readable(call, &words[i], sizeof *words); i++) {
    layout->kinds[i] = !expects_key && rule ? rule->kind : 0;
    layout->word_count++;
    if (!expects_key) {
      expects_key = !rule || !rule->is_list || words[i] == rule->list_end;
    } else if (words[i] != 0) {
      rule = find_rule(rules, words[i]);
      expects_key = false;
    } else {
      return;
    }
  }
}

static void put_list(struct call *call, void *const *words, const struct list_layout *layout) {
  uint8_t *tag = begin_encoded(call, layout->word_count * MAX_HANDLE_SIZE);
  if (!tag) {
    return;
  }
  for (size_t i = 0; i < layout->word_count; i++) {
    if (layout->kinds[i]) {
      pass_handle(call, words[i]);
    } else {
      put_number(call, (uintptr_t)words[i]);
    }
  }
  end_encoded(call, tag);
}

// A copy has two more zeros, which end a list that parse_list did not read to its end.
static void **copy_list(struct call *call, void *const *words, size_t word_count) {
  void **copy = allocate_temporary(call, (word_count + 2) * sizeof *words);
  if (!copy) {
    call->is_out_of_memory = true;
    return NULL;
  }
  memcpy(copy, words, word_count * sizeof *words);
  copy[word_count] = NULL;
  copy[word_count + 1] = NULL;
  return copy;
}

void *pass_properties(struct call *call, const void *properties, const struct key_rule *rules) {
  if (!properties || !is_readable(call, properties, sizeof(uint64_t))) {
    put_absent(call, properties);
    return (void *)properties;
  }
  struct list_layout layout;
  parse_list(call, properties, MAX_WORD_COUNT, rules, &layout);
  void *const *words = properties;
  put_list(call, words, &layout);
  void **copy = NULL;
  for (size_t i = 0; i < layout.word_count && !call->is_out_of_memory; i++) {
    void *real = layout.kinds[i] ? get_real_handle(call, words[i]) : words[i];
    if (real != words[i] && !copy) {
      copy = copy_list(call, words, layout.word_count);
    }
    if (copy) {
      copy[i] = real;
    }
  }
  return copy ? copy : (void *)properties;
}

static void return_list(struct call *call, void **words, size_t max_count, const struct key_rule *rules) {
  struct list_layout layout;
  parse_list(call, (const uint64_t *)words, max_count, rules, &layout);
  for (size_t i = 0; i < layout.word_count; i++) {
    struct object *object = NULL;
    if (layout.kinds[i] && words[i]) {
      object = register_object(call, words[i], layout.kinds[i], ORIGIN_QUERIED);
    }
    if (object && call->is_proxy) {
      words[i] = object;
    }
  }
  put_list(call, words, &layout);
}

uint8_t *return_query_result(struct call call, void *result, size_t size, const struct key_rule *rules,
                             uint64_t query) {
  const struct key_rule *rule = find_rule(rules, query);
  if (!result || !rule || rule->kind == KIND_RAW) {
    put_number(&call, TAG_ABSENT);
  } else if (rule->kind != 0) {
    return_handles(&call, result, size / sizeof(void *), rule->kind, ORIGIN_QUERIED);
  } else {
    return_list(&call, result, size / sizeof(void *), rule->inner_rules);
  }
  return call.cursor;
}

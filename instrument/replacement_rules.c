// The file is a sequence of rules. Each has the members of struct rule in order: a number is 8 bytes in the host's byte
// order, and a text ends in a NUL.
#include "replacement_rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "observation.h"
#include "replacement.h"

// These do not change after load_replacement_rules.
static struct rule *rules;
static size_t rule_count;
static char *unreadable_path;

struct parser {
  const char *next; // NULL once the input has proved too short
  const char *end;
};

static uint64_t parse_number(struct parser *parser) {
  uint64_t number = 0;
  if (!parser->next || (size_t)(parser->end - parser->next) < sizeof number) {
    parser->next = NULL;
    return 0;
  }
  memcpy(&number, parser->next, sizeof number);
  parser->next += sizeof number;
  return number;
}

static const char *parse_text(struct parser *parser) {
  const char *text = parser->next;
  const char *terminator = text ? memchr(text, 0, (size_t)(parser->end - text)) : NULL;
  parser->next = terminator ? terminator + 1 : NULL;
  return text;
}

// The rules point into `contents`.
static bool parse_rules(const char *contents, size_t size) {
  struct parser parser = {contents, contents + size};
  while (parser.next != parser.end) {
    struct rule rule;
    rule.kind = parse_number(&parser);
    rule.code_hash = parse_number(&parser);
    rule.options_hash = parse_number(&parser);
    rule.source = parse_text(&parser);
    rule.options = parse_text(&parser);
    rule.source_path = parse_text(&parser);
    rule.options_path = parse_text(&parser);
    struct rule *grown = parser.next ? realloc(rules, (rule_count + 1) * sizeof *rules) : NULL;
    if (!grown) {
      return false;
    }
    rules = grown;
    rules[rule_count++] = rule;
  }
  return true;
}

// Returns NULL on failure.
static char *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rbe");
  if (!file) {
    return NULL;
  }
  long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *contents = length > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)length) : NULL;
  *size = (size_t)length;
  if (contents && fread(contents, 1, *size, file) != *size) {
    free(contents);
    contents = NULL;
  }
  (void)fclose(file);
  return contents;
}

void load_replacement_rules(void) {
  static char *contents;
  const char *path = getenv("CLTAP_REPLACEMENT_RULES");
  size_t size = 0;
  contents = path ? read_file(path, &size) : NULL;
  if (!contents || !parse_rules(contents, size)) {
    rule_count = 0;
    unreadable_path = strdup(path ? path : "$CLTAP_REPLACEMENT_RULES");
  }
}

const struct rule *find_rule(enum rule_kind kind, uint64_t code_hash, uint64_t options_hash) {
  for (size_t i = 0; i < rule_count; i++) {
    if (rules[i].kind == kind && rules[i].code_hash == code_hash && rules[i].options_hash == options_hash) {
      return &rules[i];
    }
  }
  return NULL;
}

static void record_outcome(const char *path, enum replacement_outcome outcome) {
  if (!path || !path[0]) {
    return;
  }
  struct observation observation = begin_observation(OBSERVATION_REPLACEMENT, recorder.get_call_id());
  append_number(&observation, outcome);
  append_bytes(&observation, path, strlen(path));
  commit_observation(&observation);
}

void record_rule_outcome(const struct rule *rule, enum replacement_outcome outcome) {
  if (rule) {
    record_outcome(rule->source_path, outcome);
    record_outcome(rule->options_path, outcome);
  }
}

void announce_rules(void) {
  static bool is_announced;
  if (EXCHANGE(is_announced, true)) {
    return;
  }
  record_outcome(unreadable_path, REPLACEMENT_UNREADABLE);
  for (size_t i = 0; i < rule_count; i++) {
    record_rule_outcome(&rules[i], REPLACEMENT_LOADED);
  }
}

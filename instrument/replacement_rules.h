// The rules of cltap run --replace, which internal/command/programs writes, and the observations about them.
#ifndef CLTAP_INSTRUMENT_REPLACEMENT_RULES_H
#define CLTAP_INSTRUMENT_REPLACEMENT_RULES_H

#include "state.h"

enum rule_kind {
  RULE_SOURCE,  // gives `source` to a program that is created from source
  RULE_OPTIONS, // gives `options` to a build, a compilation or a link whose options have `options_hash`
  RULE_BINARY,  // gives `source` and `options` to a program that is created from binaries or IL
};

struct rule {
  uint64_t kind;
  uint64_t code_hash;
  uint64_t options_hash;
  const char *source;
  const char *options;
  // The paths of the edited files. Each is "" if that text is not edited.
  const char *source_path;
  const char *options_path;
};

// trace/format/replacement.go describes these.
enum replacement_outcome {
  REPLACEMENT_LOADED,
  REPLACEMENT_BUILT,
  REPLACEMENT_FAILED,
  REPLACEMENT_UNREADABLE,
};

// Returns NULL if no rule matches. `options_hash` is 0 for a kind other than RULE_OPTIONS.
const struct rule *find_rule(enum rule_kind kind, uint64_t code_hash, uint64_t options_hash);
// Adds an observation for each edited file of `rule`, which may be NULL.
void record_rule_outcome(const struct rule *rule, enum replacement_outcome outcome);
// Tells the reader of every edited file, once, so that it knows those that match no program.
void announce_rules(void);

#endif

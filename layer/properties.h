// Property lists and the results of queries, in which a key says whether a value is a handle.
#ifndef CLTAP_PROPERTIES_H
#define CLTAP_PROPERTIES_H

#include "call.h"

// Describes a property or a query whose value needs more than copying. A table of these ends with key 0.
struct key_rule {
  uint64_t key;
  uint8_t kind; // of the handles in the value, 0 for none, or KIND_RAW for a result that is not recorded
  bool is_list; // the value is a list of words, up to list_end
  uint64_t list_end;
  const struct key_rule *inner_rules; // for a result that is a property list
};

// Records a property list, and returns the one that the driver is to get. `rules` may be NULL.
void *pass_properties(struct call *call, const void *properties, const struct key_rule *rules);
// Records and translates the result of a query that has a rule. Returns the new cursor.
uint8_t *return_query_result(struct call call, void *result, size_t size, const struct key_rule *rules, uint64_t query);

#endif

// Records the entry and the exit of a program's callback, and behind proxies gives it the proxy of the handle that
// the driver passes. Each callback runs at most once.
#ifndef CLTAP_CALLBACKS_H
#define CLTAP_CALLBACKS_H

#include "call.h"

struct closure;

// Comes after the call's entry record. Replaces `function` and `user_data` and returns their closure, or returns NULL.
// `subject` is the object that the callback is about, or NULL for a program that is yet to be linked.
// The callback has `parameter_count` parameters, of which the first is the handle and the last the user data.
struct closure *wrap_callback(struct call *call, struct object *subject, void **function, void **user_data,
                              unsigned parameter_count);
// Frees a closure that the driver will not call.
void free_closure(struct closure *closure);

#endif

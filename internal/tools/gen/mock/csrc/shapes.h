// The API table as C sees it. The members mean what their namesakes in package api do.
#include "system.h"

#include <inttypes.h>
#include <stdbool.h>

#include "cltap_abi.h"

// Any argument or result fits in a word.
typedef uint64_t word;

enum class { UNSIGNED, SIGNED, BOOL, ENUM, FLAGS, ADDRESS, HANDLE, CHAR, BYTE, STRUCT, PROPERTIES };
enum pass { BY_VALUE, TEXT, IN, OUT, STATUS, LIST, INFO, KERNEL_ARG, CALLBACK, TEXTS, CODE };

struct constant {
	const char *name;
	int64_t value;
	const struct type *type;
	bool array;
	int64_t end;
};

struct field {
	const struct type *type;
	size_t offset;
};

struct type {
	const char *name, *kind;
	enum class class;
	size_t size;
	bool bare;
	int name_count;
	const struct constant *names;
	int field_count;
	const struct field *fields;
};

struct param {
	const char *name;
	const struct type *type;
	enum pass pass;
	int fixed;     // the length, where it is a constant
	int length;    // or else the parameter that holds it; -1 for none, here and below
	bool in_bytes; // that parameter counts bytes, not elements
	int count, query;
	int signature_count;
	const struct param *signature;
};

struct function {
	const char *name, *public_name, *role;
	const struct type *returns;
	int slot;
	int param_count;
	const struct param *params;
};

#include "table.h"

enum { MAX_PARAMS = 20 };

// A call, as one side sees it.
struct call {
	const struct function *function;
	word *args;
	size_t written[MAX_PARAMS]; // the bytes written through each output
	word result;
	cl_int status;
};

static bool same(const char *a, const char *b) { return !strcmp(a, b); }

static const struct type *type_named(const char *name) {
	for (int i = 0; i < TYPES; i++)
		if (same(types[i].name, name)) return types + i;
	abort();
}

static const struct function *function_named(const char *name) {
	for (int i = 0; i < FUNCTIONS; i++)
		if (same(functions[i].name, name)) return functions + i;
	return NULL;
}

static const struct constant *constant_of(const struct type *t, word value) {
	for (int i = 0; i < t->name_count; i++)
		if ((word)t->names[i].value == value) return t->names + i;
	return NULL;
}

static bool returns_status(const struct function *f) { return f->returns && same(f->returns->name, "cl_int"); }

// Whether the function's callback runs when its first argument is destroyed.
static bool calls_at_end(const struct function *f) {
	return strstr(f->name, "DestructorCallback") || strstr(f->name, "ReleaseCallback");
}

// The number of elements that an array parameter has room for.
static size_t length_of(const struct param *p, const word *args) {
	if (p->length < 0) return p->fixed;
	return args[p->length] / (p->in_bytes ? p->type->size : 1);
}

// The constant that says what an INFO parameter receives, or NULL.
static const struct constant *query_of(const struct call *c, const struct param *p) {
	return constant_of(c->function->params[p->query].type, c->args[p->query]);
}

static word load(const void *at, size_t size) {
	word value = 0;
	memcpy(&value, at, size);
	return value;
}

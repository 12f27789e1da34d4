// A driver with every function. It checks the handles that it gets, makes up its outputs, and
// describes the one call that mock_watch announces, so a tracer's own calls go unremarked.
//
//	MOCK_SLOTS    the length of its dispatch table, which has garbage after it; sets its version too
//	MOCK_LACKS    functions that it does not have, each followed by a comma
//	MOCK_DRAFTS   if set, it has cl_khr_command_buffer 0.9.0
#include "shapes.h"
#include "values.h"

static const char *const side = "driver";

// FOUND is the number of things that any list holds.
enum { FOUND = 3, MAX_HOOKS = 4 };

struct hook {
	const struct param *param;
	word function, user_data;
	bool watched;
};

// Objects are never reused, so a handle can always be told from one that is not the driver's.
static struct object {
	void **dispatch;
	const struct type *type;
	cl_uint references;
	word properties;   // of a queue, or of an event's queue
	word *list;        // a queue's property list
	size_t list_size;
	int hook_count;
	struct hook hooks[MAX_HOOKS];
} objects[MAX_OBJECTS];
static int object_count;

static void *dispatch[SLOTS + 8];
static int slots;
static char version[32];
static const char *file_name;

static const struct function *watched;
static bool described;
static cl_int planned_status;

// Announces a call of a function, and the status that it returns until the next announcement.
void mock_watch(const char *name, cl_int status) { watched = function_named(name), planned_status = status, described = false; }

static const struct function *refused_function;
static cl_int refusal_status;

// Makes every call of a function fail without reading an argument, until the next call of mock_refuse.
void mock_refuse(const char *name, cl_int status) {
	refused_function = function_named(name);
	refusal_status = status;
}

bool mock_owns(word handle) {
	word offset = handle - (word)objects;
	return offset < object_count * sizeof *objects && offset % sizeof *objects == 0;
}

bool mock_has(const char *name) {
	const struct function *f = function_named(name);
	char word[128];
	snprintf(word, sizeof word, "%s,", f->public_name);
	if (getenv("MOCK_LACKS") && strstr(getenv("MOCK_LACKS"), word)) return false;
	if (f->slot >= 0) return f->slot < slots;
	// Extension functions are found through clGetExtensionFunctionAddressForPlatform.
	if (slots < 123) return false;
	snprintf(word, sizeof word, "%s_draft", name);
	return getenv("MOCK_DRAFTS") ? !function_named(word) : same(f->name, f->public_name);
}

static const char *objection(const struct type *t, word handle) {
	(void)t;
	return mock_owns(handle) ? NULL : "invalid";
}

static word make_object(const struct type *t) {
	if (object_count == MAX_OBJECTS) abort();
	struct object *o = objects + object_count++;
	*o = (struct object){.dispatch = t->bare ? NULL : dispatch, .type = t, .references = 1};
	add_to_stock(t, (word)o);
	return (word)o;
}

static cl_int error_for(const struct param *p) {
	static const struct { const char *kind; cl_int status; } errors[] = {
		{"platform", CL_INVALID_PLATFORM}, {"device", CL_INVALID_DEVICE}, {"context", CL_INVALID_CONTEXT},
		{"queue", CL_INVALID_COMMAND_QUEUE}, {"mem", CL_INVALID_MEM_OBJECT}, {"program", CL_INVALID_PROGRAM},
		{"kernel", CL_INVALID_KERNEL}, {"event", CL_INVALID_EVENT}, {"sampler", CL_INVALID_SAMPLER},
		{"command_buffer", CL_INVALID_COMMAND_BUFFER_KHR}, {"mutable_command", CL_INVALID_MUTABLE_COMMAND_KHR},
		{"semaphore", CL_INVALID_SEMAPHORE_KHR}, {"accelerator", CL_INVALID_ACCELERATOR_INTEL},
	};
	if (same(p->name, "event_wait_list")) return CL_INVALID_EVENT_WAIT_LIST;
	for (int i = 0;; i++)
		if (same(errors[i].kind, p->type->kind)) return errors[i].status;
}

static bool valid(const struct type *t, word handle) {
	const struct object *o = (const struct object *)handle;
	return mock_owns(handle) && o->type == t && o->references;
}

// As in many real functions, a handle may be NULL unless it comes first.
static cl_int check(const struct call *c) {
	for (int i = 0; i < c->function->param_count; i++) {
		const struct param *p = c->function->params + i;
		word arg = c->args[i];
		if (p->pass == OUT && p->count >= 0 && !arg && !c->args[p->count]) return CL_INVALID_VALUE;
		if (p->type->class != HANDLE) continue;
		if (p->pass == BY_VALUE && (arg || i == 0) && !valid(p->type, arg)) return error_for(p);
		for (size_t j = 0; p->pass == IN && j < length_of(p, c->args); j++)
			if (!arg || !valid(p->type, ((word *)arg)[j])) return error_for(p);
	}
	return CL_SUCCESS;
}

static const char *text_answer(word query) {
	switch (query) {
	case CL_PLATFORM_NAME: return file_name;
	case CL_PLATFORM_VERSION: case CL_DEVICE_VERSION: return version;
	case CL_PLATFORM_EXTENSIONS: case CL_DEVICE_EXTENSIONS: return "cl_khr_icd cl_khr_command_buffer";
	case CL_PLATFORM_ICD_SUFFIX_KHR: return "INTEL";
	default: return "mock";
	}
}

// Writes the answer to a query, and returns its size.
static size_t answer(const struct call *c, const struct constant *query, word *to) {
	const struct type *t = query->type;
	const struct object *subject = (struct object *)c->args[0];
	if (query->value == CL_QUEUE_PROPERTIES) return *to = subject->properties, sizeof *to;
	if (query->value == CL_QUEUE_PROPERTIES_ARRAY) return memcpy(to, subject->list, subject->list_size), subject->list_size;
	if (t->class == CHAR) return strlen(strcpy((char *)to, text_answer(query->value))) + 1;
	if (t->class == PROPERTIES) return make_list(t, to);
	if (query->value == CL_DEVICE_EXTENSIONS_WITH_VERSION) {
		struct { cl_version version; char name[64]; } named = {getenv("MOCK_DRAFTS") ? 0x9000 : 0x9008, "cl_khr_command_buffer"};
		memcpy(to, &named, sizeof named);
		return sizeof named;
	}
	size_t count = query->array ? FOUND : 1;
	make_elements(t, to, count, 0);
	if (strstr(query->name, "REFERENCE_COUNT")) *to = subject->references;
	return count * t->size;
}

static void write_count(struct call *c, const struct param *p, word count) {
	size_t size = c->function->params[p->count].type->size;
	if (c->args[p->count]) memcpy((void *)c->args[p->count], &count, c->written[p->count] = size);
}

static cl_int write_outputs(struct call *c) {
	const struct object *subject = (struct object *)c->args[0];
	const struct function *f = c->function;
	for (int i = 0; i < f->param_count; i++) {
		const struct param *p = f->params + i;
		word *at = (word *)c->args[i];
		size_t room = length_of(p, c->args);
		if (p->pass == INFO) {
			word bytes[128] = {0};
			if (!query_of(c, p) || (slots < 123 && query_of(c, p)->value == CL_KERNEL_ATTRIBUTES)) return CL_INVALID_VALUE;
			if (same(f->name, "clGetEventProfilingInfo") && !(subject->properties & CL_QUEUE_PROFILING_ENABLE))
				return CL_PROFILING_INFO_NOT_AVAILABLE;
			size_t size = answer(c, query_of(c, p), bytes);
			if (at && room < size) return CL_INVALID_VALUE;
			if (at) memcpy(at, bytes, c->written[i] = size);
			write_count(c, p, size);
		} else if (p->pass == OUT && !c->written[i]) {
			size_t found = p->count < 0 ? room : same(p->type->kind, "platform") ? 1 : FOUND;
			size_t count = !at ? 0 : found < room ? found : room;
			if (p->count >= 0) write_count(c, p, found);
			if (count) make_elements(p->type, at, count, 0);
			for (size_t j = 0; j < count && p->type->class == HANDLE && !same(f->role, "query"); j++) at[j] = make_object(p->type);
			if (count && same(p->name, "event") && mock_owns(c->args[0])) ((struct object *)*at)->properties = subject->properties;
			c->written[i] = count * p->type->size;
		}
	}
	return CL_SUCCESS;
}

// Runs a callback about an object.
static void run_hook(struct hook h, word object) {
	word args[4] = {0};
	int last = h.param->signature_count - 1;
	for (int i = 0; i < last; i++) {
		const struct param *p = h.param->signature + i;
		args[i] = p->type->class == HANDLE ? object : p->pass == TEXT ? (word)"mock" : make_value(p->type, 0);
	}
	args[last] = h.user_data;
	if (h.watched) show_callback(h.param, args);
	((void (*)(word, word, word, word))h.function)(args[0], args[1], args[2], args[3]);
}

// A queue remembers its properties, since device timing changes them and hides that.
static void keep_properties(struct object *queue, const struct param *p, word given) {
	const word *list = (word *)given;
	size_t count = 0;
	if (p->pass == BY_VALUE) queue->properties = given;
	if (p->pass == BY_VALUE || !list) return;
	for (; list[count]; count += 2)
		if (list[count] == CL_QUEUE_PROPERTIES) queue->properties = list[count + 1];
	queue->list_size = (count + 1) * sizeof *list;
	queue->list = memcpy(malloc(queue->list_size), list, queue->list_size);
}

static void *look_up(const char *name);

static void carry_out(struct call *c, bool watching) {
	const struct function *f = c->function;
	struct object *first = (struct object *)c->args[0];
	if (strstr(f->name, "clGetExtensionFunctionAddress")) c->result = (word)look_up((char *)c->args[f->param_count - 1]);
	else if (f->returns) c->result = f->returns->class == HANDLE ? make_object(f->returns) : unmapped(99);
	if (strstr(f->name, "clCreateCommandQueue")) keep_properties((struct object *)c->result, f->params + 2, c->args[2]);
	if (same(f->role, "retain")) first->references++;
	if (same(f->role, "release") && !--first->references)
		while (first->hook_count) run_hook(first->hooks[--first->hook_count], (word)first);
	for (int i = 0; i < f->param_count; i++) {
		if (f->params[i].pass != CALLBACK || !c->args[i]) continue;
		struct hook h = {f->params + i, c->args[i], c->args[i + 1], watching};
		if (!calls_at_end(f)) run_hook(h, returns_status(f) ? (word)first : c->result);
		else if (first->hook_count < MAX_HOOKS) first->hooks[first->hook_count++] = h;
		else abort();
	}
}

static word serve(const struct function *f, word *args) {
	struct call c = {.function = f, .args = args};
	bool watching = f == watched && !described;
	if (f == watched) described = true, c.status = planned_status;
	if (f == refused_function) c.status = refusal_status;
	if (!c.status) c.status = check(&c);
	if (!c.status) c.status = write_outputs(&c);
	if (!c.status) carry_out(&c, watching);
	cl_int status = c.status;
	if (f->param_count && f->params[f->param_count - 1].pass == STATUS) {
		if (args[f->param_count - 1]) *(cl_int *)args[f->param_count - 1] = status;
	} else if (!returns_status(f)) {
		c.status = CL_SUCCESS; // it has no way to say
	}
	if (watching) show_call(&c);
	return returns_status(f) ? (word)status : c.result;
}

#include "entries.h"

// A function that no table knows. It says whether it got one of the driver's own handles.
static cl_int unknown_function(cl_mem mem) { return mock_owns((word)mem) ? CL_SUCCESS : CL_INVALID_MEM_OBJECT; }

static void *look_up(const char *name) {
	if (!name) return NULL;
	if (same(name, "clIcdGetPlatformIDsKHR")) return mock_clGetPlatformIDs;
	if (same(name, "clUnknownFunctionINTEL")) return unknown_function;
	for (int i = 0; i < FUNCTIONS; i++)
		if (same(functions[i].public_name, name) && mock_has(functions[i].name)) return entries[i];
	return NULL;
}

void *clGetExtensionFunctionAddress(const char *name) { return look_up(name); }

__attribute__((constructor)) static void start(void) {
	static const struct { int slots; const char *version; } versions[] = {
		{81, "1.0"}, {93, "1.1"}, {123, "1.2"}, {137, "2.0"}, {144, "2.1"}, {146, "2.2"}, {149, "3.0"}, {150, "3.1"},
	};
	slots = getenv("MOCK_SLOTS") ? atoi(getenv("MOCK_SLOTS")) : SLOTS;
	for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
		if (versions[i].slots == slots) snprintf(version, sizeof version, "OpenCL %s mock", versions[i].version);
	for (int i = slots; i < SLOTS + 8; i++) dispatch[i] = (void *)unmapped(i);
	for (int i = 0; i < FUNCTIONS; i++)
		if (functions[i].slot >= 0 && mock_has(functions[i].name)) dispatch[functions[i].slot] = entries[i];

	file_name = get_file_name(find_library_path(dispatch));
	make_object(type_named("cl_platform_id"));
	for (int i = 0; i < FOUND; i++) make_object(type_named("cl_device_id"));
}

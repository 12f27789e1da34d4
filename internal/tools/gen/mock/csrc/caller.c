// Calls every function of a mock driver in many ways, and describes each call.
//
//	caller DRIVER own|proxies
//
// The second word says whose handles it should get. Each call is preceded by a line that starts
// with "case", and by a failing clGetPlatformInfo of the query MARK, which finds it in a trace.
#include "shapes.h"
#include "values.h"

#include "invokers.h"

static const char *const side = "caller";

enum { MARK = 0x7fff0000, ROOM = 4096, MANY = 300, UNWRITTEN = 0xAA };

enum way {
	FULL,      // every pointer is given
	BARE,      // every pointer that may be NULL is
	LONG,      // arrays have MANY elements
	SIZING,    // asks only how long the output is
	UNCOUNTED, // takes the output, but not its length, an event or errcode_ret
	TIGHT,     // has room for one element
	FAILING,   // the driver refuses
	// In these, one handle is spoiled:
	NULL_HANDLE, STRAY_HANDLE, WRONG_HANDLE,
};
static const char *const way_names[] = {
	"full", "bare", "long", "sizing", "uncounted", "tight", "failing", "null-handle", "stray-handle", "wrong-handle",
};

struct plan {
	enum way way;
	int choice;   // the query, the kind of kernel argument, a queue's properties, or the parameter to spoil
	word subject; // if set, the first argument
};

static void (*mock_watch)(const char *, cl_int);
static bool (*mock_owns)(word), (*mock_has)(const char *);
static bool proxies;
static void *entries[FUNCTIONS];
static bool through_loader[FUNCTIONS];
static cl_platform_id platform;
static word newest[TYPES], stray;

#define CALL(name) ((name##_fn)find_loader_export(#name))

static const char *objection(const struct type *t, word handle) {
	if (handle == stray) return "invalid";
	// No loader looks inside a bare handle, so a proxy need not replace it.
	if (proxies && !t->bare && mock_owns(handle)) return "unproxied";
	return NULL;
}

// The callback that the current case passed.
static const struct param *callback_param;
static word callback_data;

static void callback(word a, word b, word c, word d) {
	word args[] = {a, b, c, d};
	show_callback(callback_param, args);
	if (args[callback_param->signature_count - 1] != callback_data) printf("caller\tthe wrong user_data\n");
}

static word room[MAX_PARAMS][ROOM];
static char text[ROOM];

// Whether parameter i holds the length of another, and if so which.
static const struct param *measured_by(const struct function *f, int i) {
	for (const struct param *p = f->params; p < f->params + f->param_count; p++)
		if (p->length == i || (p->pass == CODE && p->count == i)) return p;
	return NULL;
}

static bool counts_output(const struct function *f, int i) {
	for (const struct param *p = f->params; p < f->params + f->param_count; p++)
		if (p->count == i && p->pass != CODE) return true;
	return false;
}

static word make_length(const struct param *self, const struct param *array, struct plan plan) {
	if (same(self->name, "work_dim")) return plan.way == BARE ? 1 : plan.way == LONG ? 3 : 2;
	bool output = array->pass == INFO || (array->pass == OUT && array->count >= 0);
	if (plan.way == BARE || (plan.way == SIZING && output)) return 0;
	if (plan.way == TIGHT && output) return 1;
	if (array->pass == KERNEL_ARG && plan.way != LONG) return sizeof(word);
	size_t count = array->pass == INFO ? 1000 : plan.way == LONG ? MANY : output ? 5 : 2;
	return count * (array->in_bytes ? array->type->size : 1);
}

// The tracer reads what these point to, so they stay NULL. Tests on real drivers run native kernels.
static bool has_insides(const struct param *p) {
	return same(p->name, "args") || same(p->name, "cb_args") || same(p->name, "args_mem_loc");
}

static word make_configs(size_t count) {
	static cl_mutable_dispatch_config_khr configs[MANY];
	static const void *pointers[MANY];
	static cl_mutable_dispatch_arg_khr args[4];
	static word values[3];
	values[0] = make_value(type_named("cl_mem"), 1), values[1] = make_value(type_named("cl_sampler"), 2), values[2] = 77;
	for (cl_uint i = 0; i < 3; i++) args[i] = (cl_mutable_dispatch_arg_khr){i, sizeof(word), values + i};
	args[3] = (cl_mutable_dispatch_arg_khr){3, 1024, NULL}; // local memory
	static cl_mutable_dispatch_arg_khr svm = {4, 0, (void *)0x1000};
	static size_t size = 64;
	for (size_t i = 0; i < count; i++) {
		configs[i] = (cl_mutable_dispatch_config_khr){
			.command = (cl_mutable_command_khr)make_value(type_named("cl_mutable_command_khr"), i),
			.num_args = 4, .arg_list = args, .num_svm_args = 1, .arg_svm_list = &svm, .work_dim = 1, .global_work_size = &size};
		pointers[i] = configs + i;
	}
	return count ? (word)pointers : 0;
}

static word make_pointer(const struct function *f, int i, const word *args, struct plan plan) {
	static const char *const argument_types[] = {"cl_mem", "cl_sampler", "cl_command_queue", "cl_ulong"};
	const struct param *p = f->params + i;
	word *at = room[i];
	size_t length = length_of(p, args);
	memset(at, UNWRITTEN, sizeof room[i]);
	if (plan.way == BARE) return 0;
	switch (p->pass) {
	case OUT: case INFO: case STATUS:
		if (plan.way == SIZING && p->count >= 0) return 0;
		if (plan.way == UNCOUNTED && (counts_output(f, i) || p->pass == STATUS || same(p->name, "event"))) return 0;
		break;
	case CALLBACK:
		callback_param = p, callback_data = args[i + 1];
		return (word)callback;
	case KERNEL_ARG:
		if (plan.way == LONG) make_elements(p->type, at, length, i);
		else *at = make_value(type_named(argument_types[plan.way == FULL ? plan.choice : 0]), i);
		break;
	case CODE:
		if (p->length < 0) return (word)text;
		// fall through
	case TEXTS:
		for (size_t j = 0; j < length; j++) at[j] = (word)(text + ROOM - 20 - j % 7);
		break;
	case TEXT: return (word)(text + ROOM - (plan.way == LONG ? MANY : 10));
	case LIST: make_list(p->type, at); break;
	default:
		make_elements(p->type, at, length, i);
		for (size_t j = 0; j < length && measured_by(f, i); j++) at[j] = 1 + j % 5; // the sizes of pieces of code
	}
	return (word)at;
}

static void spoil(const struct param *p, word *arg, enum way way) {
	word wrong = stock[type_named(same(p->type->kind, "sampler") ? "cl_mem" : "cl_sampler") - types][0];
	word *handle = p->pass == IN ? (word *)*arg + 1 : arg;
	*handle = way == NULL_HANDLE ? 0 : way == STRAY_HANDLE ? stray : wrong;
}

static void make_args(const struct function *f, word *args, struct plan plan) {
	for (int i = 0; i < f->param_count; i++) {
		const struct param *p = f->params + i, *array = measured_by(f, i);
		if (p->pass == BY_VALUE) args[i] = has_insides(p) ? 0 : array ? make_length(p, array, plan) : make_value(p->type, i);
		if (p->pass == INFO) args[p->query] = f->params[p->query].type->names[plan.way < FAILING ? plan.choice : 0].value;
	}
	for (int i = 0; i < f->param_count; i++)
		if (f->params[i].pass != BY_VALUE) args[i] = make_pointer(f, i, args, plan);
	if (same(f->name, "clUpdateMutableCommandsKHR")) args[3] = make_configs(args[1]);
	if (same(f->name, "clCreateCommandQueue") && plan.way == FULL) args[2] = plan.choice;
	if (plan.subject) args[0] = plan.subject;
	if (plan.way >= NULL_HANDLE) spoil(f->params + plan.choice, args + plan.choice, plan.way);
}

static void keep(const struct type *t, word handle) {
	if (t && t->class == HANDLE && handle) add_to_stock(t, newest[t - types] = handle);
}

// Finds out what the call wrote.
static void collect(struct call *c) {
	const struct function *f = c->function;
	for (int i = 0; i < f->param_count; i++) {
		const struct param *p = f->params + i;
		if (!c->args[i]) continue;
		if (p->pass == STATUS) c->status = *(cl_int *)c->args[i];
		if (p->pass != OUT && p->pass != INFO) continue;
		size_t size = sizeof room[i];
		while (size && ((unsigned char *)room[i])[size - 1] == UNWRITTEN) size--;
		c->written[i] = size;
		for (size_t j = 0; j < size / sizeof(word); j++) keep(p->type, room[i][j]);
	}
	if (returns_status(f)) c->status = c->result;
	keep(f->returns, c->result);
}

static void run(const struct function *f, struct plan plan) {
	word args[MAX_PARAMS] = {0};
	struct call c = {.function = f, .args = args};
	if (!entries[f - functions]) return;
	make_args(f, args, plan);
	printf("case\t%s\t%s\t%d\n", f->name, way_names[plan.way], plan.choice);
	CALL(clGetPlatformInfo)(platform, MARK, 0, NULL, NULL);
	mock_watch(f->name, plan.way == FAILING ? CL_OUT_OF_RESOURCES : CL_SUCCESS);
	c.result = invoke(f, entries[f - functions], args);
	mock_watch("", CL_SUCCESS);
	collect(&c);
	show_call(&c);
}

// How objects are made and destroyed, in an order in which each has what it needs.
static const struct { const char *type, *create, *release; } lives[] = {
	{"cl_device_id", "clCreateSubDevices", "clReleaseDevice"},
	{"cl_context", "clCreateContext", "clReleaseContext"},
	{"cl_command_queue", "clCreateCommandQueue", "clReleaseCommandQueue"},
	{"cl_mem", "clCreateBuffer", "clReleaseMemObject"},
	{"cl_sampler", "clCreateSampler", "clReleaseSampler"},
	{"cl_program", "clCreateProgramWithSource", "clReleaseProgram"},
	{"cl_kernel", "clCreateKernel", "clReleaseKernel"},
	{"cl_event", "clEnqueueMarker", "clReleaseEvent"},
	{"cl_command_buffer_khr", "clCreateCommandBufferKHR", "clReleaseCommandBufferKHR"},
	{"cl_mutable_command_khr", "clCommandNDRangeKernelKHR", NULL},
	{"cl_semaphore_khr", "clCreateSemaphoreWithPropertiesKHR", "clReleaseSemaphoreKHR"},
	{"cl_accelerator_intel", "clCreateAcceleratorINTEL", "clReleaseAcceleratorINTEL"},
};

// Runs a case. One that ends an object's life, or waits for that, gets an object of its own.
static void try(const struct function *f, enum way way, int choice) {
	if (!same(f->role, "release") && !calls_at_end(f)) return run(f, (struct plan){way, choice, 0});
	int i = 0;
	while (!same(lives[i].type, f->params[0].type->name)) i++;
	run(function_named(lives[i].create), (struct plan){FULL, 0, 0});
	word subject = newest[f->params[0].type - types];
	run(f, (struct plan){way, choice, subject});
	if (calls_at_end(f)) run(function_named(lives[i].release), (struct plan){FULL, 0, subject});
}

static void try_every_way(const struct function *f) {
	bool arrays = false, counted = false;
	int choices = 1;
	for (const struct param *p = f->params; p < f->params + f->param_count; p++) {
		arrays |= p->length >= 0 || p->pass == TEXT;
		counted |= p->count >= 0 && p->pass != CODE;
		if (p->pass == INFO) choices = f->params[p->query].type->name_count;
		if (p->pass == KERNEL_ARG || same(f->name, "clCreateCommandQueue")) choices = 4;
	}
	for (int i = 0; i < choices; i++) {
		try(f, FULL, i);
		if (counted) try(f, UNCOUNTED, i), try(f, SIZING, i), try(f, TIGHT, i);
	}
	// A queue that was made with a list, and an event without profiling, answer differently.
	for (int i = 0; same(f->name, "clGetCommandQueueInfo") && i < choices; i++) {
		run(function_named("clCreateCommandQueueWithProperties"), (struct plan){i % 2 ? BARE : FULL, 0, 0});
		run(f, (struct plan){FULL, i, newest[f->params->type - types]});
	}
	if (same(f->name, "clGetEventProfilingInfo")) run(f, (struct plan){FULL, 0, stock[f->params->type - types][STOCK - 1]});
	if (!counted) try(f, UNCOUNTED, 0);
	if (arrays) try(f, LONG, 0);
	// A loader reads the name that it is asked for.
	if (!strstr(f->name, "FunctionAddress")) try(f, BARE, 0);
	try(f, FAILING, 0);
	for (int i = 0; i < f->param_count; i++) {
		const struct param *p = f->params + i;
		if (p->type->class != HANDLE || p->pass == OUT) continue;
		try(f, NULL_HANDLE, i), try(f, WRONG_HANDLE, i);
		// A loader reads the object that comes first.
		if (i > 0 || !through_loader[f - functions]) try(f, STRAY_HANDLE, i);
	}
}

// Finds the driver's platform and its functions. Other platforms are asked for theirs before and
// after, which must make no difference.
static void find_entries(const char *file_name) {
	cl_platform_id platforms[4];
	cl_uint count = 0;
	CALL(clGetPlatformIDs)(4, platforms, &count);
	for (cl_uint p = 0; p < count; p++) {
		char name[256] = "";
		CALL(clGetPlatformInfo)(platforms[p], CL_PLATFORM_NAME, sizeof name, name, NULL);
		if (same(name, file_name)) platform = platforms[p];
	}
	if (!platform) fprintf(stderr, "%s has no platform\n", file_name), exit(1);
	bool lookups = mock_has("clGetExtensionFunctionAddressForPlatform");
	for (int i = 0; i < FUNCTIONS; i++) {
		const struct function *f = functions + i;
		void *exported = f->slot < 0 ? NULL : find_loader_export(f->name), *found = NULL;
		for (cl_uint p = 0; lookups && !exported && p < 2 * count; p++) {
			void *address = CALL(clGetExtensionFunctionAddressForPlatform)(platforms[p % count], f->public_name);
			if (platforms[p % count] == platform && !found) found = address;
		}
		if (!exported && lookups) printf("lookup\t%s\t%s\n", f->name, found ? "found" : "missing");
		through_loader[i] = f->slot >= 0;
		if (mock_has(f->name)) entries[i] = exported ? exported : found;
	}
}

// A function that the table lacks must work or be missing.
static void try_unknown_function(const char *how, cl_int (*unknown)(cl_mem)) {
	cl_mem mem = (cl_mem)stock[type_named("cl_mem") - types][0];
	printf("unknown\t%s\t%s\n", how, !unknown ? "missing" : unknown(mem) ? "broken" : "works");
}

int main(int argc, char **argv) {
	void *driver = argc == 3 ? open_library(argv[1]) : NULL;
	if (!driver || !open_library(LOADER_NAME)) {
		fprintf(stderr, "usage: caller DRIVER own|proxies\nDRIVER and " LOADER_NAME " must be loadable\n");
		return 2;
	}
	prepare_stdout();
	proxies = same(argv[2], "proxies");
	mock_watch = find_export(driver, "mock_watch"), mock_owns = find_export(driver, "mock_owns"), mock_has = find_export(driver, "mock_has");
	stray = unmapped(1000);
	make_elements(type_named("char"), text, ROOM - 1, 0);

	find_entries(get_file_name(argv[1]));
	add_to_stock(type_named("cl_platform_id"), (word)platform);
	run(function_named("clGetDeviceIDs"), (struct plan){FULL, 0, 0});
	// Most cases use the first queue, which has no profiling, and the first event, which has.
	const word *queues = stock[type_named("cl_command_queue") - types];
	for (size_t i = 1; i < sizeof lives / sizeof *lives; i++)
		for (int j = 0; j < STOCK; j++)
			run(function_named(lives[i].create), (struct plan){FULL, j, same(lives[i].type, "cl_event") ? queues[STOCK - 1 - j] : 0});
	for (int i = 0; i < FUNCTIONS; i++)
		if (entries[i]) try_every_way(functions + i);

	CALL(clGetPlatformInfo)(platform, MARK, 0, NULL, NULL);
	try_unknown_function("by suffix", CALL(clGetExtensionFunctionAddress)("clUnknownFunctionINTEL"));
	if (mock_has("clGetExtensionFunctionAddressForPlatform"))
		try_unknown_function("by platform", CALL(clGetExtensionFunctionAddressForPlatform)(platform, "clUnknownFunctionINTEL"));
	return 0;
}

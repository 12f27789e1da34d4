// Calls every function of a mock driver with pointers that cannot be read, while the driver refuses each call
// without reading an argument.
//
//	unreadable DRIVER FIRST_FUNCTION_INDEX
//
// Each call has one line: the function, the parameter, the fault, the lengths, and then the result. All but the
// result is written before the call, so the last line names a call that crashed.
#include "shapes.h"
#include "values.h"

#include "faults.h"
#include "invokers.h"

// values.h requires these two.
static const char *const side = "caller";

static const char *objection(const struct type *t, word handle) {
	(void)t;
	(void)handle;
	return NULL;
}

enum { STORAGE_SIZE = 32768, SHORT_COUNT = 3, LONG_COUNT = 600, TEXT_LENGTH = 20 };

// The values of the parameters that hold lengths.
enum lengths {
	SHORT_LENGTHS,
	LONG_LENGTHS,
	ZERO_LENGTHS,
	ZERO_PIECE_LENGTHS, // the array of the lengths of sources or binaries holds zeros
	NULL_PIECE_LENGTHS, // or is NULL
	LENGTHS_COUNT,
};

static const char *const lengths_names[LENGTHS_COUNT] = {"short", "long", "zero", "zero-pieces", "null-pieces"};

static void (*mock_refuse)(const char *, cl_int);
static bool (*mock_has)(const char *);
static void *entries[FUNCTIONS];
static _Alignas(word) char storage[MAX_PARAMS][STORAGE_SIZE];
static char text[TEXT_LENGTH + 1];
static unsigned call_count; // of the current function

// Returns the parameter whose length parameter number index holds, or NULL.
static const struct param *find_measured_param(const struct function *f, int index) {
	for (const struct param *p = f->params; p < f->params + f->param_count; p++) {
		if (p->length == index || (p->pass == CODE && p->count == index)) {
			return p;
		}
	}
	return NULL;
}

static bool has_piece_lengths(const struct function *f) {
	for (const struct param *p = f->params; p < f->params + f->param_count; p++) {
		if (p->pass == CODE && p->length >= 0) {
			return true;
		}
	}
	return false;
}

static word make_number(const struct function *f, int index, enum lengths lengths) {
	const struct param *p = f->params + index;
	const struct param *measured = find_measured_param(f, index);
	if (!measured && p->type->class != UNSIGNED) {
		return make_value(p->type, 0);
	}
	if (lengths == ZERO_LENGTHS) {
		return 0;
	}
	if (lengths == LONG_LENGTHS) {
		return LONG_COUNT;
	}
	// A kernel argument of this size may be a handle.
	if (!measured || measured->pass == KERNEL_ARG) {
		return sizeof(word);
	}
	return SHORT_COUNT * (measured->in_bytes ? measured->type->size : 1);
}

static void fill_words(word *words, word value) {
	for (size_t i = 0; i < STORAGE_SIZE / sizeof *words; i++) {
		words[i] = value;
	}
}

static void ignore_callback(void) {
}

// Returns a valid pointer. The storage of an input holds many valid elements.
static word make_pointer(const struct function *f, int index, enum lengths lengths) {
	const struct param *p = f->params + index;
	void *content = storage[index];
	if (find_measured_param(f, index)) {
		fill_words(content, lengths == ZERO_PIECE_LENGTHS ? 0 : TEXT_LENGTH);
		return lengths == NULL_PIECE_LENGTHS ? 0 : (word)content;
	}
	if (p->pass == CALLBACK) {
		return (word)ignore_callback;
	}
	if (p->pass == TEXT) {
		strcpy(content, text);
	} else if (p->pass == TEXTS || (p->pass == CODE && p->length >= 0)) {
		fill_words(content, (word)text);
	} else if (p->pass == LIST) {
		make_list(p->type, content);
	} else if (p->pass == KERNEL_ARG) {
		fill_words(content, make_value(type_named("cl_mem"), 0));
	} else if (p->pass == IN || p->pass == CODE) {
		size_t capacity = STORAGE_SIZE / p->type->size;
		make_elements(p->type, content, capacity < LONG_COUNT ? capacity : LONG_COUNT, 0);
	} else {
		memset(content, 0, LONG_COUNT * sizeof(word));
	}
	return (word)content;
}

static void make_arguments(const struct function *f, word *args, enum lengths lengths) {
	for (int i = 0; i < f->param_count; i++) {
		args[i] = f->params[i].pass == BY_VALUE ? make_number(f, i, lengths) : make_pointer(f, i, lengths);
	}
}

static cl_int *find_errcode(const struct function *f, const word *args) {
	int last = f->param_count - 1;
	return last >= 0 && f->params[last].pass == STATUS ? (cl_int *)args[last] : NULL;
}

// Two statuses take turns, so that no fixed response of a tracer can match the driver's.
static void call_refused(const struct function *f, const word *args, const char *param, const char *fault,
                         enum lengths lengths) {
	printf("%s\t%s\t%s\t%s\t", f->name, param, fault, lengths_names[lengths]);
	fflush(stdout);
	cl_int *errcode = find_errcode(f, args);
	if (errcode) {
		*errcode = CL_SUCCESS;
	}
	mock_refuse(f->name, call_count++ % 2 ? CL_INVALID_VALUE : CL_OUT_OF_RESOURCES);
	word result = invoke(f, entries[f - functions], args);
	mock_refuse("", CL_SUCCESS);
	if (returns_status(f)) {
		printf("status=%d\n", (cl_int)result);
	} else {
		printf("result=%s status=%d\n", result ? "given" : "NULL", errcode ? *errcode : CL_SUCCESS);
	}
}

// Reports whether the loader itself dereferences a parameter, where the fault would crash it untraced.
static bool crashes_loader(const struct function *f, const struct param *p, enum fault fault, enum lengths lengths) {
	bool selects_driver = (same(f->name, "clCreateContext") && same(p->name, "devices")) ||
	                      (same(f->name, "clWaitForEvents") && same(p->name, "event_list"));
	if (selects_driver) {
		bool has_first_element = fault >= ENDS_AFTER_ONE_ELEMENT && fault <= ENDS_AFTER_ONE_PAGE;
		return lengths != ZERO_LENGTHS && !has_first_element;
	}
	return same(f->name, "clGetPlatformIDs") || same(p->name, "func_name") ||
	       (p->pass == LIST && same(p->type->name, "cl_context_properties"));
}

static bool holds_pointers(const struct param *p) {
	if (p->pass == CODE) {
		return p->length >= 0;
	}
	return p->pass == TEXTS || p->pass == KERNEL_ARG || p->type->class == ADDRESS || p->type->class == HANDLE;
}

// Makes one call with a page readable, and then another with the same page unreadable.
static void call_with_stale_page(const struct function *f, word *args, int index, enum fault fault,
                                 enum lengths lengths) {
	char *page = get_page(TRANSIENT_PAGE);
	size_t size = get_page_size();
	map_page(TRANSIENT_PAGE, ACCESSIBLE);
	memcpy(page, storage[index], size < STORAGE_SIZE ? size : STORAGE_SIZE);
	args[index] = (word)page;
	call_refused(f, args, f->params[index].name, "readable", lengths);
	if (fault == SINCE_UNMAPPED) {
		unmap_page(TRANSIENT_PAGE);
	} else {
		protect_page(TRANSIENT_PAGE);
	}
	call_refused(f, args, f->params[index].name, fault_names[fault], lengths);
	unmap_page(TRANSIENT_PAGE);
}

static void call_with_each_fault(const struct function *f, int index, enum lengths lengths) {
	const struct param *p = f->params + index;
	size_t element_size = holds_pointers(p) ? sizeof(word) : p->type->size;
	word args[MAX_PARAMS] = {0};
	make_arguments(f, args, lengths);
	if (p->pass == BY_VALUE) {
		fill_words((word *)storage[index], (word)text);
	}
	for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
		if (crashes_loader(f, p, fault, lengths) || (fault >= ELEMENTS_UNMAPPED && !holds_pointers(p))) {
			continue;
		}
		if (fault == SINCE_UNMAPPED || fault == SINCE_PROTECTED) {
			call_with_stale_page(f, args, index, fault, lengths);
		} else {
			args[index] = make_faulty_pointer(fault, storage[index], element_size);
			call_refused(f, args, p->name, fault_names[fault], lengths);
		}
	}
}

// A driver writes errcode_ret even when it refuses a call, so that pointer stays valid.
static bool is_pointer(const struct param *p) {
	return p->pass == BY_VALUE ? p->type->class == ADDRESS : p->pass != STATUS;
}

static void call_function(const struct function *f) {
	call_count = 0;
	enum lengths end = has_piece_lengths(f) ? LENGTHS_COUNT : ZERO_PIECE_LENGTHS;
	for (enum lengths lengths = 0; lengths < end; lengths++) {
		word args[MAX_PARAMS] = {0};
		make_arguments(f, args, lengths);
		call_refused(f, args, "-", "readable", lengths);
		for (int i = 0; i < f->param_count; i++) {
			if (is_pointer(f->params + i)) {
				call_with_each_fault(f, i, lengths);
			}
		}
	}
}

// Makes a call that succeeds, and keeps the objects that it returns for later arguments.
static void create_objects(const char *name) {
	const struct function *f = function_named(name);
	char draft_name[128];
	snprintf(draft_name, sizeof draft_name, "%s_draft", name);
	if (!entries[f - functions]) {
		f = function_named(draft_name);
	}
	word args[MAX_PARAMS] = {0};
	make_arguments(f, args, SHORT_LENGTHS);
	for (int i = 0; i < f->param_count; i++) {
		if (f->params[i].pass == CALLBACK || (f->params[i].pass == BY_VALUE && f->params[i].type->class == ADDRESS)) {
			args[i] = 0;
		}
	}
	if (same(name, "clCreateCommandQueue")) {
		args[2] = 0;
	}
	word result = invoke(f, entries[f - functions], args);
	if (returns_status(f) ? (cl_int)result != CL_SUCCESS : !result) {
		fprintf(stderr, "%s failed with valid arguments\n", name);
		exit(2);
	}
	if (f->returns->class == HANDLE) {
		add_to_stock(f->returns, result);
	}
	for (int i = 0; i < f->param_count; i++) {
		if (f->params[i].pass == OUT && f->params[i].type->class == HANDLE) {
			add_to_stock(f->params[i].type, *(word *)args[i]);
		}
	}
}

static void find_entries(void) {
	clGetPlatformIDs_fn get_platforms = find_loader_export("clGetPlatformIDs");
	clGetExtensionFunctionAddressForPlatform_fn find_extension =
		find_loader_export("clGetExtensionFunctionAddressForPlatform");
	cl_platform_id platform;
	if (get_platforms(1, &platform, NULL) != CL_SUCCESS) {
		fprintf(stderr, "the mock has no platform\n");
		exit(2);
	}
	add_to_stock(type_named("cl_platform_id"), (word)platform);
	for (int i = 0; i < FUNCTIONS; i++) {
		const struct function *f = functions + i;
		if (mock_has(f->name)) {
			void *exported = f->slot < 0 ? NULL : find_loader_export(f->name);
			entries[i] = exported ? exported : find_extension(platform, f->public_name);
		}
	}
}

int main(int argc, char **argv) {
	// Each of these needs only objects from those before it.
	static const char *const creating_functions[] = {
		"clGetDeviceIDs", "clCreateContext", "clCreateCommandQueue", "clCreateBuffer", "clCreateSampler",
		"clCreateProgramWithSource", "clCreateKernel", "clEnqueueMarker", "clCreateCommandBufferKHR",
		"clCommandNDRangeKernelKHR", "clCreateSemaphoreWithPropertiesKHR", "clCreateAcceleratorINTEL",
	};
	void *driver = argc == 3 ? open_library(argv[1]) : NULL;
	if (!driver || !open_library(LOADER_NAME)) {
		fprintf(stderr, "usage: unreadable DRIVER FIRST_FUNCTION_INDEX\nDRIVER and " LOADER_NAME " must be loadable\n");
		return 2;
	}
	prepare_stdout();
	mock_refuse = find_export(driver, "mock_refuse");
	mock_has = find_export(driver, "mock_has");
	memset(text, 't', TEXT_LENGTH);
	map_fault_pages();
	find_entries();
	for (size_t i = 0; i < sizeof creating_functions / sizeof *creating_functions; i++) {
		create_objects(creating_functions[i]);
	}
	for (int i = atoi(argv[2]); i < FUNCTIONS; i++) {
		if (entries[i]) {
			call_function(functions + i);
		}
	}
	return 0;
}

// Makes up values of any type, and describes calls. Both sides use this file.
//
// A call is one line: the side, the function, and a name=value for each parameter, between tabs.
// A value is a row of decimal numbers, handles and hex strings. Each side numbers handles in the
// order in which it first describes them, so the two agree exactly when handles map one to one.

enum { STOCK = 3, MAX_OBJECTS = 1 << 16 };

// The first objects of each type. Made-up values are drawn from them.
static word stock[TYPES][STOCK];

static void add_to_stock(const struct type *t, word handle) {
	word *place = stock[t - types];
	for (int i = 0; i < STOCK && place[i] != handle; i++)
		if (!place[i]) {
			place[i] = handle;
			return;
		}
}

// Each side defines these. objection says why a handle should not have come to that side, or is NULL.
static const char *const side;
static const char *objection(const struct type *t, word handle);

// An address that cannot be read.
static word unmapped(word seed) { return 0xdead000000 + 16 * seed; }

// A value that is not zero, differs between seeds where it can, and fills its type.
static word make_value(const struct type *t, word seed) {
	const word *objects = stock[t - types];
	switch (t->class) {
	case HANDLE: return objects[seed % STOCK] ? objects[seed % STOCK] : objects[0];
	case ADDRESS: return unmapped(seed);
	case BOOL: return 1;
	case ENUM: return t->names[seed % t->name_count].value;
	case FLAGS: return t->names[0].value | t->names[seed % t->name_count].value;
	case SIGNED: return -1 - seed;
	case CHAR: case BYTE: return 'a' + seed % 26;
	default: return ((word)1 << (8 * t->size - 4)) + seed;
	}
}

static void make_elements(const struct type *t, void *at, size_t count, word seed) {
	memset(at, 0, count * t->size);
	for (char *next = at; count--; next += t->size, seed++) {
		if (t->class != STRUCT) memcpy(next, &(word){make_value(t, seed)}, t->size);
		for (int i = 0; i < t->field_count; i++)
			make_elements(t->fields[i].type, next + t->fields[i].offset, 1, seed + i);
	}
}

// Writes a property list with every key of its type, and returns its size.
static size_t make_list(const struct type *t, word *list) {
	word *next = list;
	for (const struct constant *key = t->names; key < t->names + t->name_count; key++) {
		if (constant_of(t, key->value) != key) continue;
		*next++ = key->value;
		// Where zero does not end an inner list, it is an element.
		if (key->end) *next++ = 0;
		for (word i = 0; i < (key->array ? 2 : 1); i++) {
			word value = make_value(key->type, i);
			*next++ = load(&value, key->type->size);
		}
		if (key->array) *next++ = key->end;
	}
	*next++ = 0;
	return (next - list) * sizeof *list;
}

static struct {
	const struct type *type;
	word handle;
	int number;
} seen[MAX_OBJECTS];
static int seen_count, seen_of_type[TYPES];

static int find_seen(word handle) {
	int i = seen_count - 1;
	while (i >= 0 && seen[i].handle != handle) i--;
	return i;
}

static void show_handle(const struct type *t, word handle) {
	int i = find_seen(handle);
	const char *problem = !handle ? "NULL" : i < 0 ? objection(t, handle) : NULL;
	if (problem) {
		printf(" %s", problem);
		return;
	}
	if (i < 0) {
		i = seen_count++;
		seen[i].type = t, seen[i].handle = handle, seen[i].number = ++seen_of_type[t - types];
	}
	printf(" %s#%d", seen[i].type->kind, seen[i].number);
}

static void show_bytes(const void *at, size_t size) {
	printf(" x");
	for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)at)[i]);
}

static void show_elements(const struct type *t, const void *at, size_t count) {
	if (t->class == CHAR) count = strnlen(at, count);
	if (t->class == CHAR || t->class == BYTE) return show_bytes(at, count);
	for (const char *next = at; count--; next += t->size) {
		if (t->class == HANDLE) show_handle(t, load(next, t->size));
		else if (t->class != STRUCT) printf(" %" PRIu64, load(next, t->size));
		for (int i = 0; i < t->field_count; i++) show_elements(t->fields[i].type, next + t->fields[i].offset, 1);
	}
}

static void show_list(const struct type *t, const word *list) {
	while (*list) {
		const struct constant *key = constant_of(t, *list);
		if (!key) abort();
		printf(" %s", key->name);
		list++;
		if (!key->array) show_elements(key->type, list, 1);
		else
			for (; *list != (word)key->end; list++) show_elements(key->type, list, 1);
		list++;
	}
}

static void show_kernel_arg(const void *at, size_t size) {
	if (size == sizeof(word) && find_seen(load(at, size)) >= 0) show_handle(NULL, load(at, size));
	else show_bytes(at, size);
}

// The table does not describe the changes that clUpdateMutableCommandsKHR takes.
static void show_configs(const cl_mutable_dispatch_config_khr *const *configs, size_t count) {
	for (size_t i = 0; i < count; i++) {
		const cl_mutable_dispatch_config_khr *config = configs[i];
		show_elements(type_named("cl_mutable_command_khr"), &config->command, 1);
		show_elements(type_named("size_t"), config->global_work_size, config->work_dim);
		show_elements(type_named("cl_mutable_dispatch_arg_khr"), config->arg_svm_list, config->num_svm_args);
		for (const cl_mutable_dispatch_arg_khr *arg = config->arg_list; arg < config->arg_list + config->num_args; arg++) {
			printf(" %u %zu", arg->arg_index, arg->arg_size);
			if (arg->arg_value) show_kernel_arg(arg->arg_value, arg->arg_size);
		}
	}
}

static void show_param(const struct call *c, const struct param *p, int i) {
	const word *args = c->args;
	const void *at = (const void *)args[i];
	const char *const *texts = at;
	size_t length = length_of(p, args);
	printf("\t%s=", p->name);
	if (same(p->name, "configs") && at) return show_configs(at, args[1]);
	if (p->pass == BY_VALUE) return show_elements(p->type, args + i, 1);
	if (!at) return (void)printf(" NULL");
	if ((p->pass == OUT || p->pass == INFO) && !c->written[i]) return (void)printf(" unwritten");
	switch (p->pass) {
	case TEXT: return show_bytes(at, strlen(at));
	case LIST: return show_list(p->type, at);
	case OUT: return show_elements(p->type, at, c->written[i] / p->type->size);
	case CALLBACK: return (void)printf(" given");
	case INFO: {
		const struct type *t = query_of(c, p) ? query_of(c, p)->type : p->type;
		return t->class == PROPERTIES ? show_list(t, at) : show_elements(t, at, c->written[i] / t->size);
	}
	case KERNEL_ARG: return show_kernel_arg(at, length);
	case CODE:
		if (p->length < 0) return show_bytes(at, args[p->count]);
		// fall through
	case TEXTS:
		for (size_t j = 0; j < length; j++) {
			const size_t *sizes = p->count < 0 ? NULL : (const size_t *)args[p->count];
			show_bytes(texts[j], sizes ? sizes[j] : strlen(texts[j]));
		}
		return;
	default: return show_elements(p->type, at, length);
	}
}

// user_data is left out: a tracer may put its own in its place, and the callback shows what arrives.
static void show_call(const struct call *c) {
	const struct function *f = c->function;
	printf("%s\t%s", side, f->public_name);
	for (int i = 0; i < f->param_count; i++)
		if (f->params[i].pass != STATUS && !(i && f->params[i - 1].pass == CALLBACK)) show_param(c, f->params + i, i);
	if (f->returns && !returns_status(f)) printf("\tresult="), show_elements(f->returns, &c->result, 1);
	printf("\tstatus= %d\n", c->status);
}

static void show_callback(const struct param *p, word *args) {
	printf("%s\tcallback", side);
	for (int i = 0; i < p->signature_count - 1; i++) show_param(&(struct call){.args = args}, p->signature + i, i);
	printf("\n");
}

// Pointers that cannot be read, in whole or in part.
#ifdef _WIN32
#define MAP_FAILED ((void *)-1)
static size_t get_page_size(void) { return 4096; }
#else
#include <sys/mman.h>
#include <unistd.h>
static size_t get_page_size(void) { return getpagesize(); }
#endif

enum fault {
	UNMAPPED_ALIGNED,
	UNMAPPED_UNALIGNED,
	FIRST_PAGE,
	FAILED_MAPPING, // MAP_FAILED
	PROTECTED,      // PROT_NONE
	PAST_FILE_END,  // a read raises SIGBUS; on Windows it is a guard page
	// These two were readable in the previous call:
	SINCE_UNMAPPED,
	SINCE_PROTECTED,
	// These begin in readable memory and run into an unmapped page, with no terminator:
	ENDS_IN_FIRST_ELEMENT,
	ENDS_AFTER_ONE_ELEMENT,
	ENDS_AFTER_TWO_ELEMENTS,
	ENDS_AFTER_ONE_PAGE,
	// These are readable arrays of pointers:
	ELEMENTS_UNMAPPED,
	ELEMENTS_FAILED_MAPPING,
	ELEMENTS_UNTERMINATED,
	FAULT_COUNT,
};

static const char *const fault_names[FAULT_COUNT] = {
	"unmapped-aligned", "unmapped-unaligned", "first-page", "MAP_FAILED", "PROT_NONE", "past-file-end",
	"since-unmapped", "since-protected",
	"ends-in-first-element", "ends-after-one-element", "ends-after-two-elements", "ends-after-one-page",
	"elements-unmapped", "elements-MAP_FAILED", "elements-unterminated",
};

// The pages lie far from where the kernel puts other mappings, so nothing fills the gaps between them.
#define FAULT_REGION ((char *)0x5a00000000)

enum page { UNMAPPED_PAGE, PROTECTED_PAGE, EMPTY_FILE_PAGE, TRANSIENT_PAGE, PARTIAL_PAGE, TEXT_PAGE };

// Each page is followed by an unmapped one.
static char *get_page(enum page page) {
	return FAULT_REGION + 2 * page * get_page_size();
}

static char *get_page_end(enum page page) {
	return get_page(page) + get_page_size();
}

enum access { ACCESSIBLE, INACCESSIBLE, FAULTING };

#ifdef _WIN32

static void map_page(enum page page, enum access access) {
	static const DWORD protections[] = {PAGE_READWRITE, PAGE_NOACCESS, PAGE_READWRITE | PAGE_GUARD};
	VirtualAlloc(FAULT_REGION, get_page_end(TEXT_PAGE + 1) - FAULT_REGION, MEM_RESERVE, PAGE_NOACCESS); // fails after the first time
	if (!VirtualAlloc(get_page(page), get_page_size(), MEM_COMMIT, protections[access])) {
		fprintf(stderr, "VirtualAlloc in FAULT_REGION: error %lu\n", GetLastError());
		exit(2);
	}
}

static void unmap_page(enum page page) { VirtualFree(get_page(page), get_page_size(), MEM_DECOMMIT); }
static void protect_page(enum page page) { VirtualProtect(get_page(page), get_page_size(), PAGE_NOACCESS, &(DWORD){0}); }

#else

static void map_page(enum page page, enum access access) {
	int descriptor = access == FAULTING ? memfd_create("empty", MFD_CLOEXEC) : -1;
	int protection = access == INACCESSIBLE ? PROT_NONE : PROT_READ | PROT_WRITE;
	int flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
	if (mmap(get_page(page), get_page_size(), protection, flags, descriptor, 0) != get_page(page)) {
		perror("mmap in FAULT_REGION");
		exit(2);
	}
}

static void unmap_page(enum page page) { munmap(get_page(page), get_page_size()); }
static void protect_page(enum page page) { mprotect(get_page(page), get_page_size(), PROT_NONE); }

#endif

static void map_fault_pages(void) {
	map_page(PROTECTED_PAGE, INACCESSIBLE);
	map_page(EMPTY_FILE_PAGE, FAULTING);
	map_page(PARTIAL_PAGE, ACCESSIBLE);
	map_page(TEXT_PAGE, ACCESSIBLE);
	memset(get_page(TEXT_PAGE), 'x', get_page_size());
}

// Returns a copy of the first size bytes of content, which an unmapped page follows.
static word copy_to_page_end(const void *content, size_t size) {
	return (word)memcpy(get_page_end(PARTIAL_PAGE) - size, content, size);
}

// Returns a page full of copies of an element, which an unmapped page follows.
static word repeat_to_page_end(const void *element, size_t size) {
	char *start = get_page_end(PARTIAL_PAGE);
	while (start - size >= get_page(PARTIAL_PAGE)) {
		start -= size;
		memcpy(start, element, size);
	}
	return (word)start;
}

// Returns an array of pointers that all hold address.
static word repeat_pointer(const void *address) {
	return repeat_to_page_end(&address, sizeof address);
}

// Returns a pointer with a fault. Its readable part, if it has one, is copied from content.
static word make_faulty_pointer(enum fault fault, const void *content, size_t element_size) {
	switch (fault) {
	case UNMAPPED_ALIGNED:
		return (word)get_page(UNMAPPED_PAGE);
	case UNMAPPED_UNALIGNED:
		return (word)get_page(UNMAPPED_PAGE) + 0x241;
	case FIRST_PAGE:
		return 8;
	case FAILED_MAPPING:
		return (word)MAP_FAILED;
	case PROTECTED:
		return (word)get_page(PROTECTED_PAGE) + 64;
	case PAST_FILE_END:
		return (word)get_page(EMPTY_FILE_PAGE);
	case ENDS_IN_FIRST_ELEMENT:
		return copy_to_page_end(content, (element_size + 1) / 2);
	case ENDS_AFTER_ONE_ELEMENT:
		return copy_to_page_end(content, element_size);
	case ENDS_AFTER_TWO_ELEMENTS:
		return copy_to_page_end(content, 2 * element_size);
	case ENDS_AFTER_ONE_PAGE:
		return repeat_to_page_end(content, element_size);
	case ELEMENTS_UNMAPPED:
		return repeat_pointer(get_page(UNMAPPED_PAGE) + 16);
	case ELEMENTS_FAILED_MAPPING:
		return repeat_pointer(MAP_FAILED);
	case ELEMENTS_UNTERMINATED:
		return repeat_pointer(get_page_end(TEXT_PAGE) - 3);
	default:
		abort();
	}
}

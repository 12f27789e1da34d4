package calls

import (
	"reflect"
	"regexp"
	"strings"

	"cltap/internal/opencl/api"
	"cltap/trace/format"
)

const (
	// routeCount bounds the platforms, loaders and sets of extension functions in one process.
	routeCount = 32
	// entryPointSize holds an entry point on either architecture.
	entryPointSize = 32
	// maxHandleSize holds a code, a label and a device number, as varints.
	maxHandleSize = 7 + 3 + 7
)

// GenerateFormatHeader returns layer/format_gen.h.
func GenerateFormatHeader() []byte {
	var p printer
	p.printLine(banner + "// The trace format, from package trace/format.")
	p.printLine("#ifndef CLTAP_FORMAT_GEN_H\n#define CLTAP_FORMAT_GEN_H\n\n#include <stddef.h>\n#include <stdint.h>\n")
	p.printStruct("file_header", reflect.TypeFor[format.FileHeader]())
	p.printStruct("chunk_header", reflect.TypeFor[format.ChunkHeader]())
	p.printLine("#define FILE_MAGIC %q\n#define FILE_EXTENSION %q\n\nenum {", format.Magic, format.Extension)
	for _, constant := range []struct {
		name  string
		value any
	}{
		{"FORMAT_VERSION", format.Version},
		{"MAX_CHUNK_SIZE", format.MaxChunkSize},
		{"CHUNK_MARK", format.ChunkMark},
		{"CHUNK_STARTS_RECORD", format.StartsRecord},
		{"CHUNK_CONTINUES_RECORD", format.ContinuesRecord},
		{"CHUNK_FOLLOWS_GAP", format.FollowsGap},
		{"OP_EXIT", format.OpExit},
		{"OP_PART", format.OpPart},
		{"OP_THREAD", format.OpThread},
		{"OP_DISCOVERY", format.OpDiscovery},
		{"OP_FACT", format.OpFact},
		{"OP_COMMAND", format.OpCommand},
		{"OP_LABEL", format.OpLabel},
		{"OP_NOTE", format.OpNote},
		{"OP_PARENT", format.OpParent},
		{"OP_RANGE_BEGIN", format.OpRangeBegin},
		{"OP_RANGE_END", format.OpRangeEnd},
		{"OP_EXTENSION", format.OpExtension},
		{"EXTENSION_SNAPSHOT", format.ExtensionSnapshot},
		{"EXTENSION_MODULE", format.ExtensionModule},
		{"EXTENSION_STACK", format.ExtensionStack},
		{"EXTENSION_CALL_STACK", format.ExtensionCallStack},
		{"EXTENSION_CALLBACK_ENTRY", format.ExtensionCallbackEntry},
		{"EXTENSION_CALLBACK_EXIT", format.ExtensionCallbackExit},
		{"EXTENSION_FORK", format.ExtensionFork},
		{"EXTENSION_SYNC_FAILURE", format.ExtensionSyncFailure},
		{"EXTENSION_CPU_TIME", format.ExtensionCPUTime},
		{"EXTENSION_HELD_BYTES", format.ExtensionHeldBytes},
		{"EXTENSION_IMAGE_FORMATS", format.ExtensionImageFormats},
		{"EXTENSION_KERNEL_SIGNATURES", format.ExtensionKernelSignatures},
		{"OP_ENTER", format.OpEnter},
		{"TIMING_TIMED", format.Timed},
		{"TIMING_SKIPPED", format.Skipped},
		{"FREED_BIT", format.FreedBit},
		{"BYTES_SHIFT", format.BytesShift},
		{"KIND_MASK", format.KindMask},
		{"KIND_RAW", format.RawKind},
		{"RELEASED_BIT", format.ReleasedBit},
		{"NUMBER_SHIFT", format.NumberShift},
		{"MAX_HANDLE_SIZE", maxHandleSize},
		{"TAG_NULL", format.TagNull},
		{"TAG_ABSENT", format.TagAbsent},
		{"TAG_DATA", format.TagData},
		{"COMMAND_ABANDONED", format.Abandoned},
	} {
		p.printLine("  %s = %d,", constant.name, constant.value)
	}
	p.printLine("};\n\n#endif")
	return p.Bytes()
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// printStruct prints a Go struct as C, with checks that both lay it out alike.
func (p *printer) printStruct(name string, t reflect.Type) {
	var checks printer
	p.printLine("struct %s {", name)
	for field := range t.Fields() {
		member := strings.ToLower(wordBoundary.ReplaceAllString(field.Name, "${1}_$2"))
		if field.Type.Kind() == reflect.Array {
			p.printLine("  uint8_t %s[%d];", member, field.Type.Len())
		} else {
			p.printLine("  %s_t %s;", field.Type.Kind(), member)
		}
		checks.printLine(`_Static_assert(offsetof(struct %s, %s) == %d, "layout");`, name, member, field.Offset)
	}
	p.printLine("};\n%s", checks.String())
}

// GenerateAPIHeader returns layer/api_gen.h.
func GenerateAPIHeader() []byte {
	var p printer
	p.printLine(banner + "// The API, from package internal/opencl/api.")
	p.printLine("#ifndef CLTAP_API_GEN_H\n#define CLTAP_API_GEN_H\n")
	p.printLine(`#include "../include/cltap_abi.h"` + "\n" + `#include "base.h"` + "\n" + `#include "format_gen.h"`)
	p.printLine("\nenum {")
	for i, kind := range listKinds() {
		p.printLine("  KIND_%s = %d,", strings.ToUpper(kind.Name), i+1)
	}
	p.printLine("  KIND_COUNT = %d,", len(listKinds()))
	functions := listRouteFunctions()
	for i, function := range functions {
		if function.Name != "" {
			p.printLine("  FUNCTION_%s = %d,", function.Name, i)
		}
	}
	p.printLine("  SLOT_COUNT = %d,", len(api.Dispatch))
	p.printLine("  FUNCTION_COUNT = %d,", len(functions))
	p.printLine("  FACT_COUNT = %d,", len(api.Facts))
	p.printLine("  FIRST_VERSION_AFTER_DRAFTS = %#x,", api.DraftsEnd)
	p.printLine("  ROUTE_COUNT = %d,", routeCount)
	p.printLine("  ENTRY_POINT_SIZE = %d,", entryPointSize)
	p.printLine(`};

enum fact_trigger { ON_FAILURE, ON_ENQUEUE, BEFORE_BUILD, AFTER_BUILD, TRIGGER_COUNT };

struct fact {
  uint32_t query; // 0 for the arguments that a kernel has been given
  uint16_t function;
  uint8_t result_kind;
  uint8_t result_size; // 0 if it varies
  enum { QUALIFIER_NONE, QUALIFIER_DEVICE, QUALIFIER_INDEX } qualifier;
  enum fact_trigger trigger;
};

extern HIDDEN const struct fact facts[FACT_COUNT];
// The facts about each kind of object, as a bit for each: those that take no device, and those that do.
extern HIDDEN const uint64_t own_fact_sets[TRIGGER_COUNT][KIND_MASK];
extern HIDDEN const uint64_t per_device_fact_sets[TRIGGER_COUNT][KIND_MASK];
// For each slot, a function that only fails, with CL_INVALID_OPERATION.
extern HIDDEN void *const unsupported_functions[SLOT_COUNT];
// "" for a slot that Linux does not use.
extern HIDDEN const char *const function_names[FUNCTION_COUNT];
// For each route and function, ENTRY_POINT_SIZE bytes of code.
extern HIDDEN char entry_points[];

#endif`)
	return p.Bytes()
}

package calls

import (
	"fmt"
	"maps"
	"slices"

	"cltap/internal/opencl/api"
	"cltap/internal/tools/gen/abi"
)

// GenerateTables returns layer/api_gen.c.
func GenerateTables() []byte {
	var p printer
	p.printLine(banner + `#include "api_gen.h"` + "\n\nconst char *const function_names[FUNCTION_COUNT] = {")
	for _, function := range listRouteFunctions() {
		p.printLine("  %q,", function.PublicName())
	}
	p.printLine("};\n")
	p.printFacts()
	p.printUnsupportedFunctions()
	p.printEntryPoints()
	return p.Bytes()
}

// qualifiers maps the name of a query's second parameter to its C constant.
var qualifiers = map[string]string{
	"device":     "QUALIFIER_DEVICE",
	"arg_index":  "QUALIFIER_INDEX",
	"param_name": "QUALIFIER_NONE",
}

func (p *printer) printFacts() {
	ownSets, perDeviceSets := map[string]uint64{}, map[string]uint64{}
	p.printLine("const struct fact facts[FACT_COUNT] = {")
	for i, fact := range api.Facts {
		function, result := findFunction(fact.Function), findFactResult(fact)
		size := api.TypeNamed(result.Type).Size
		if result.Array {
			size = 0
		}
		p.printLine("  {%#x, FUNCTION_%s, %s, %d, %s, %s}, // %s", result.Value, function.Name, formatKind(result.Type),
			size, qualifiers[function.Params[1].Name], fact.When, fact.Query)
		sets := ownSets
		if function.Params[1].Name == "device" {
			sets = perDeviceSets
		}
		sets[fmt.Sprintf("[%s][%s]", fact.When, formatKind(function.Params[0].Type))] |= 1 << i
	}
	p.printLine("};\n\n" + `_Static_assert(FACT_COUNT <= 64, "a set of facts is one word");`)
	p.printFactSets("own_fact_sets", ownSets)
	p.printFactSets("per_device_fact_sets", perDeviceSets)
}

func (p *printer) printFactSets(name string, sets map[string]uint64) {
	p.printLine("const uint64_t %s[TRIGGER_COUNT][KIND_MASK] = {", name)
	for _, index := range slices.Sorted(maps.Keys(sets)) {
		p.printLine("  %s = %#x,", index, sets[index])
	}
	p.printLine("};\n")
}

func findFactResult(fact api.Fact) api.Constant {
	switch fact.Query {
	case api.ArgsSet:
		return api.Constant{Name: fact.Query, Type: "cl_ulong"}
	case "CL_PROGRAM_BINARIES": // one fact for each binary
		value := findConstant("cl_program_info", fact.Query).Value
		return api.Constant{Name: fact.Query, Value: value, Type: "uint8_t", Array: true}
	}
	return findConstant(findFunction(fact.Function).Param("param_name").Type, fact.Query)
}

func findConstant(typeName, name string) api.Constant {
	constants := api.TypeNamed(typeName).Names
	return constants[slices.IndexFunc(constants, func(c api.Constant) bool { return c.Name == name })]
}

// printUnsupportedFunctions prints, for each slot, a function that fails as a loader's own stand-in does.
func (p *printer) printUnsupportedFunctions() {
	var table printer
	for slot, function := range listRouteFunctions()[:len(api.Dispatch)] {
		if function.Name == "" {
			continue
		}
		p.printLine("static %s {", abi.Function(function, "unsupported_"+function.Name))
		if function.Param("errcode_ret") != nil {
			p.printLine("  if (errcode_ret) {\n    *errcode_ret = CL_INVALID_OPERATION;\n  }")
		}
		if function.Returns == "cl_int" {
			p.printLine("  return CL_INVALID_OPERATION;")
		} else if function.Returns != "void" {
			p.printLine("  return NULL;")
		}
		p.printLine("}\n")
		table.printLine("  [%d] = unsupported_%s,", slot, function.Name)
	}
	p.printLine("void *const unsupported_functions[SLOT_COUNT] = {\n%s};\n", table.String())
}

// printEntryPoints prints, for each route and function, code that stores the route's index and jumps to the
// interceptor. C cannot promise the jump, and would take a minute to compile the 10,000 of them.
func (p *printer) printEntryPoints() {
	p.printLine(`#if defined _WIN64 && defined __x86_64__
// See os_get_thread_storage.
#define ENTRY "movl _tls_index(%%rip), %%eax; movq %%gs:0x58, %%r11; movq (%%r11,%%rax,8), %%rax; " \
              "movl $route, (%%rax); jmp \\target"
#elif defined __x86_64__
#define ENTRY "endbr64; movq current_thread@gottpoff(%%rip), %%r11; movl $route, %%fs:(%%r11); jmp \\target"
#elif defined __aarch64__
#define ENTRY "hint 34; mrs x16, tpidr_el0; adrp x17, :gottprel:current_thread; " \
              "ldr x17, [x17, :gottprel_lo12:current_thread]; " \
              "add x16, x16, x17; mov w17, route; str w17, [x16]; b \\target"
#else
#error "cltap has entry points for x86-64 and arm64 only"
#endif

#ifdef __ELF__
#define BEGIN_ENTRY_POINTS ".pushsection .text\n.hidden entry_points\n"
#define END_ENTRY_POINTS ".popsection"
#else
#define BEGIN_ENTRY_POINTS ".text\n"
#define END_ENTRY_POINTS ""
#endif

__asm__(".macro entry target\n" ENTRY "\n.balign %[1]d\n.endm\n"
        BEGIN_ENTRY_POINTS ".balign %[1]d\n.globl entry_points\nentry_points:\n"
        ".set route, 0\n.rept %[2]d\n"`, entryPointSize, routeCount)
	for _, function := range listRouteFunctions() {
		if function.Name == "" {
			p.printLine(`        ".skip %d\n"`, entryPointSize)
		} else {
			p.printLine(`        "entry intercept_%s\n"`, function.Name)
		}
	}
	p.printLine(`        ".set route, route + 1\n.endr\n" END_ENTRY_POINTS);`)
}

package abi

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/opencl/api"
)

const khronos = `#define CL_TARGET_OPENCL_VERSION 300
#define CL_ENABLE_BETA_EXTENSIONS
#include <stddef.h>
#include <CL/cl_icd.h>
`

// compile runs the C compiler on source, and returns what it printed.
func compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	cmd := exec.Command("gcc", append(flags, "-xc", "-")...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, strings.Join(regexp.MustCompile(`.*error.*`).FindAllString(string(out), -1), "\n"))
	}
	return string(out)
}

type assertions struct {
	strings.Builder
	count int
}

func (a *assertions) add(about, format string, args ...any) {
	fmt.Fprintf(a, "_Static_assert(%s, %q);\n", fmt.Sprintf(format, args...), about)
	a.count++
}

// layouts asserts the size of each type, the place of each field and the value of each constant
// for which defined is true.
func (a *assertions) layouts(defined func(string) bool) {
	for _, typ := range api.Types {
		for _, c := range typ.Names {
			if defined(c.Name) {
				a.add(c.Name, "(%[1]s)%[2]s == (%[1]s)%[3]d", map[int]string{4: "int32_t", 8: "int64_t"}[typ.Size], c.Name, c.Value)
			}
		}
		if !defined(typ.CName()) {
			continue
		}
		a.add(typ.Name, "sizeof(%s) == %d", typ.CName(), typ.Size)
		offset := 0
		for _, f := range typ.Fields {
			size := api.TypeNamed(f.Type).Size
			offset = (offset + size - 1) / size * size
			a.add(typ.Name+"."+f.Name, "offsetof(%s, %s) == %d", typ.Name, f.Name, offset)
			offset += size
		}
	}
}

func TestHeaderStandsAlone(t *testing.T) {
	var a assertions
	a.layouts(func(string) bool { return true })
	compile(t, string(Header())+a.String(), "-fsyntax-only", "-Wall", "-Wextra", "-Werror")
}

func TestTableAgreesWithTheSystemHeaders(t *testing.T) {
	words := map[string]bool{}
	// A word that is followed by a parenthesis is noted with it, which tells a function from a slot.
	for _, word := range regexp.MustCompile(`\w+\(?`).FindAllString(compile(t, khronos, "-E", "-dD"), -1) {
		words[strings.TrimSuffix(word, "(")] = true
		words[word] = true
	}
	// Provisional extensions change. Headers from before the drafts ended have the drafts under
	// the public names, and other mutable-dispatch structures.
	drafts := !words["cl_command_properties_khr"]
	if drafts {
		for _, changed := range []string{"cl_mutable_dispatch_config_khr", "clUpdateMutableCommandsKHR(",
			"CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR"} {
			delete(words, changed)
		}
	}

	var a assertions
	for _, typ := range api.Types {
		if !words[typ.Name] && typ.Class != api.Struct {
			typedef(&a, typ)
		}
	}
	a.layouts(func(name string) bool { return words[name] })
	for _, f := range api.Functions {
		hasDraft := slices.ContainsFunc(api.Functions, func(d api.Function) bool { return d.DraftOf == f.Name })
		if words[f.PublicName()+"("] && (drafts && !hasDraft || !drafts && f.DraftOf == "") {
			a.add(f.Name, "__builtin_types_compatible_p(__typeof__(%s), %s)", f.PublicName(), Function(f, ""))
		}
	}
	for slot, name := range api.Dispatch {
		if words[name] {
			a.add(name, "offsetof(cl_icd_dispatch, %s) == %d * sizeof(void *)", name, slot)
		}
	}
	if a.count < 1200 {
		t.Errorf("only %d facts were checked", a.count)
	}
	compile(t, khronos+a.String(), "-fsyntax-only", "-w")
}

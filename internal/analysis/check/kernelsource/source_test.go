package kernelsource

import (
	"fmt"
	"strings"
	"testing"
)

// formatUses has a small letter for what may happen and a capital for what is certain. F is ReadsBeforeWriting.
func formatUses(p Parameter) string {
	var text strings.Builder
	for i, holds := range []bool{p.MayRead, p.MayWrite, p.Reads, p.Writes, p.ReadsBeforeWriting, p.IsAtomic} {
		if holds {
			text.WriteByte("rwRWFA"[i])
		}
	}
	if p.Subscript != nil {
		fmt.Fprintf(&text, " offset %d limit %d", p.Subscript.OffsetIndex, p.Subscript.LimitIndex)
	}
	return text.String()
}

var useCases = []struct{ prelude, body, expected string }{
	{"", "", ""},
	{"", "/* p[0] = 1; */ // p[1] = 2;\n printf(\"p[2] = 3\"); s.p = 1;", ""},
	{"", "p[i] = 1;", "wW offset -1 limit -1"},
	{"", "p[n + get_global_id(0)] += 1;", "rwRWF offset 1 limit -1"},
	{"", "if (i < n) { float x = p[i]; }", "rRF offset -1 limit 1"},
	{"", "if (i >= n) return; p[i + n] = 0;", "wW offset 1 limit 1"},
	{"", "n /= 2; if (i < n) p[i] = 0;", "wW"},
	{"", "i *= 2; p[i] = 0;", "wW"},
	{"", "if (i % 2 == 0) p[i] = 0;", "wW"},
	{"", "p[i] = 0; p[i] += 1;", "rwRW offset -1 limit -1"},
	{"", "for (int k = 0; k < n; k++) x += p[k];", "rRF"},
	{"", "if (n) p[i] += 1;", "rw"},
	{"", "if (i < 5 && n) x = p[i];", "r"},
	{"", "if (q[i] > 0) x = p[i];", "r"},
	{"", "x = q[i]; if (x > 0) p[i] = 0;", "w"},
	{"", "if (i < n) x = 1; else x = p[i];", "r"},
	{"", "if (!n) return; x = p[i];", "r"},
	{"", "if (n) { x = 1; return; } x = p[i];", "r"},
	{"", "x = n ? p[i] : 0;", "r"},
	{"", "x = sizeof(p[0]);", "r"},
	{"", "while (n--) x = p[n];", "r"},
	{"", "\n#ifdef A\n x = p[i];\n#endif\n", "r"},
	{"", "x = 2 * p[i] + (n & p[0]);", "rRF"},
	{"", "x = x * p[i];", "rRF offset -1 limit -1"},
	{"", "*p = 1;", "wW"},
	{"", "(p[i]) = 1;", "wW offset -1 limit -1"},
	{"", "++p[i];", "rwRWF offset -1 limit -1"},
	{"", "vstore4(vload4(0, q), i, p);", "wW"},
	{"", "atomic_inc(&p[0]);", "rwRWFA"},
	{"", "f(p); x = p[i];", "rwR"},
	{"", "f(&p[i]);", "rw"},
	{"", "p[i].x = 1;", "rw"},
	{"", "p += n; p[i] = 1;", "rwW"},
	{"", "{ float p[2]; x = p[0]; }", "rw"},
	{"#define SET(a) a = 1", "SET(p[i]);", "rw"},
	{"#define CLEAR p[0] = 0", "CLEAR; x = p[i];", "rw"},
	{"#define STOP if (n) return", "STOP; x = p[i];", "r"},
	{"#include \"other.h\"", "x = p[i];", "rwRF offset -1 limit -1"},
}

func makeSource(prelude, body string) string {
	return prelude + "\n__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void k(__global float *restrict p, int n, " +
		"global const uint *q) { int i = get_global_id(0); " + body + " }"
}

func TestParameterUses(t *testing.T) {
	for _, c := range useCases {
		kernel := Parse(makeSource(c.prelude, c.body), "").FindKernel("k")
		if uses := formatUses(kernel.Parameters[0]); uses != c.expected {
			t.Errorf("%s %s: uses %q, expected %q", c.prelude, c.body, uses, c.expected)
		}
	}
}

func TestDeclarations(t *testing.T) {
	const source = "typedef float4 pixel;\n#define REAL double\n" +
		"kernel void k(global const pixel *a, global REAL *const b, unsigned int c, read_only image2d_t d, global T *e) {}"
	var declarations []string
	for _, p := range Parse(source, "-DT=half").FindKernel("k").Parameters {
		declarations = append(declarations, fmt.Sprint(p.Name, " ", p.TypeName, " ", p.IsConst))
	}
	const expected = "a float4 true, b double false, c uint false, d image2d_t true, e T false"
	if actual := strings.Join(declarations, ", "); actual != expected {
		t.Errorf("declarations %q, expected %q", actual, expected)
	}
}

func TestAmbiguousKernelIsNotFound(t *testing.T) {
	for _, source := range []string{
		"#if A\nkernel void k(int a) {}\n#else\nkernel void k(int b) {}\n#endif",
		"kernel void k(int a\n#if A\n, int b\n#endif\n) {}",
		"#define MORE int a, int b\nkernel void k(MORE c) {}",
		"kernel void k(DECLARE(a)) {}",
		"kernel void k(int a);",
	} {
		if kernel := Parse(source, "").FindKernel("k"); kernel != nil {
			t.Errorf("%q has the kernel %+v, expected none", source, kernel)
		}
	}
}

func TestIgnoredDimension(t *testing.T) {
	for _, c := range []struct {
		prelude, body string
		isIgnored     bool
	}{
		{"", "p[i] = 1;", true},
		{"kernel void other() { get_global_id(1); }", "p[i] = 1;", true},
		{"kernel void other() { get_global_id(1); }", "other();", false},
		{"", "p[get_local_id(1)] = 1;", false},
		{"", "p[get_global_id(n)] = 1;", false},
		{"", "p[get_global_linear_id()] = 1;", false},
		{"", "atomic_inc(p);", false},
		{"int row() { return get_global_id(1); }", "p[row()] = 1;", false},
		{"#define ROW get_global_id(1)", "p[ROW] = 1;", false},
		{"#include <other.h>", "p[i] = 1;", false},
	} {
		if isIgnored := Parse(makeSource(c.prelude, c.body), "").FindKernel("k").IgnoresDimension[1]; isIgnored != c.isIgnored {
			t.Errorf("%s %s: dimension 1 is ignored: %t, expected %t", c.prelude, c.body, isIgnored, c.isIgnored)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range useCases {
		f.Add(makeSource(c.prelude, c.body), "-DA=1")
	}
	f.Add(makeSource("", strings.Repeat("if (i) {", 1000)+"p[i] = 1;"+strings.Repeat("}", 1000)), "")
	f.Fuzz(func(t *testing.T, source, options string) {
		kernel := Parse(source, options).FindKernel("k")
		if kernel == nil {
			return
		}
		for _, p := range kernel.Parameters {
			if p.Reads && !p.MayRead || p.ReadsBeforeWriting && !p.Reads || p.Writes && !p.MayWrite && !p.IsConst {
				t.Errorf("parameter %+v certainly does what it may not do", p)
			}
		}
	})
}

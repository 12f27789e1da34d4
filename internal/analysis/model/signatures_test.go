package model

import (
	"fmt"
	"strings"
	"testing"

	"cltap/trace"
)

func TestFindParameters(t *testing.T) {
	spaceNames := map[trace.AddressSpace]string{
		trace.GlobalSpace: "global ", trace.LocalSpace: "local ", trace.ConstantSpace: "constant ",
	}
	for lines, expected := range map[string]string{
		"f(global const float *restrict a, int n)\n":              "global float* a, int n",
		"g(char c)\nf( __local float4 t[], unsigned int n )\n":    "local float4* t, uint n",
		"f(__read_only image2d_t i, sampler_t s, struct box b)\n": "global image2d_t i, sampler_t s, struct box b",
		"f(constant int *__attribute__((aligned(16))) table)\n":   "constant int* table",
		"f(int a)\nf(int a)\n":                                    "int a",
		"f(float a)\nf(double a)\n":                               "", // under #if and #else
		"f\nf(int a)\n":                                           "",
		"f(PARAMETERS, int a)\n":                                  "",
		"f(int a EXTRA_PARAMETERS)\n":                             "",
		"f(GLOBAL int *a)\n":                                      "",
		"f(DECLARE(a), int b)\n":                                  "",
		"ff(int a)\n":                                             "",
	} {
		var declarations []string
		for _, p := range findParameters(lines, "f") {
			declarations = append(declarations, fmt.Sprint(spaceNames[p.AddressSpace], p.TypeName, " ", p.Name))
		}
		if got := strings.Join(declarations, ", "); got != expected {
			t.Errorf("%q: got %q, expected %q", lines, got, expected)
		}
	}
}

func FuzzFindParameters(f *testing.F) {
	f.Add("f(global int *a, unsigned n)\nf\n")
	f.Add("f(__attribute__((a(b))) local float t[4],,)")
	f.Fuzz(func(t *testing.T, lines string) {
		for _, parameter := range findParameters(lines, "f") {
			if parameter.Name == "" || parameter.TypeName == "" {
				t.Errorf("%q gave the incomplete parameter %+v", lines, parameter)
			}
		}
	})
}

package otel_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestRangesExamples(t *testing.T) {
	t.Parallel()
	// Debian's pyopencl is for Debian's Python, whatever PATH has first.
	python := []string{"/usr/bin/python3", filepath.Join(testenv.Root(t), "examples/ranges.py"), appParent}
	c := []string{testenv.Example(t, "ranges"), appParent}
	for name, test := range map[string]struct {
		attach testenv.Attach
		argv   []string
	}{
		"C proxy": {testenv.Proxy, c}, "C beside": {testenv.Beside, c}, "C layer": {testenv.Layer, c},
		"C run": {testenv.Untraced, run(t, c...)}, "Python": {testenv.Beside, python},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := testenv.Setup{Attach: test.attach}.Run(t, test.argv...).Succeeded(t)
			if result.Stdout != "request 1: 4\n" {
				t.Errorf("%v", result)
			}
			all := spansOf(t, result.Traces[0]).whole(t)
			kernel := all.only(t, "square")
			if got := all.ancestry(kernel); got != "square < clEnqueueNDRangeKernel < compute < request < "+appSpan || kernel.trace != appTrace {
				t.Errorf("the kernel is %s in %s", got, kernel.trace)
			}
			if !slices.Equal(kernel.links, []string{all.only(t, "WriteBuffer").id}) {
				t.Errorf("the kernel waits for %v, not for the write", kernel.links)
			}
			// In C, this range began before the first OpenCL call.
			if got := all.ancestry(all.only(t, "clCreateContext")); got != "clCreateContext < set up < OpenCL calls" {
				t.Errorf("the context's call is %s", got)
			}
		})
	}
	for _, argv := range [][]string{c, python} {
		if result := (testenv.Setup{}).Run(t, argv...).Succeeded(t); result.Stdout != "request 1: 4\n" || len(result.Traces) > 0 {
			t.Errorf("without cltap: %v", result)
		}
	}
}

func TestHeaderAloneDoesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	other := testenv.Write(t, filepath.Join(dir, "other.c"), `#include "cltap.h"
void end(void) { cltap_range_end(); }
`)
	main := testenv.Write(t, filepath.Join(dir, "main.c"), `#include "cltap.h"
void end(void);
int main(void) {
  long i;
  errno = 42;
  for (i = 0; i < 1000000; i++) { cltap_set_parent(""); cltap_range_begin("x"); end(); }
#ifdef __cplusplus
  cltap::range scoped("scoped");
#endif
  return errno != 42 || dlerror();
}
`)
	for _, compiler := range []string{"cc -std=c89", "cc -std=c17", "c++ -x c++ -std=c++98", "c++ -x c++ -std=c++20"} {
		program := filepath.Join(dir, "program")
		args := append(strings.Fields(compiler), "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I", filepath.Join(testenv.Root(t), "include"), main, other, "-ldl", "-o", program)
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", compiler, err, output)
		}
		if result := (testenv.Setup{Attach: testenv.Beside}).Run(t, program).Succeeded(t); len(result.Traces) > 0 {
			t.Errorf("%s: a program without OpenCL was traced", compiler)
		}
	}
}

// PoCL survives a fork only until its devices are listed, which ocl-icd does if it has two platforms.
func TestARangeDoesNotStartTheLoader(t *testing.T) {
	t.Parallel()
	source := testenv.Write(t, filepath.Join(t.TempDir(), "early.c"), `#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include "cltap.h"
int main(void) {
  cl_uint count;
  cltap_range_begin("ended"), cltap_range_end(), cltap_range_begin("open");
  puts(dlopen("libpocl.so.2", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "not loaded");
  clGetPlatformIDs(0, NULL, &count), cltap_range_end();
}
`)
	program := testenv.Compile(t, source, "-I"+filepath.Join(testenv.Root(t), "include"), "-lOpenCL", "-ldl")
	result := testenv.Setup{Attach: testenv.Beside}.Run(t, program).Succeeded(t)
	if got := spansOf(t, result.Traces[0]).whole(t); result.Stdout != "not loaded\n" ||
		got.ancestry(got.only(t, "clGetPlatformIDs")) != "clGetPlatformIDs < open < OpenCL calls" {
		t.Errorf("%v", result)
	}
}

func TestApplicationTraceStaysSmall(t *testing.T) {
	t.Parallel()
	all := spansOf(t, record(t, script(t, "flood=8x3000"))).whole(t)
	all.count(t, "clFlush", 24000)
	const parent = "00000000000000bb"
	inside := all.where(func(s span) bool { return s.parent == parent })
	linked := all.where(func(s span) bool { return slices.Contains(s.links, parent) })
	if len(inside) < 1000 || len(inside)+len(linked) != 24000 {
		t.Errorf("%d calls are under the parent, and %d link to it", len(inside), len(linked))
	}
}

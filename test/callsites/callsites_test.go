// Package callsites checks that the readers lead from a real run to the user's line of code.
package callsites

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// findMarkedLine returns "FILE:LINE" for the line of a file in testdata that ends in a comment with marker.
func findMarkedLine(t *testing.T, file, marker string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + file)
	testenv.Must(t, err)
	for index, line := range strings.Split(string(content), "\n") {
		if strings.HasSuffix(line, "// "+marker) || strings.HasSuffix(line, "# "+marker) {
			return fmt.Sprintf("%s:%d", file, index+1)
		}
	}
	t.Fatalf("%s has no marker %q", file, marker)
	return ""
}

func recordTrace(t *testing.T, argv ...string) string {
	t.Helper()
	directory := t.TempDir()
	testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t), "run", "-o", directory, "--"}, argv...)...).Succeeded(t)
	return directory
}

func runReader(t *testing.T, args ...string) string {
	t.Helper()
	return testenv.Setup{}.Run(t, append([]string{testenv.Reader(t)}, args...)...).Succeeded(t).Stdout
}

// findSection returns the section of a report whose title starts with title, with each run of spaces as one.
func findSection(t *testing.T, report, title string) string {
	t.Helper()
	_, rest, isFound := strings.Cut(report, "\n"+title)
	if !isFound {
		t.Fatalf("no section %q in\n%s", title, report)
	}
	section, _, _ := strings.Cut(rest, "\n\n")
	return strings.Join(strings.Fields(section), " ")
}

func assertContains(t *testing.T, output string, expectedParts ...string) {
	t.Helper()
	for _, part := range expectedParts {
		if !strings.Contains(output, part) {
			t.Errorf("expected %q in\n%s", part, output)
		}
	}
}

func assertLacks(t *testing.T, output, part string) {
	t.Helper()
	if strings.Contains(output, part) {
		t.Errorf("unexpected %q in\n%s", part, output)
	}
}

func TestLeakAndErrorInOptimizedC(t *testing.T) {
	t.Parallel()
	traces := recordTrace(t, testenv.Compile(t, "testdata/filters.c", "-O2", "-g", "-fomit-frame-pointer", "-lOpenCL"))
	findLine := func(marker string) string { return findMarkedLine(t, "filters.c", marker) }
	report := runReader(t, "report", "--all", traces)
	leaks := findSection(t, report, "Never released")
	assertContains(t, leaks, "mem 5 20 KiB clCreateBuffer "+findLine("leak")+" (create_scratch_buffer)")
	assertLacks(t, leaks, findLine("released"))
	assertContains(t, findSection(t, report, "Errors"), findLine("launch")+" (launch_kernel)")
	assertContains(t, findSection(t, report, "Time by call site"), findLine("finish")+" (scale_image) 21 ", findLine("build"))
	assertContains(t, runReader(t, "show", "--stacks", "-e", traces),
		findLine("launch"), findLine("scale"), findLine("failure")+" (render_frame)", findLine("render")+" (main)")
	assertContains(t, runReader(t, "export", "--format", "otlp-json", traces),
		`"code.function.name"`, `"create_scratch_buffer"`, `"code.stacktrace"`, "pixels=mem#1, gain=<4 bytes>")
}

func TestLaunchInsideCLBlast(t *testing.T) {
	t.Parallel()
	traces := recordTrace(t, testenv.Compile(t, "testdata/axpy.c", "-O2", "-g", "-lclblast", "-lOpenCL"))
	sites := findSection(t, runReader(t, "report", "--all", traces), "Time by call site")
	_, row, _ := strings.Cut(sites, findMarkedLine(t, "axpy.c", "axpy")+" (main)")
	row, _, _ = strings.Cut(row, "axpy.c:")
	assertContains(t, row, "Xaxpy")
	assertLacks(t, sites, "clblast")
	assertContains(t, runReader(t, "show", "--stacks", traces), "(clblast::Axpy)", "(CLBlastSaxpy)")
}

func TestErrorInPyOpenCL(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("testdata/failure.py")
	testenv.Must(t, err)
	traces := recordTrace(t, "/usr/bin/python3", script)
	report, launchLine := runReader(t, "report", "--all", traces), findMarkedLine(t, "failure.py", "launch")
	assertContains(t, findSection(t, report, "Errors"), "CL_INVALID_WORK_GROUP_SIZE", launchLine+" (launch_kernel)")
	assertLacks(t, findSection(t, report, "Time by call site"), "pyopencl")
	stack := runReader(t, "show", "--stacks", "-e", traces)
	assertContains(t, stack, "pyopencl/__init__.py", launchLine, findMarkedLine(t, "failure.py", "main")+" (<module>)")
	assertLacks(t, stack, "_PyEval_EvalFrame")
}

func TestRebuiltProgramShowsNoLines(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "filters")
	compile := func(optimization string) {
		command := exec.CommandContext(t.Context(), "cc", optimization, "-g", "testdata/filters.c", "-o", program, "-lOpenCL")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	compile("-O2")
	traces := recordTrace(t, program)
	compile("-O1")
	report := runReader(t, "report", "--all", traces)
	assertContains(t, findSection(t, report, "Never released"), "filters+0x", "has changed since the run")
	for _, output := range []string{
		report, runReader(t, "show", "--stacks", traces), runReader(t, "export", "--format", "otlp-json", traces),
	} {
		assertContains(t, output, "filters+0x")
		assertLacks(t, output, "filters.c")
		assertLacks(t, output, "render_frame")
	}
}

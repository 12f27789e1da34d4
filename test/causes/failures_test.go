package causes

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/trace"
)

func TestLateFailures(t *testing.T) {
	const candidates = "`clear` \\(call \\d+, scenes.c:\\d+\\) and `await_flag` \\(call \\d+, scenes.c:\\d+\\)"
	const wideScalar = "argument 1 of `shift` has type ushort, of 2 bytes, but arg_size is 4$"
	for _, test := range []struct {
		name, scene string
		environment []string
		// explanations has a pattern for each error, in order.
		explanations []string
	}{
		{"fault", "fault_in_kernel", nil, []string{
			"no successful wait had covered are " + candidates + "; cltap run --sync names the one$",
			"^this follows from clFinish .*, which failed with CL_OUT_OF_RESOURCES after " + candidates + "$",
		}},
		{"fault with sync", "fault_in_kernel", []string{"CLTAP_SYNC=1"}, []string{
			"^kernel `await_flag` faulted", "^this follows from the fault of kernel `await_flag`",
			"^this follows from the fault of kernel `await_flag`",
		}},
		{"memory", "exceed_memory", nil, []string{
			"^the program holds 1.5 GiB .* the device has 1.0 GiB of global memory; drivers defer",
		}},
		{"wide scalar", "pass_wide_scalar", nil, []string{
			"^" + wideScalar,
			"never set; this follows from clSetKernelArg \\(call \\d+, " + findLine(t, "wide scalar") + "\\).*: " + wideScalar,
		}},
		{"namesake", "set_argument_on_namesake", nil, []string{
			"never set on `kernel#2`; argument 0 was set on `kernel#1`, another object of the same name",
		}},
		{"released buffer", "launch_with_released_buffer", nil, []string{
			"^argument 0 of `clear` is still `mem#1` .*, which was released at call \\d+",
		}},
		{"image", "create_forbidden_image", nil, []string{
			"^OpenCL does not allow CL_RGB with CL_FLOAT.* supports is CL_RGBA with CL_FLOAT$",
		}},
		{"binary", "load_foreign_binary", nil, []string{"^the driver of .*, version .*, refused the binary"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			setup := testenv.Setup{Attach: testenv.Layer, Env: test.environment}
			r, err := report.Build(setup.Run(t, compileScenes(t), test.scene).Succeeded(t).Traces, nil, nil)
			testenv.Must(t, err)
			if len(r.Errors) != len(test.explanations) {
				t.Fatalf("got %+v, expected %d errors", r.Errors, len(test.explanations))
			}
			for i, failure := range r.Errors {
				assertMatches(t, failure.Explanation, test.explanations[i])
				assertMatches(t, failure.CallSite.FormatLocation(), `^scenes.c:\d+$`)
			}
			assertFixedSceneIsClean(t, setup, test.scene)
		})
	}
}

func TestCrashSummaryNamesTheParameter(t *testing.T) {
	t.Parallel()
	command := []string{testenv.Cltap(t), "run", "--", compileScenes(t), "pass_number_as_buffer"}
	assertMatches(t, testenv.Setup{}.Run(t, command...).Stderr,
		"argument 0 of `clear` is a global pointer \\(int\\* values\\), which takes a cl_mem, and 0x30 is not a memory object")
	testenv.Setup{}.Run(t, slices.Concat(command, []string{"fixed"})...).Succeeded(t)
}

func TestSignaturesOfRandomSources(t *testing.T) {
	t.Parallel()
	signaturePattern := regexp.MustCompile(`^\w+(\([\w(),*\[\] ]*\))?\n$`)
	lineCount := 0
	onPoCL.Run(t, compileScenes(t), "create_random_sources").Succeeded(t).Trace(t, func(event trace.Event) {
		if signatures, isSignatures := event.(*trace.KernelSignatures); isSignatures {
			for line := range strings.Lines(signatures.Lines) {
				if lineCount++; !signaturePattern.MatchString(line) || strings.Contains(line, "secret") {
					t.Errorf("%s has the line %q, expected a signature without comments", signatures.Program, line)
				}
			}
		}
	})
	if lineCount < 100 {
		t.Errorf("got %d signatures, expected at least 100", lineCount)
	}
}

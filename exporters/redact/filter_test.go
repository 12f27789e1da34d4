package redact_test

import (
	"strings"
	"testing"

	"cltap/exporters/redact"
	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// describeLastCall returns the arguments and the explanation of a trace's last call.
func describeLastCall(t *testing.T, path string, keepsValues bool) (description string) {
	testenv.Must(t, model.ReadFile(path, nil, func(m *model.Model) {
		filter, explainer := redact.NewFilter(m, keepsValues), explain.Explainer{Model: m}
		for event := range m.Events() {
			if call, isCall := event.(*trace.Call); isCall {
				description = filter.FilterExplanation(call, explainer.Explain(call))
				args := call.Args(nil)
				for index, value := range args {
					argument, isRedacted := filter.FilterArgument(call.Function, args, index)
					if !isRedacted {
						argument = value.String()
					}
					description += " " + argument
				}
			}
		}
	}))
	return description
}

func TestValuesLeaveNoArgumentOrExplanation(t *testing.T) {
	const invalidMemObject, invalidBuildOptions, invalidLinkerOptions = -38, -43, -67
	const canary = "12345678"
	scalar := []byte{0x78, 0x56, 0x34, 0x12}
	for _, test := range []struct {
		function, param string
		value           any
		status          int32
		expected        string
	}{
		{"clSetKernelArg", "arg_value", scalar, invalidMemObject, "and <4 bytes> is no live one"},
		{"clSetKernelExecInfo", "param_value", scalar, 0, "<4 bytes>"},
		{"clSetProgramSpecializationConstant", "spec_value", scalar, 0, "<4 bytes>"},
		{"clEnqueueSVMMemFill", "pattern", scalar, 0, "<4 bytes>"},
		{"clCommandFillBufferKHR", "pattern", scalar, 0, "<4 bytes>"},
		{"clEnqueueMemsetINTEL", "value", 12345678, 0, "<4 bytes>"},
		{"clGetProgramBuildInfo", "param_value", scalar, 0, "<4 bytes>"}, // an unknown query
		{"clBuildProgram", "options", "-DA=\"\n" + canary + "\"", invalidBuildOptions, `the options "-DA<11 bytes>"`},
		{"clCompileProgram", "options", "-DA=" + canary, 0, "-DA<8 bytes>"},
		{"clLinkProgram", "options", "-DA=" + canary, invalidLinkerOptions, `the options "-DA<8 bytes>"`},
	} {
		writer := tracetest.NewWriter()
		writer.NewThread().AddCall(tracetest.Call{Function: test.function, Args: tracetest.Args{test.param: test.value}, Status: test.status})
		path := writer.WriteFile(t)
		whole, redacted := describeLastCall(t, path, true), describeLastCall(t, path, false)
		if !strings.Contains(whole, canary) || strings.Contains(redacted, canary) || !strings.Contains(redacted, test.expected) {
			t.Errorf("%s: %q becomes %q", test.function, whole, redacted)
		}
	}
}

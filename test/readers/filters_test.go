package readers

import (
	"io"
	"regexp"
	"testing"

	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func (p program) setArgument(kernel, buffer trace.Object) {
	p.AddCall(tracetest.Call{
		Function: "clSetKernelArg",
		Args:     tracetest.Args{"kernel": kernel, "arg_index": 0, "arg_size": 8, "arg_value": buffer},
	})
}

var shownName = regexp.MustCompile(`(?:cl\w+\(|--- \w+)`)

func TestShowFiltersByKernelAndObject(t *testing.T) {
	p := newProgram()
	other := p.CreateKernel(p.BuildProgram("other source", ""), "sharpen")
	first, second := p.CreateBuffer(64), p.CreateBuffer(64)
	p.setArgument(p.kernel, first)
	p.RunTimed(p.newLaunch(), 1000)
	p.setArgument(p.kernel, second)
	p.RunTimed(p.newLaunch(), 1000)
	p.setArgument(other, second)
	p.RunTimed(tracetest.NewLaunch(p.queue, other, 64), 1000)
	p.Release(first)
	path := p.WriteFile(t)

	const create, set, launch = "clCreateBuffer(", "clSetKernelArg(", "clEnqueueNDRangeKernel("
	for _, test := range []struct {
		filter   show.Filter
		expected []string
	}{
		{show.Filter{Kernels: []string{" SHARP* "}}, []string{"clCreateKernel(", set, launch, "--- sharpen"}},
		{show.Filter{Objects: []string{"MEM#1"}}, []string{create, set, launch, "--- blur", "clReleaseMemObject("}},
		{show.Filter{Objects: []string{"mem#2"}, Kernels: []string{"blur"}}, []string{set, launch, "--- blur"}},
		{show.Filter{Kernels: []string{"blu"}}, nil},
	} {
		output := runShow(t, path, show.Options{Filter: test.filter, Commands: true})
		assertEqual(t, output, shownName.FindAllString(output, -1), test.expected)
	}

	for message, filter := range map[string]show.Filter{
		"such as mem#1":         {Objects: []string{"mem1"}},
		`unknown kind "buffer"`: {Objects: []string{"buffer#1"}},
		`--kernel "[a"`:         {Kernels: []string{"[a"}},
	} {
		if _, err := show.Write(io.Discard, []string{path}, show.Options{Filter: filter}, nil); err == nil {
			t.Errorf("%+v was accepted", filter)
		} else {
			assertContains(t, err.Error(), message)
		}
	}
}

package show

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// objectFilter applies Filter.Kernels and Filter.Objects to the calls of one trace.
type objectFilter struct {
	kernelPatterns text.Patterns
	isKernelMatch  map[string]bool // by name
	objects        []trace.Key

	// These are buffers.
	args        []trace.Value
	callObjects []trace.Object
}

// newObjectFilter returns nil if the filter names no kernel and no object.
func newObjectFilter(filter *Filter, m *model.Model) (*objectFilter, error) {
	if len(filter.Kernels)+len(filter.Objects) == 0 {
		return nil, nil
	}
	f := &objectFilter{kernelPatterns: filter.Kernels, isKernelMatch: map[string]bool{}}
	if err := f.kernelPatterns.Validate("--kernel"); err != nil {
		return nil, err
	}
	for _, argument := range filter.Objects {
		key, err := parseObject(argument, m.Reader.Schema)
		if err != nil {
			return nil, fmt.Errorf("--object %q: %w", argument, err)
		}
		f.objects = append(f.objects, key)
		m.TrackArguments()
	}
	return f, nil
}

func parseObject(argument string, schema *trace.Schema) (trace.Key, error) {
	kind, digits, _ := strings.Cut(strings.ToLower(strings.TrimSpace(argument)), "#")
	number, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || number == 0 {
		return trace.Key{}, fmt.Errorf("expected a kind and a number from 1, such as mem#1")
	}
	var kinds []string
	for _, known := range schema.Kinds {
		kinds = append(kinds, known.Name)
	}
	if !slices.Contains(kinds, kind) {
		return trace.Key{}, fmt.Errorf("unknown kind %q, expected one of %s", kind, strings.Join(kinds, ", "))
	}
	return trace.Key{Kind: kind, Number: number}, nil
}

// matchesCall takes a call, and what it launched, which may be nil. A nil filter matches every call.
func (f *objectFilter) matchesCall(call *trace.Call, launch *model.Launch) bool {
	if f == nil {
		return true
	}
	f.callObjects = f.callObjects[:0]
	f.appendObjects(call)
	if len(f.kernelPatterns) > 0 && !slices.ContainsFunc(f.callObjects, f.matchesKernel) {
		return false
	}
	if len(f.objects) == 0 {
		return true
	}
	isSelected := func(argument model.Argument) bool { return slices.Contains(f.objects, argument.Object) }
	if launch != nil && slices.ContainsFunc(launch.Arguments, isSelected) {
		return true
	}
	return slices.ContainsFunc(f.callObjects, func(o trace.Object) bool { return slices.Contains(f.objects, o.Key()) })
}

func (f *objectFilter) appendObjects(call *trace.Call) {
	f.args = call.Args(f.args[:0])
	for _, value := range f.args {
		f.callObjects = value.Objects(f.callObjects)
	}
}

func (f *objectFilter) matchesKernel(object trace.Object) bool {
	if object.Kind != "kernel" {
		return false
	}
	isMatch, isKnown := f.isKernelMatch[object.Label]
	if !isKnown {
		isMatch = f.kernelPatterns.Match(object.Label)
		f.isKernelMatch[object.Label] = isMatch
	}
	return isMatch
}

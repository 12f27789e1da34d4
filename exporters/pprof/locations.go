package pprof

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/google/pprof/profile"

	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/trace"
)

// locationTable builds the mappings, functions and locations of a profile, each once.
type locationTable struct {
	profile   *profile.Profile
	mappings  map[string]*profile.Mapping
	functions map[[2]string]*profile.Function // by name and file
	locations map[string]*profile.Location    // by the ids of the mapping and the functions, and the lines
	stacks    map[string]*callStack           // by the ids of the locations
	notes     []string                        // why call sites have no symbols
}

// callStack is the locations of equal stacks, innermost first.
type callStack struct{ locations []*profile.Location }

// syntheticMapping holds the frames that are no code: processes, ranges, OpenCL functions and kernels.
const syntheticMapping = "OpenCL"

func newLocationTable(p *profile.Profile) *locationTable {
	t := &locationTable{
		profile: p, mappings: map[string]*profile.Mapping{}, functions: map[[2]string]*profile.Function{},
		locations: map[string]*profile.Location{}, stacks: map[string]*callStack{},
	}
	t.findMapping(syntheticMapping) // pprof takes the first for the program
	return t
}

func (t *locationTable) findMapping(path string) *profile.Mapping {
	if t.mappings[path] == nil {
		// The mapping says that its symbols are known, so that pprof reads no file, which may have changed.
		t.mappings[path] = &profile.Mapping{
			ID: uint64(len(t.mappings) + 1), File: text.Line(path),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		t.profile.Mapping = append(t.profile.Mapping, t.mappings[path])
	}
	return t.mappings[path]
}

func (t *locationTable) findFunction(name, file string) *profile.Function {
	key := [2]string{name, file}
	if t.functions[key] == nil {
		// With no SystemName, pprof does not trim the name as if it were C++.
		t.functions[key] = &profile.Function{ID: uint64(len(t.functions) + 1), Name: text.Line(name), Filename: text.Line(file)}
		t.profile.Function = append(t.profile.Function, t.functions[key])
	}
	return t.functions[key]
}

func (t *locationTable) findLocation(mapping *profile.Mapping, lines []profile.Line) *profile.Location {
	key := binary.AppendUvarint(nil, mapping.ID)
	for _, line := range lines {
		key = binary.AppendVarint(binary.AppendUvarint(key, line.Function.ID), line.Line)
	}
	location := t.locations[string(key)]
	if location == nil {
		location = &profile.Location{ID: uint64(len(t.locations) + 1), Mapping: mapping, Line: lines}
		t.locations[string(key)] = location
		t.profile.Location = append(t.profile.Location, location)
	}
	return location
}

func (t *locationTable) findNamedLocation(name string) *profile.Location {
	return t.findLocation(t.findMapping(syntheticMapping), []profile.Line{{Function: t.findFunction(name, "")}})
}

// findStack returns the same result for stacks with the same frames, also across processes.
func (t *locationTable) findStack(stack *trace.Stack) *callStack {
	resolved := cmp.Or(symbolize.ResolveStack(stack), new(symbolize.Stack))
	var locations []*profile.Location
	var lines []profile.Line // of a frame and those that were inlined into it
	for _, frame := range resolved.Frames {
		function := t.findFunction(cmp.Or(frame.Function, frame.FormatLocation()), frame.File)
		if lines = append(lines, profile.Line{Function: function, Line: int64(frame.Line)}); !frame.IsInlined {
			locations = append(locations, t.findLocation(t.findMapping(getMappingName(frame)), lines))
			lines = nil
		}
	}
	if resolved.IsTruncated {
		locations = append(locations, t.findNamedLocation("(truncated)"))
	}
	if note := symbolize.FindCallSite(stack).Note; note != "" && !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
	var key []byte
	for _, location := range locations {
		key = binary.AppendUvarint(key, location.ID)
	}
	if t.stacks[string(key)] == nil {
		t.stacks[string(key)] = &callStack{locations}
	}
	return t.stacks[string(key)]
}

func getMappingName(frame symbolize.Frame) string {
	if frame.IsPython {
		return "[python]"
	}
	return cmp.Or(frame.Module, "[anonymous]")
}

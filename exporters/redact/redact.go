// Package redact removes the traced program's data from telemetry, and keeps names and sizes.
//
// Every rule is an allowlist, so that an unknown function, option or compiler exports less, not more.
package redact

import (
	"fmt"
	"strconv"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// Filter redacts the values of one trace. A nil *Filter redacts nothing.
type Filter struct {
	model *model.Model

	scalarSizeTexts   [129]string // a cache of formatSize, up to the size of a double16
	scannedShapeCount int
	programIDs        map[model.Build]string
	variantCounts     map[string]int // by the id of a redacted build
	// The previous result of FilterExplanation for a build, since a failing loop repeats it.
	lastLog, lastRedactedLog string
}

// NewFilter returns the Filter for a trace, or nil if keepsValues is true.
func NewFilter(m *model.Model, keepsValues bool) *Filter {
	if keepsValues {
		return nil
	}
	return &Filter{model: m, programIDs: map[model.Build]string{}, variantCounts: map[string]int{}}
}

func formatSize(byteCount int) string { return "<" + text.Plural(byteCount, "byte") + ">" }

func (f *Filter) formatScalarSize(byteCount int) string {
	if byteCount >= len(f.scalarSizeTexts) {
		return formatSize(byteCount)
	}
	if f.scalarSizeTexts[byteCount] == "" {
		f.scalarSizeTexts[byteCount] = formatSize(byteCount)
	}
	return f.scalarSizeTexts[byteCount]
}

// FilterArgument returns the text that replaces args[index], and false if that argument holds none of the program's data.
func (f *Filter) FilterArgument(function *trace.Function, args []trace.Value, index int) (string, bool) {
	if f == nil {
		return "", false
	}
	name, value := function.Params[index].Name, &args[index]
	switch value.Form() {
	case trace.Data:
		if value.Type.Class == trace.ClassChar {
			return filterText(function, args, index)
		}
		if function.Name != "clGetDeviceInfo" && function.Name != "clGetPlatformInfo" {
			return f.formatScalarSize(len(value.Bytes())), true
		}
	case trace.Handle:
		// A scalar of 8 bytes that is zero cannot be told from a NULL handle.
		if value.Type.Class == trace.ClassByte && value.Object().Kind == "" {
			return formatSize(8), true
		}
	case trace.Number:
		if name == "value" && function.Enqueues() { // the fill pattern of clEnqueueMemsetINTEL
			return formatSize(value.Type.Size), true
		}
	}
	return "", false
}

// filterText is FilterArgument for a string. Strings other than options and a program's properties are names.
func filterText(function *trace.Function, args []trace.Value, index int) (string, bool) {
	content := args[index].Bytes()
	if function.Params[index].Name == "options" {
		return FilterBuildOptions(string(content)), true
	}
	queryIndex := function.FindParam("param_name")
	if queryIndex < 0 || !strings.HasPrefix(function.Name, "clGetProgram") {
		return "", false
	}
	switch args[queryIndex].String() {
	case "CL_PROGRAM_KERNEL_NAMES":
		return "", false
	case "CL_PROGRAM_BUILD_OPTIONS":
		return FilterBuildOptions(string(content)), true
	case "CL_PROGRAM_BUILD_LOG":
		return FilterBuildLog(string(content)), true
	}
	return formatSize(len(content)), true
}

// FilterExplanation redacts the result of explain.Explainer.Explain for a call: the arguments that its first line
// quotes, and the build log that follows.
func (f *Filter) FilterExplanation(call *trace.Call, explanation string) string {
	if f == nil || call.Function.Role != trace.RoleBuild && call.Function.Role != trace.RoleSetArg {
		return explanation
	}
	sentence, log, hasLog := strings.Cut(explanation, "\n")
	args := call.Args(nil)
	for index, value := range args {
		replacement, isRedacted := f.FilterArgument(call.Function, args, index)
		switch {
		case !isRedacted || value.Form() != trace.Data:
		case value.Type.Class == trace.ClassChar:
			sentence = strings.ReplaceAll(sentence, strconv.Quote(string(value.Bytes())), strconv.Quote(replacement))
		default:
			sentence = strings.ReplaceAll(sentence, value.String(), replacement)
		}
	}
	if !hasLog {
		return sentence
	}
	if log != f.lastLog {
		f.lastLog, f.lastRedactedLog = log, FilterBuildLog(log)
	}
	return sentence + "\n" + f.lastRedactedLog
}

// GetProgramID returns the id of a kernel's program, or "" for a nil shape. The model's id hashes the values of the
// build options, and a short value could be recovered from it by exhaustive search. This id hashes the redacted options.
// Builds that then collide get the suffixes -2, -3 and so on, in the order of their first launch.
func (f *Filter) GetProgramID(shape *model.Shape) string {
	switch {
	case shape == nil:
		return ""
	case f == nil || shape.ProgramID == "":
		return shape.ProgramID
	}
	for _, newShape := range f.model.Shapes[f.scannedShapeCount:] {
		f.assignProgramID(newShape.Build)
	}
	f.scannedShapeCount = len(f.model.Shapes)
	return f.programIDs[shape.Build]
}

func (f *Filter) assignProgramID(build model.Build) {
	if build.From == "" || f.programIDs[build] != "" {
		return
	}
	redacted := build
	redacted.Options = FilterBuildOptions(build.Options)
	if build.From == "link" {
		redacted.Hash = 0 // It covers the options of the inputs.
	}
	id := redacted.GetID()
	f.variantCounts[id]++
	if variantCount := f.variantCounts[id]; variantCount > 1 {
		id = fmt.Sprintf("%s-%d", id, variantCount)
	}
	f.programIDs[build] = id
}

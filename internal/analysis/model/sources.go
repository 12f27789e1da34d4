package model

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cltap/trace"
)

// SavedSource is the source text that CLTAP_SAVE_PROGRAMS has kept with one build.
type SavedSource struct {
	BuildNumber int // counts the trace's calls that build, compile or link from 1

	text  []byte         // until lines is set
	lines map[string]int // of the function definitions, by name; 0 for a name that has several
}

// SourceFileName is the name of a SavedSource in its build's directory.
const SourceFileName = "source.cl"

// FormatBuildDirectory returns the name of the directory in which one build of a trace is saved.
func FormatBuildDirectory(tracePath string, buildNumber int) string {
	return strings.TrimSuffix(filepath.Base(tracePath), trace.Extension) + "-build-" + strconv.Itoa(buildNumber)
}

// findSavedSource returns nil if the call has no source of the program.
func findSavedSource(call *trace.Call, program trace.Object, buildNumber int) *SavedSource {
	text := call.Fact(program, "CL_PROGRAM_SOURCE").Bytes()
	if len(text) == 0 {
		return nil
	}
	return &SavedSource{BuildNumber: buildNumber, text: bytes.Clone(text)}
}

// FindDefinition returns the saved source that a kernel came from, or nil, and the line of its name there. The line
// is 0 if a macro or an included file defines the kernel, or if there are several definitions, as in #if branches.
func (o *Operation) FindDefinition() (source *SavedSource, line int) {
	defining := slices.DeleteFunc(slices.Clone(o.sources), func(s *SavedSource) bool {
		_, isDefined := s.getLines()[o.FullName]
		return !isDefined
	})
	switch {
	case len(defining) == 1:
		return defining[0], defining[0].lines[o.FullName]
	case len(o.sources) == 1:
		return o.sources[0], 0
	}
	return nil, 0
}

func (s *SavedSource) getLines() map[string]int {
	if s.lines == nil {
		s.lines, s.text = findDefinitionLines(s.text), nil
	}
	return s.lines
}

var (
	commentOrLiteral = regexp.MustCompile(`(?s)/\*.*?(?:\*/|$)|//(?:\\\n|[^\n])*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	// A kernel returns void. Its qualifier is not required, since programs often hide that in a macro.
	voidDefinition = regexp.MustCompile(
		`\bvoid\s+(?:(?:__)?kernel\s+|__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)\s*)*(\w+)\s*\([^;{]*\{`)
)

func findDefinitionLines(source []byte) map[string]int {
	code := commentOrLiteral.ReplaceAllFunc(source, func(match []byte) []byte {
		return append([]byte{' '}, bytes.Repeat([]byte{'\n'}, bytes.Count(match, []byte{'\n'}))...)
	})
	lines, line, offset := map[string]int{}, 1, 0
	for _, match := range voidDefinition.FindAllSubmatchIndex(code, -1) {
		name := string(code[match[2]:match[3]])
		line, offset = line+bytes.Count(code[offset:match[2]], []byte{'\n'}), match[2]
		if _, isRepeated := lines[name]; isRepeated {
			lines[name] = 0
		} else {
			lines[name] = line
		}
	}
	return lines
}

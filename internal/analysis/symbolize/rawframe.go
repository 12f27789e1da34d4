package symbolize

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/text"
	"cltap/trace"
)

// rawFrame is a recorded frame: Python if python is set, and else native.
type rawFrame struct {
	native trace.NativeFrame
	python *trace.PythonFrame
}

// resolve returns at least one frame, innermost first. The result must not be modified.
func (r rawFrame) resolve() []Frame {
	switch {
	case r.python != nil:
		return []Frame{{Function: r.python.Function, File: r.python.File, Line: r.python.Line, IsPython: true}}
	case r.native.Module == nil:
		return []Frame{{Address: r.native.Address}}
	}
	return getModuleReader(r.native.Module).resolveAddress(r.native.Address)
}

var interpreterPattern = regexp.MustCompile(`^(python[0-9.]*[dmt]*|libpython3[0-9.]*[dmt]*\.so[0-9.]*)$`)

func isInterpreterModule(frame trace.NativeFrame) bool {
	return frame.Module != nil && interpreterPattern.MatchString(path.Base(frame.Module.Path))
}

// loaderPattern matches the ICD loader and cltap's own libraries.
var loaderPattern = regexp.MustCompile(`^lib(OpenCL|cltap)[-.]|^(?i:opencl|cltap)\.(?i:dll)$`)

func isLoaderModule(frame trace.NativeFrame) bool {
	return frame.Module != nil && loaderPattern.MatchString(text.GetBaseName(frame.Module.Path))
}

// isEvaluationLoop reports whether a native frame runs Python frames.
func isEvaluationLoop(frame trace.NativeFrame) bool {
	if frame.Module == nil {
		return false
	}
	function := getModuleReader(frame.Module).findSymbol(frame.Address)
	return strings.HasPrefix(function, "_PyEval_EvalFrame") || strings.HasPrefix(function, "_TAIL_CALL_")
}

// findPythonRange returns the indexes of the innermost and the outermost native frame that run Python frames.
func findPythonRange(native []trace.NativeFrame) (first, last int) {
	hasInterpreterModule := slices.ContainsFunc(native, isInterpreterModule)
	isInterpreterLoop := func(frame trace.NativeFrame) bool {
		// Without a module of its own, the interpreter is linked into the program.
		return (!hasInterpreterModule || isInterpreterModule(frame)) && isEvaluationLoop(frame)
	}
	for _, isMatch := range []func(trace.NativeFrame) bool{isInterpreterLoop, isInterpreterModule} {
		if first = slices.IndexFunc(native, isMatch); first >= 0 {
			for last = len(native) - 1; last > first && !isMatch(native[last]); {
				last--
			}
			return first, last
		}
	}
	return len(native), len(native) - 1
}

// mergeFrames lists a stack's frames innermost first, with the Python frames in place of the interpreter's. It omits
// native frames between two evaluation loops, since the trace does not say between which Python frames they lie.
func mergeFrames(stack *trace.Stack) []rawFrame {
	frames := make([]rawFrame, 0, len(stack.Native)+len(stack.Python))
	appendNative := func(native []trace.NativeFrame) {
		for _, frame := range native {
			if len(stack.Python) == 0 || !isInterpreterModule(frame) {
				frames = append(frames, rawFrame{native: frame})
			}
		}
	}
	native := stack.Native
	for len(native) > 1 && isLoaderModule(native[0]) {
		native = native[1:] // which only repeats the name of the call
	}
	if len(stack.Python) == 0 {
		appendNative(native)
		return frames
	}
	first, last := findPythonRange(native)
	appendNative(native[:first])
	for index := range stack.Python {
		frames = append(frames, rawFrame{python: &stack.Python[index]})
	}
	appendNative(native[last+1:])
	return frames
}

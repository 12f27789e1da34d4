package tracedir

import (
	"os"
	"strings"
	"time"

	"cltap/trace/format"
)

// The names of what cltap stores beside traces. Pruning removes no file with any other name.
const (
	// CheckpointSuffix follows a trace's name, a dot and eight hexadecimal digits.
	CheckpointSuffix = ".sent"
	// PendingSuffix follows the name of a trace that has undelivered spans.
	PendingSuffix = ".pending"
	// ProgramsDirectory holds the saved programs of a run.
	ProgramsDirectory = "programs"

	runPrefix     = "run-"
	runTimeLayout = "20060102-150405-"
	decimalDigits = "0123456789"
)

// NewRun creates a private directory in dir for the traces of one cltap run. Pruning keeps that directory
// until the caller closes it.
func NewRun(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(dir, runPrefix+time.Now().Format(runTimeLayout))
	if err != nil {
		return nil, err
	}
	directory, err := openLockedDirectory(path)
	if err != nil {
		return nil, err
	}
	markActive(path)
	return directory, nil
}

func isDecimal(s string) bool { return s != "" && strings.Trim(s, decimalDigits) == "" }

func isShortID(s string) bool { return len(s) == 8 && strings.Trim(s, decimalDigits+"abcdef") == "" }

// isRunName reports whether name is run-DATE-TIME-NUMBER.
func isRunName(name string) bool {
	rest, hasPrefix := strings.CutPrefix(name, runPrefix)
	date, rest, _ := strings.Cut(rest, "-")
	clock, number, _ := strings.Cut(rest, "-")
	return hasPrefix && len(date) == 8 && len(clock) == 6 && isDecimal(date) && isDecimal(clock) && isDecimal(number)
}

// isTraceStem reports whether stem is PROGRAM-PID-ID.
func isTraceStem(stem string) bool {
	rest, id, _ := strings.CutLast(stem, "-")
	program, processID, hasProgram := strings.CutLast(rest, "-")
	return hasProgram && isShortID(id) && isDecimal(processID) && !strings.HasPrefix(program, ".") &&
		!strings.ContainsFunc(program, func(r rune) bool { return r <= ' ' || r > '~' })
}

func isTraceName(name string) bool {
	stem, hasExtension := strings.CutSuffix(name, format.Extension)
	return hasExtension && isTraceStem(stem)
}

// getTraceName returns the trace that a file is, or is a checkpoint or marker of. It returns "" for any other file.
func getTraceName(name string) string {
	if rest, isCheckpoint := strings.CutSuffix(name, CheckpointSuffix); isCheckpoint {
		traceName, id, _ := strings.CutLast(rest, ".")
		if isShortID(id) && isTraceName(traceName) {
			return traceName
		}
	} else if traceName := strings.TrimSuffix(name, PendingSuffix); isTraceName(traceName) {
		return traceName
	}
	return ""
}

// isBuildName reports whether name is that of a saved build's directory.
func isBuildName(name string) bool {
	stem, number, _ := strings.CutLast(name, "-build-")
	return isDecimal(number) && isTraceStem(stem)
}

// isBuildFileName reports whether name is that of a file in a saved build's directory.
func isBuildFileName(name string) bool {
	if rest, isInput := strings.CutPrefix(name, "input-"); isInput {
		number, inputName, _ := strings.Cut(rest, "-")
		return isDecimal(number) && (inputName == "source.cl" || inputName == "il.spv")
	}
	if rest, isBinary := strings.CutPrefix(name, "binary-"); isBinary {
		number, hasExtension := strings.CutSuffix(rest, ".bin")
		return hasExtension && isDecimal(number)
	}
	return name == "options.txt" || name == "source.cl" || name == "il.spv" || name == "original.json"
}

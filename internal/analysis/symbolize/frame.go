package symbolize

import (
	"fmt"
	"strconv"

	"cltap/internal/text"
)

// Frame is a function's activation, native, inlined or Python. Its strings come from the traced program, so a view
// must escape them.
type Frame struct {
	Function string `json:"function,omitzero"` // demangled, without parameters or template arguments; "" if unknown
	File     string `json:"file,omitzero"`     // "" if unknown, and then Line is 0
	Line     int    `json:"line,omitzero"`
	Module   string `json:"module,omitzero"` // the path of the executable or library; "" for Python and JIT code
	// Address is a virtual address of Module's file. It is 0 in a Python frame, and in a call site that has a Line.
	Address uint64 `json:"address,omitzero"`
	// IsInlined marks a frame that the compiler inlined into the next one. It is false in a call site.
	IsInlined bool `json:"inlined,omitzero"`
	IsPython  bool `json:"python,omitzero"`
	// Note is a sentence that says why Module gave no symbols, as when it has changed since the run, or "".
	Note string `json:"note,omitzero"`
}

// IsZero reports whether there is no frame.
func (f Frame) IsZero() bool { return f == Frame{} }

// FormatLocation returns "blur.c:42", or without a line "libblur.so+0x11a9". It returns "" for the zero Frame.
func (f Frame) FormatLocation() string { return f.formatLocation(text.GetBaseName) }

// FormatFullLocation is FormatLocation with the whole path.
func (f Frame) FormatFullLocation() string {
	return f.formatLocation(func(fullPath string) string { return fullPath })
}

func (f Frame) formatLocation(formatPath func(string) string) string {
	switch {
	case f.File != "" && f.Line > 0:
		return formatPath(f.File) + ":" + strconv.Itoa(f.Line)
	case f.File != "":
		return formatPath(f.File)
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", formatPath(f.Module), f.Address)
	case f.Address != 0:
		return fmt.Sprintf("%#x", f.Address)
	}
	return ""
}

// String returns "blur.c:42 (run_blur)", or only the location if the function is unknown.
func (f Frame) String() string { return f.appendFunction(f.FormatLocation()) }

// FormatFull is String with the whole path, and "[inlined]" after an inlined frame.
func (f Frame) FormatFull() string {
	line := f.appendFunction(f.FormatFullLocation())
	if f.IsInlined {
		line += " [inlined]"
	}
	return line
}

func (f Frame) appendFunction(location string) string {
	if f.Function == "" {
		return location
	}
	return location + " (" + f.Function + ")"
}

package launch

import (
	"debug/pe"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/windows"

	"cltap/internal/config"
)

const layersVariable = "OPENCL_LAYERS"

// attachment is empty: a run leaves nothing to remove on Windows.
type attachment struct{}

func isSameVariableName(a, b string) bool { return strings.EqualFold(a, b) }

// attach makes each process that cltap starts load the library, which then does the same for that process's children.
func (r *Run) attach(library, mode string) error {
	if mode == config.ModeProxy {
		return fmt.Errorf("mode %s is not available on Windows", mode)
	}
	if err := traceChildren(library); err != nil {
		return fmt.Errorf("cannot use %s: %w", library, err)
	}
	// A layer also sees calls from the DllMain of a DLL that the program imports, and the children of a 32-bit program.
	// The loader ignores the variable in an elevated process.
	layers := strings.FieldsFunc(r.Env.Get(layersVariable), func(r rune) bool { return r == ';' })
	if !strings.Contains(library, ";") && !slices.Contains(layers, library) {
		r.Env = r.Env.With(layersVariable, strings.Join(append(layers, library), ";"))
	}
	return nil
}

// traceChildren calls the library's export for that. The library stays loaded, and records nothing in cltap itself.
func traceChildren(library string) error {
	module, err := windows.LoadLibraryEx(library, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	if err != nil {
		return err
	}
	function, err := (&windows.DLL{Name: library, Handle: module}).FindProc("cltap_trace_children")
	if err != nil {
		return err
	}
	if status, _, _ := function.Call(); uint32(status) != 0 {
		return windows.Errno(uint32(status))
	}
	return nil
}

func (*Run) detach() {}

// explainMissingTrace says why a run that the settings select has no trace.
func (r *Run) explainMissingTrace() string {
	path, _ := exec.LookPath(r.command[0]) // ErrDot comes with the path.
	if file, err := pe.Open(path); err == nil {
		defer file.Close()
		if file.Machine != pe.IMAGE_FILE_MACHINE_AMD64 {
			return path + " is not an x86-64 program"
		}
	}
	return "the program made none, or could not be traced (it cleared its environment, is 32-bit, or a line above says why)"
}

package symbolize

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// newStack takes the paths of modules, of which only the path counts, and of Python files after "py:".
func newStack(paths ...string) *trace.Stack {
	stack, modules := new(trace.Stack), map[string]*trace.Module{}
	for index, path := range paths {
		if file, isPython := strings.CutPrefix(path, "py:"); isPython {
			stack.Python = append(stack.Python, trace.PythonFrame{File: file, Function: "f", Line: index + 1})
			continue
		}
		if modules[path] == nil && path != "" {
			modules[path] = &trace.Module{Path: path, BuildID: "00"}
		}
		stack.Native = append(stack.Native, trace.NativeFrame{Module: modules[path], Address: uint64(index + 1)})
	}
	return stack
}

func TestCallSiteSelection(t *testing.T) {
	const (
		system   = "/usr/lib/x86_64-linux-gnu/"
		loader   = system + "libOpenCL.so.1.0.0"
		libc     = system + "libc.so.6"
		python   = "/home/u/.pyenv/versions/3.14.0/bin/python3.14"
		packages = "/home/u/venv/lib/python3.14/site-packages/"
		binding  = packages + "pyopencl/_cl.cpython-314-x86_64-linux-gnu.so"
		pyopencl = "py:" + packages + "pyopencl/__init__.py"
	)
	conda := t.TempDir()
	testenv.Must(t, os.Mkdir(conda+"/conda-meta", 0o755))
	// The expected call site starts with "*".
	for name, paths := range map[string][]string{
		"direct call":            {loader, "*/home/u/app", "/home/u/app", libc},
		"under cltap check":      {"/b/libcltap-instrument.so", "/b/libcltap.so", loader, "*/home/u/app", libc},
		"the project's library":  {loader, "*/home/u/build/libblur.so", "/home/u/app", libc},
		"any installed library":  {loader, system + "libfoo.so.1", system + "libbar.so.2", "*/home/u/app", libc},
		"a conda library":        {loader, conda + "/lib/libfoo.so", "*/home/u/app", libc},
		"a vendor's library":     {loader, "/opt/rocm-6.0/lib/libfoo.so", "*/usr/src/app/main", libc},
		"CLBlast built at home":  {loader, "/home/u/CLBlast/build/libclblast.so.1", "*/home/u/app", libc},
		"a program under /opt":   {loader, system + "libfoo.so.1", "*/opt/app/server", libc},
		"an installed program":   {loader, system + "libclblast.so.1", "*/usr/bin/tool", libc},
		"an application's core":  {loader, "*" + system + "app/libapp.so", system + "app/libapp.so", "/usr/bin/app", libc},
		"a core under a toolkit": {loader, "*" + system + "app/libapp.so", system + "libgobject-2.0.so.0", "/usr/bin/app"},
		"an application's plugin": {
			loader, system + "app/libapp.so", system + "app/libapp.so", "*" + system + "app/plugins/libblur.so", system + "app/libapp.so", libc,
		},
		"a library's thread":   {loader, "*" + system + "libopencv_core.so.406", system + "libtbb.so.12", libc},
		"a library's callback": {loader, "*" + system + "libopencv_core.so.406", system + "libpocl.so.2", libc},
		"JIT code":             {loader, "*" + system + "libJOCL.so", "", "", "/usr/lib/jvm/lib/server/libjvm.so"},
		"only the runtime":     {loader, "*" + system + "libffi.so.8", libc},
		"only the loader":      {"*" + loader},
		"pyopencl":             {loader, binding, python, libc, pyopencl, "*py:/home/u/main.py", "py:<frozen runpy>"},
		"a kernel's invoker":   {loader, binding, python, "py:<pyopencl invoker for 'sum'>", pyopencl, "*py:main.py"},
		"generated code":       {loader, binding, python, pyopencl, "py:<string>", "py:" + packages + "lib/a.py", "*py:main.py"},
		"python -c":            {loader, binding, python, pyopencl, "*py:<string>"},
		"a notebook":           {loader, binding, python, pyopencl, "*py:<ipython-input-3-1f>", "py:" + packages + "IPython/core.py"},
		"a thread pool":        {loader, binding, python, pyopencl, "*py:/home/u/main.py", "py:/usr/lib/python3.11/threading.py"},
		"an installed script": {
			loader, binding, python, pyopencl, "py:/usr/lib/python3.11/functools.py", "*py:" + packages + "tool/gpu.py", "py:/usr/bin/tool",
		},
		"an unknown Python": {loader, "*" + binding, python, libc},
	} {
		expectedIndex := slices.IndexFunc(paths, func(path string) bool { return strings.HasPrefix(path, "*") })
		paths[expectedIndex] = paths[expectedIndex][1:]
		stack := newStack(paths...)
		site, resolved := FindCallSite(stack), ResolveStack(stack)
		if int(site.Address)+site.Line != expectedIndex+1 || resolved.Frames[resolved.CallSiteIndex] != site {
			t.Errorf("%s: got %s at index %d, expected %s", name, site.FormatFull(), resolved.CallSiteIndex, paths[expectedIndex])
		}
	}
}

func TestPythonFramesReplaceTheInterpreter(t *testing.T) {
	const python = "/usr/bin/python3.11"
	stack := newStack("/lib/libOpenCL.so.1", "/lib/_cl.so", python, python, "/lib/libc.so.6", "py:inner.py", "py:outer.py")
	var actual []string
	for _, frame := range ResolveStack(stack).Frames {
		actual = append(actual, frame.String())
	}
	if expected := []string{"_cl.so+0x2", "inner.py:6 (f)", "outer.py:7 (f)", "libc.so.6+0x5"}; !slices.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestFrameWithLinesIsPreferredToOneWithout(t *testing.T) {
	withoutLines := recordStack(t, buildProgram(t, "inlined.c"))
	withLines := recordStack(t, buildProgram(t, "inlined.c", "-g"))
	site := FindCallSite(&trace.Stack{Native: []trace.NativeFrame{withoutLines.Native[0], withLines.Native[1]}})
	if site.Function != "main" || filepath.Base(site.File) != "inlined.c" {
		t.Errorf("got %v, expected main in inlined.c", site)
	}
}

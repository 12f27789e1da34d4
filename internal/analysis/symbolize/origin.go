package symbolize

import (
	"os"
	"path"
	"regexp"
	"strings"

	"cltap/internal/text"
)

// origin says whose code a frame is. A lower value makes a better call site.
type origin int

const (
	originProgram        origin = iota // not installed, and has source lines or has changed since the run
	originProgramNoLines               // not installed, and built without debug information
	originInstalled                    // from a package, and not known as one of the two below
	originWrapper                      // a library that programs use in place of OpenCL's own API
	originRuntime                      // a language's runtime, the ICD loader, a driver or JIT code
)

var (
	// installedPattern matches the directories into which package managers and `make install` put files.
	installedPattern = regexp.MustCompile(`^(/usr(/local)?)?/(s?bin|lib[^/]*|include|share)/` +
		`|^/(nix/store|gnu/store|snap)/|^/opt/.*/(lib|lib64|include)/|^/usr/local/[^/]+/(.*/)?(lib|lib64|include)/` +
		`|/(site-packages|dist-packages|node_modules|vcpkg_installed|_deps|opt/spack|pkg/mod)/` +
		`|/\.(cargo/(registry|git)|conan2?|local/(lib|include)|julia)/`)

	runtimeModulePattern = regexp.MustCompile(`^(ld-.*|lib(OpenCL|cltap(-instrument)?|c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+(abi)?` +
		`|gomp|i?omp5?|tbb|ffi|jvm|[almt]san|ubsan)([-.][0-9.]*)?\.so.*|_ctypes\..*|_cffi_backend\..*)$`)
	// A driver is in a stack when it runs a callback.
	driverModulePattern = regexp.MustCompile(`^lib(pocl|nvidia-opencl|igdrcl|intelocl|amdocl|RusticlOpenCL|MesaOpenCL` +
		`|oclgrind|mali)`)
	runtimeFilePattern = regexp.MustCompile(`/include/(.*/)?c\+\+/|^/rustc/|/rustlib/|^<frozen ` +
		`|/lib(64)?/python3[0-9.]*t?/`)
	runtimeFunctionPattern = regexp.MustCompile(`^((std|core|alloc|__gnu_cxx)::|_start$|__libc_|_?Py(Eval|Object|Run)?_)`)

	// The wrapper patterns also recognize a copy that is built with the program, or linked into it.
	wrapperModulePattern = regexp.MustCompile(`^lib(clblast|clBLAS|clFFT|opencv_|afopencl)|/(pyopencl|cv2)/`)
	wrapperFilePattern   = regexp.MustCompile(`(^|/)(opencl|cl|cl2)\.hpp$|/(pyopencl|pytools|boost/compute)/` +
		`|(^|/)cltap\.h$`)
	wrapperFunctionPattern = regexp.MustCompile(`^(<?(cl|clblast|cv|boost|viennacl|vex|pyopencl|pybind11|nanobind` +
		`|ocl|ocl_core|opencl3|cl3)::|CLBlast[A-Z])`)

	// The system's directory also holds the drivers.
	windowsRuntimePattern = regexp.MustCompile(`(?i)^.:\\windows\\(system32|winsxs)\\|\\(opencl|cltap|ucrtbased?|vcruntime\w+|msvc[pr]\w+` +
		`|vcomp\w+|lib(stdc\+\+|gcc_s|winpthread|gomp|iomp|ffi)[-\w]*|python3\d*|jvm|intelocl64)\.dll$|\\(pythonw?\.exe|_ctypes\.pyd)$`)
	windowsWrapperPattern = regexp.MustCompile(`(?i)\\(lib)?(clblast|clblas|clfft|opencv_|afopencl)[^\\]*\.dll$|\\(pyopencl|cv2)\\`)

	interactiveFilePattern = regexp.MustCompile(`^<(stdin|console|i?python-input)`)
)

// isInstalled reports whether a module or a source file belongs to a package rather than to the user's project.
func isInstalled(filePath string) bool {
	return installedPattern.MatchString(filePath) || isInCondaPrefix(filePath)
}

func isInCondaPrefix(filePath string) bool {
	for _, directory := range []string{"/lib/", "/include/", "/bin/"} {
		if index := strings.LastIndex(filePath, directory); index > 0 && canReadModules && path.IsAbs(filePath) {
			if _, err := os.Lstat(filePath[:index] + "/conda-meta"); err == nil {
				return true
			}
		}
	}
	return false
}

// classifyModulePath returns the best origin that a frame of the module can have.
func classifyModulePath(modulePath string) origin {
	if text.IsWindowsPath(modulePath) {
		return classifyWindowsModulePath(modulePath)
	}
	modulePath = path.Clean(modulePath) // A run path often has "..".
	name := path.Base(modulePath)
	switch {
	case runtimeModulePattern.MatchString(name), driverModulePattern.MatchString(name), interpreterPattern.MatchString(name):
		return originRuntime
	case wrapperModulePattern.MatchString(name) || wrapperModulePattern.MatchString(modulePath):
		return originWrapper
	case isInstalled(modulePath):
		return originInstalled
	}
	return originProgram
}

func classifyWindowsModulePath(modulePath string) origin {
	switch {
	case windowsRuntimePattern.MatchString(modulePath):
		return originRuntime
	case windowsWrapperPattern.MatchString(modulePath):
		return originWrapper
	}
	return originProgram
}

func classifyFile(filePath string) origin {
	isPackage := strings.Contains(filePath, "-packages/")
	switch {
	case wrapperFilePattern.MatchString(filePath):
		return originWrapper
	case !isPackage && runtimeFilePattern.MatchString(filePath):
		return originRuntime
	case isInstalled(filePath):
		return originInstalled
	}
	return originProgram
}

// classifyRawFrame returns the best origin that rawFrames[0] can have, and reads no debug information.
func classifyRawFrame(rawFrames []rawFrame) origin {
	switch raw := rawFrames[0]; {
	case raw.python != nil:
		return classifyPythonFrame(rawFrames)
	case raw.native.Module == nil:
		return originRuntime
	default:
		return getModuleReader(raw.native.Module).getOrigin()
	}
}

// classifyPythonFrame gives generated code, whose file is like "<string>", the origin of the code that called it.
func classifyPythonFrame(rawFrames []rawFrame) origin {
	for _, raw := range rawFrames {
		if raw.python == nil || interactiveFilePattern.MatchString(raw.python.File) {
			break
		}
		if file := raw.python.File; !strings.HasPrefix(file, "<") || strings.HasPrefix(file, "<frozen ") {
			if raw != rawFrames[0] {
				// The file that ran the generated code is the better call site.
				return max(classifyFile(file), originInstalled)
			}
			return classifyFile(file)
		}
		if strings.Contains(raw.python.File, "pyopencl") {
			return originWrapper
		}
	}
	return originProgram
}

// IsRuntime reports whether a frame belongs to the C library, a language's standard library or the like.
func (f Frame) IsRuntime() bool {
	if f.IsPython {
		return classifyFile(f.File) == originRuntime
	}
	return f.Module == "" || classifyModulePath(f.Module) == originRuntime || classifyFrame(f) == originRuntime
}

// classifyFrame returns the best origin that a frame's own function and file allow.
func classifyFrame(frame Frame) origin {
	switch {
	case frame.IsPython || frame.Note != "":
		return originProgram
	case runtimeFunctionPattern.MatchString(frame.Function):
		return originRuntime
	case wrapperFunctionPattern.MatchString(frame.Function):
		return originWrapper
	case frame.File == "":
		return originProgramNoLines
	}
	return classifyFile(frame.File)
}

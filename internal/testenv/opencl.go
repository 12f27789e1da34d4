package testenv

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Loader names an ICD loader: one of the constants, or "name=path" for any other libOpenCL.so.1.
type Loader string

// The loaders that every test machine has.
const (
	SystemLoader Loader = "ocl-icd"       // the distribution's
	CondaLoader  Loader = "conda-ocl-icd" // conda-forge's, which speaks cl_khr_icd 2.0
	Layerless    Loader = "layerless"     // testdata/layerless.c, which behaves as CUDA's does
)

// Driver names a vendor's library: one of the constants, or "name=path" for any other.
type Driver string

// The drivers that every test machine has.
const (
	PoCL      Driver = "pocl"       // the distribution's: 3.1 on Debian 12
	CondaPoCL Driver = "conda-pocl" // conda-forge's 7.1, which speaks cl_khr_icd 2.0
	Clover    Driver = "clover"     // a platform without devices
	Rusticl   Driver = "rusticl"
	Oclgrind  Driver = "oclgrind"
)

// DriverAt names the driver in a file, such as a mock.
func DriverAt(path string) Driver {
	return Driver(strings.TrimSuffix(filepath.Base(path), ".so") + "=" + path)
}

// Loaders lists the loaders of the matrix.
func Loaders() []Loader { return listed("CLTAP_TEST_LOADERS", SystemLoader, CondaLoader, Layerless) }

// Drivers lists the drivers of the matrix, each of which runs kernels.
func Drivers() []Driver { return listed("CLTAP_TEST_DRIVERS", PoCL, CondaPoCL, Rusticl, Oclgrind) }

func listed[T ~string](variable string, usual ...T) []T {
	if os.Getenv(variable) == "" {
		return usual
	}
	var list []T
	for item := range strings.SplitSeq(os.Getenv(variable), ",") {
		list = append(list, T(item))
	}
	return list
}

// Name is a short name, for a subtest.
func (l Loader) Name() string { return strings.Split(string(l), "=")[0] }

// Name is a short name, for a subtest.
func (d Driver) Name() string { return strings.Split(string(d), "=")[0] }

// Conda is the conda prefix.
func Conda(t testing.TB) string {
	t.Helper()
	if os.Getenv("CLTAP_TEST_CONDA") == "none" {
		t.Skip("CLTAP_TEST_CONDA=none")
	}
	return cmp.Or(os.Getenv("CLTAP_TEST_CONDA"), filepath.Join(Root(t), "build", "conda"))
}

// find returns the first match of a pattern, without links.
func find(t testing.TB, pattern, remedy string) string {
	t.Helper()
	matches, _ := filepath.Glob(pattern)
	if len(matches) == 0 {
		t.Fatalf("there is no %s: %s", pattern, remedy)
	}
	path, err := filepath.EvalSymlinks(matches[0])
	Must(t, err)
	path, err = filepath.Abs(path)
	Must(t, err)
	return path
}

const (
	systemLib = "/usr/lib/*-linux-gnu/"
	needConda = "run make test, or set CLTAP_TEST_CONDA to a prefix with pocl-cpu and ocl-icd"
)

// Path is the loader's file.
func (l Loader) Path(t testing.TB) string {
	t.Helper()
	switch l {
	case SystemLoader:
		return find(t, systemLib+"libOpenCL.so.1", "install ocl-icd-opencl-dev")
	case CondaLoader:
		return find(t, Conda(t)+"/lib/libOpenCL.so.1", needConda)
	case Layerless:
		return layerless(t)
	}
	return find(t, strings.TrimPrefix(string(l), l.Name()+"="), "check CLTAP_TEST_LOADERS")
}

// Path is the driver's file.
func (d Driver) Path(t testing.TB) string {
	t.Helper()
	switch d {
	case PoCL:
		return find(t, systemLib+"libpocl.so.2", "install pocl-opencl-icd")
	case CondaPoCL:
		return find(t, Conda(t)+"/lib/libpocl.so.2", needConda)
	case Clover:
		return find(t, systemLib+"libMesaOpenCL.so.1", "install mesa-opencl-icd")
	case Rusticl:
		return find(t, systemLib+"libRusticlOpenCL.so.1", "install mesa-opencl-icd")
	case Oclgrind:
		return find(t, "/usr/lib/oclgrind/liboclgrind-rt-icd.so", "install oclgrind")
	}
	return find(t, strings.TrimPrefix(string(d), d.Name()+"="), "check CLTAP_TEST_DRIVERS")
}

// layerless builds the project's own loader. It exports what the system's does, under the same
// symbol versions, so that any program runs on it.
func layerless(t testing.TB) string {
	t.Helper()
	system := SystemLoader.Path(t)
	header, script := scratch(t, "layerless", "functions.h"), scratch(t, "layerless", "exports.map")
	once(t, header, func() (string, error) {
		functions, versions, err := exportsOf(system)
		for path, content := range map[string]string{header: functions, script: versions} {
			if err == nil {
				_, err = place(path, func(next string) error { return os.WriteFile(next, []byte(content), 0o644) })
			}
		}
		return header, err
	})
	return Compile(t, filepath.Join(Root(t), "internal", "testenv", "testdata", "layerless.c"), "-shared", "-ldl",
		"-I", filepath.Dir(header), "-Wl,-soname,libOpenCL.so.1", "-Wl,--version-script="+script)
}

func exportsOf(loader string) (header, script string, err error) {
	file, err := elf.Open(loader)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	var versions []string
	names := map[string]string{}
	for _, s := range symbols {
		if s.Section == elf.SHN_UNDEF || !strings.HasPrefix(s.Name, "cl") {
			continue
		}
		header += fmt.Sprintf("#ifndef OWN_%s\nFORWARD(%[1]s)\n#endif\n", s.Name)
		if names[s.Version] == "" {
			versions = append(versions, s.Version)
		}
		names[s.Version] += s.Name + "; "
	}
	for _, version := range versions {
		script += fmt.Sprintf("%s { global: %s};\n", version, names[version])
	}
	return header, script, err
}

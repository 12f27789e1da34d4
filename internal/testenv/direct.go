package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"cltap/internal/config"
	"cltap/internal/tools/buildlib"
)

// PreloadDirectory is the directory of the library that cltap run preloads.
func PreloadDirectory(t testing.TB) string {
	t.Helper()
	name := filepath.Join("lib", config.PreloadDirectory)
	if os.Getenv("CLTAP_TEST_BUILD") != "" {
		return product(t, name, nil)
	}
	directory := scratch(t, name)
	return once(t, name, func() (string, error) { return directory, buildlib.BuildPreload(buildlib.Options{Out: directory}) })
}

// OclgrindRuntime is the path of the library that the oclgrind command preloads, which exports the OpenCL API.
func OclgrindRuntime(t testing.TB) string {
	t.Helper()
	return find(t, "/usr/lib/oclgrind/liboclgrind-rt.so", "install oclgrind")
}

// TablelessDriver builds testdata/tableless_driver.c, a vendor library whose handles have no dispatch table.
// PoCL does its work.
func TablelessDriver(t testing.TB, flags ...string) string {
	t.Helper()
	source := filepath.Join(Root(t), "internal", "testenv", "testdata", "tableless_driver.c")
	return Compile(t, source, append([]string{"-shared", "-Wno-unused-parameter", fmt.Sprintf("-DICD_PATH=%q", PoCL.Path(t))}, flags...)...)
}

// WithoutLoader is a machine on which a vendor library has the loader's names. Oclgrind's runtime has one as its soname.
func WithoutLoader(vendorPath string) Setup { return Setup{Loader: Loader("vendor=" + vendorPath)} }

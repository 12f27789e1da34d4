package wine

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/tools/gen/loader"
)

// LoaderVariable names the variable that gives the path of an OpenCL.dll to use in place of the test loader.
const LoaderVariable = "CLTAP_TEST_WINDOWS_LOADER"

// FindLoader returns the host's path of OpenCL.dll: the one in LoaderVariable, or else the project's test loader.
// A program links to it when the path is among the flags of Compile.
func FindLoader(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(LoaderVariable); path != "" {
		_, err := os.Stat(path)
		testenv.Must(t, err)
		return path
	}
	return BuildTestLoader(t)
}

// BuildTestLoader returns the host's path of the project's own OpenCL.dll, whatever LoaderVariable says.
func BuildTestLoader(t testing.TB) string {
	t.Helper()
	sources, err := loader.GenerateSources()
	testenv.Must(t, err)
	includeDirectory := filepath.Join(testenv.Root(t), "include")
	return testenv.BuildArtifact(t, filepath.Join("windows", "loader", "OpenCL.dll"), func(output string) error {
		arguments := []string{
			"-shared", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-static-libgcc", "-s",
			"-Wl,--no-insert-timestamp", "-I", includeDirectory, "-o", output,
		}
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			path := filepath.Join(filepath.Dir(output), name)
			if err := os.WriteFile(path, sources[name], 0o644); err != nil {
				return err
			}
			if strings.HasSuffix(name, ".c") {
				arguments = append(arguments, path)
			}
		}
		return runTool(exec.Command(Compiler, append(arguments, loader.Libraries...)...))
	})
}

// InstallLoader puts the result of FindLoader in System32, where a display driver's installer puts it, and returns
// its Windows path. That replaces Wine's own opencl.dll, so a test that needs both copies the loader beside its program.
func (p *Prefix) InstallLoader(t testing.TB) string {
	t.Helper()
	return p.CopyFile(t, FindLoader(t), `C:\windows\system32\opencl.dll`)
}

// MediumIntegrity is the entry of Prefix.Env with which a process has medium integrity from the moment that it loads
// cfgmgr32.dll, as each loader does. It needs InstallSystemMock. Without it Wine reports high integrity, and a loader
// ignores OCL_ICD_FILENAMES and OPENCL_LAYERS.
const MediumIntegrity = "CLTAP_TEST_INTEGRITY=medium"

// InstallSystemMock replaces cfgmgr32.dll with testdata/system_mock.c, which describes its registry keys. It supplies
// what Wine lacks: display adapters, the graphics kernel's registry queries, app packages and medium integrity.
func (p *Prefix) InstallSystemMock(t testing.TB) {
	t.Helper()
	headers := filepath.Join(testenv.Root(t), "internal", "tools", "gen", "loader", "csrc")
	mock := Compile(t, findTestData(t, "system_mock.c"), "-shared", "-Wno-unused-parameter", "-I", headers, "-lntdll")
	p.CopyFile(t, mock, `C:\windows\system32\cfgmgr32.dll`)
	p.OverrideDLL("cfgmgr32=n,b")
}

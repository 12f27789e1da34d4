package wine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// Compiler is mingw-w64's C compiler for x86-64.
const Compiler = "x86_64-w64-mingw32-gcc"

// findDirectory returns the absolute path in a variable, or else defaultPath under the source tree.
func findDirectory(t testing.TB, variable, defaultPath string) string {
	t.Helper()
	path, err := filepath.Abs(cmp.Or(os.Getenv(variable), filepath.Join(testenv.Root(t), defaultPath)))
	testenv.Must(t, err)
	return path
}

// FindProduct returns the path of a file that make windows has built: "cltap.exe" or "cltap.dll".
func FindProduct(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(findDirectory(t, "CLTAP_TEST_BUILD", "build"), "windows", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run make windows", err)
	}
	return path
}

func runTool(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", command, err, output)
	}
	return nil
}

// findOpenCLHeaders returns a directory that contains only the system's CL directory. The rest of /usr/include
// would hide mingw's own headers.
func findOpenCLHeaders(t testing.TB) string {
	t.Helper()
	directory := filepath.Join(testenv.Root(t), "build", "test", "windows", "include")
	testenv.Must(t, os.MkdirAll(directory, 0o755))
	if err := os.Symlink("/usr/include/CL", filepath.Join(directory, "CL")); !os.IsExist(err) {
		testenv.Must(t, err)
	}
	return directory
}

// Compile builds a C file for Windows, once for each set of flags, and returns the path of NAME.exe, or with
// "-shared" of NAME.dll. The flags follow the source, so they may name libraries, DLLs and further sources.
// The project's include directory and <CL/cl.h> are on the include path.
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	source, err := filepath.Abs(source)
	testenv.Must(t, err)
	_, err = os.Stat(source)
	testenv.Must(t, err)
	extension := ".exe"
	if slices.Contains(flags, "-shared") {
		extension = ".dll"
	}
	arguments := append([]string{
		"-Wall", "-Wextra", "-Werror", "-O1", "-static-libgcc", "-Wl,--no-insert-timestamp",
		"-I", filepath.Join(testenv.Root(t), "include"), "-I", findOpenCLHeaders(t), source,
	}, flags...)
	hash := fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, arguments)))
	name := filepath.Join("windows", "c", hash, strings.TrimSuffix(filepath.Base(source), ".c")+extension)
	return testenv.BuildArtifact(t, name, func(output string) error {
		return runTool(exec.Command(Compiler, append(arguments, "-o", output)...))
	})
}

// CompileGoTests builds the tests of a package for Windows, without cgo, and returns the path of the program.
// The package's directory is relative to the top of the source tree.
func CompileGoTests(t testing.TB, packageDirectory string) string {
	t.Helper()
	root := testenv.Root(t)
	return testenv.BuildArtifact(t, filepath.Join("windows", "go", packageDirectory, "test.exe"), func(output string) error {
		command := exec.Command("go", "test", "-C", root, "-c", "-trimpath", "-o", output, "./"+packageDirectory)
		command.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
		return runTool(command)
	})
}

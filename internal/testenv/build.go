// Package testenv gives tests the built product, real loaders and drivers, and a way to run a
// program among them in a clean environment. What is missing fails the test.
//
//	result := testenv.Setup{Attach: testenv.Proxy}.Run(t, testenv.Example(t, "callstorm"), "info", "10")
//	counts := testenv.Count(t, result.Succeeded(t).Traces...)
//
// These variables change what the tests use:
//
//	CLTAP_TEST_BUILD    a finished build folder, with bin/ and lib/; without it the tests build their own
//	CLTAP_TEST_CONDA    a conda prefix with pocl-cpu and ocl-icd; build/conda by default.
//	                    The value none leaves out the tests that need it
//	CLTAP_TEST_LOADERS  the loaders of the matrix: known names or name=path, between commas
//	CLTAP_TEST_DRIVERS  the drivers of the matrix, in the same form
package testenv

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"cltap/internal/config"
	"cltap/internal/tools/buildlib"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Write makes a file, and the folders above it, and returns its path.
func Write(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

var made sync.Map // of func() (string, error)

// once makes a thing one time in each test process, and fails every test that asks for it in vain.
func once(t testing.TB, key string, create func() (string, error)) string {
	t.Helper()
	first, _ := made.LoadOrStore(key, sync.OnceValues(create))
	path, err := first.(func() (string, error))()
	Must(t, err)
	return path
}

// Root is the top of the source tree.
func Root(t testing.TB) string {
	t.Helper()
	return once(t, "root", func() (string, error) {
		dir, err := os.Getwd()
		for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
			if module, _ := os.ReadFile(filepath.Join(dir, "go.mod")); bytes.HasPrefix(module, []byte("module cltap\n")) {
				return dir, nil
			}
		}
		return "", errors.Join(err, errors.New("run the tests inside the source tree"))
	})
}

// scratch names a path under build/test, which the tests of all packages share.
func scratch(t testing.TB, parts ...string) string {
	t.Helper()
	return filepath.Join(Root(t), "build", "test", filepath.Join(parts...))
}

// place has build write a new file, and moves it to path if it differs. Other packages' tests may
// be using the old one.
func place(path string, build func(next string) error) (string, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	// Left in place, so that go build finds it up to date next time.
	next := filepath.Join(filepath.Dir(path), ".next", filepath.Base(path))
	if err := errors.Join(os.MkdirAll(filepath.Dir(next), 0o755), build(next)); err != nil {
		return "", err
	}
	fresh, err := os.ReadFile(next)
	if old, _ := os.ReadFile(path); err != nil || bytes.Equal(old, fresh) {
		return path, err
	}
	// Another process writes the copy: a child forked here meanwhile would inherit the open file,
	// and running it would then fail with ETXTBSY.
	if err := run(exec.Command("cp", next, next+".copy")); err != nil {
		return "", err
	}
	return path, os.Rename(next+".copy", path)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

// product returns a file of the build folder.
func product(t testing.TB, file string, build func(next string) error) string {
	t.Helper()
	root, path := Root(t), scratch(t, file)
	return once(t, file, func() (string, error) {
		if dir := os.Getenv("CLTAP_TEST_BUILD"); dir != "" {
			if _, err := os.Stat(filepath.Join(dir, file)); err != nil {
				return "", fmt.Errorf("CLTAP_TEST_BUILD: %w; run make", err)
			}
			return filepath.Abs(filepath.Join(dir, file))
		}
		// go test keeps a result until a folder that the test listed changes.
		for _, folder := range []string{"cmd", "exporters", "include", "instrument", "internal", "layer", "preload", "shim", "trace"} {
			_ = filepath.WalkDir(filepath.Join(root, folder), func(string, fs.DirEntry, error) error { return nil })
		}
		return place(path, build)
	})
}

// Library is the path of libcltap.so.
func Library(t testing.TB) string {
	t.Helper()
	return product(t, "lib/"+config.LibraryName, func(next string) error { return buildlib.Build(buildlib.Options{Out: next}) })
}

// Reader is the path of cltap, for the verbs that need no library.
func Reader(t testing.TB) string {
	t.Helper()
	root := Root(t)
	return product(t, "bin/cltap", func(next string) error {
		return run(exec.Command("go", "build", "-C", root, "-o", next, "./cmd/cltap"))
	})
}

// Cltap is the path of cltap, with the library in its place.
func Cltap(t testing.TB) string {
	t.Helper()
	Library(t)
	PreloadDirectory(t)
	return Reader(t)
}

// Compile builds a C file, once for each set of flags, and returns the result, which is named after
// the file. The flags follow the source, so they may name libraries: "-lOpenCL", "-shared".
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	source, err := filepath.Abs(source)
	Must(t, err)
	_, err = os.Stat(source)
	Must(t, err)
	name := strings.TrimSuffix(filepath.Base(source), ".c")
	if slices.Contains(flags, "-shared") {
		name += ".so"
	}
	args := append([]string{"-Wall", "-Wextra", "-Werror", "-O1", "-fPIC", "-pthread", "-I", filepath.Join(Root(t), "include"), source}, flags...)
	path := scratch(t, "c", fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, args))), name)
	return once(t, path, func() (string, error) {
		return place(path, func(next string) error { return run(exec.Command("cc", append(args, "-o", next)...)) })
	})
}

// Example builds one of the programs in examples/.
func Example(t testing.TB, name string) string {
	t.Helper()
	return Compile(t, filepath.Join(Root(t), "examples", name+".c"), "-lOpenCL", "-ldl", "-lm")
}

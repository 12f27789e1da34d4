package buildlib

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// BuildInstrumentation builds libcltap-instrument.so, which is plain C. It uses Out, CC and CFlags.
func BuildInstrumentation(o Options) error {
	return buildCLibrary(o, "instrument", "-O3", "-pthread", "-Wl,-z,now,-z,nodelete,-z,defs,--build-id")
}

// buildCLibrary builds the C files of a directory of the module.
func buildCLibrary(o Options, directory string, flags ...string) error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	sources, err := filepath.Glob(filepath.Join(root, directory, "*.c"))
	if err != nil {
		return err
	}
	sources = append(sources, filepath.Join(root, "layer", "hash.c"))
	if err := os.MkdirAll(filepath.Dir(o.Out), 0o755); err != nil {
		return err
	}
	// Programs that have the old file loaded run on.
	built := fmt.Sprintf("%s.%d", o.Out, os.Getpid())
	defer os.Remove(built)
	command := slices.Concat(strings.Fields(cmp.Or(o.CC, "cc")), []string{
		"-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter",
		"-fvisibility=hidden", "-fno-strict-aliasing", "-ffile-prefix-map=" + root + "=.", "-fPIC", "-shared", "-o", built,
	}, flags, o.CFlags, sources)
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", filepath.Base(o.Out), err, output)
	}
	return os.Rename(built, o.Out)
}

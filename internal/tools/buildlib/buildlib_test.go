package buildlib

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestRuntimeLeavesTheHostAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a space")
	library, host := filepath.Join(dir, "probe.so"), filepath.Join(dir, "host")
	// The toolchain counts as downloaded when it lies under GOMODCACHE.
	goroot := output(t, exec.Command("go", "env", "GOROOT"))
	t.Setenv("GOMODCACHE", goroot)
	must(t, Build(Options{Out: library, Package: "internal/tools/buildlib/testdata/probe"}))
	output(t, exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-o", host, "testdata/host.c", "-ldl"))

	cmd := exec.Command(host, library)
	cmd.Env = []string{"GOGC=1", "GOMAXPROCS=7", "GODEBUG=inittrace=1,gctrace=1", "GOMEMLIMIT=nonsense"}
	lines := strings.Split(output(t, cmd), "\n")
	if len(lines) != 3 || lines[0] != lines[1] || lines[2] != "probe=1 hidden=1" {
		t.Errorf("want the same state twice, one processor and no new thread; got\n%s", strings.Join(lines, "\n"))
	}
}

func TestOtherRuntimeIsRefused(t *testing.T) {
	tools := toolchain{GOROOT: t.TempDir(), GOVERSION: "go9"}
	file := filepath.Join(tools.GOROOT, "src", environmentPatches[0].file)
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte("package runtime\n"), 0o600))
	err := tools.build(Options{Out: filepath.Join(t.TempDir(), "out.so")})
	if err == nil || !strings.Contains(err.Error(), "do not fit go9: "+environmentPatches[0].file) {
		t.Errorf("got %v", err)
	}
}

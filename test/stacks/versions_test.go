//go:build pythons

package stacks

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// installPython returns the interpreter of a conda-forge package.
func installPython(t *testing.T, name string, packages ...string) string {
	t.Helper()
	prefix := testenv.Conda(t) + "-python-" + name
	script := filepath.Join(testenv.Root(t), "scripts", "setup.sh")
	if output, err := exec.Command(script, append([]string{"conda", prefix}, packages...)...).CombinedOutput(); err != nil {
		t.Fatalf("installing %s: %v\n%s", strings.Join(packages, " "), err, output)
	}
	return filepath.Join(prefix, "bin", "python")
}

func TestEachKnownPythonVersion(t *testing.T) {
	for _, version := range []string{"3.12", "3.13", "3.14", "3.15"} {
		t.Run(version, func(t *testing.T) {
			assertPythonFrames(t, installPython(t, version, "python="+version))
		})
	}
}

func TestUnknownPythonLayoutGivesNativeFramesOnly(t *testing.T) {
	_, stacks := runFrames(t, installPython(t, "free-threaded", "python=3.14", "python-freethreading"))
	for size, stack := range stacks {
		if len(stack.Python) > 0 || len(stack.Native) == 0 {
			t.Fatalf("call %d has %d Python and %d native frames", size, len(stack.Python), len(stack.Native))
		}
	}
}

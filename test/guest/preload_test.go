package guest

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// comparePreloadedRun demands the same output with and without a cltap, and returns the traced result and the summary.
func comparePreloadedRun(t *testing.T, setup testenv.Setup, cltap string, command ...string) (traced testenv.Result, summary string) {
	t.Helper()
	traced = setup.Run(t, append([]string{cltap, "run", "--"}, command...)...)
	traced.Stderr, summary, _ = strings.Cut(traced.Stderr, "cltap: ")
	return traced.Like(t, setup.Run(t, command...).Succeeded(t)), summary
}

func assertLookupsAreTraced(t *testing.T, cltap string) {
	t.Helper()
	traced, _ := comparePreloadedRun(t, testenv.Setup{}, cltap, testenv.Compile(t, "testdata/lookups.c"), testenv.TablelessDriver(t))
	wantText(t, traced.Stdout, "weak: 0\ndefault: 0\nnext: 1\nunloaded: 1\nsame address: 1\nmissing: 1\nscaled: 4.5")
	wantText(t, traced.Stdout, "undefined symbol: clGetKernelArgInfo")
	if calls := traced.Trace(t).Calls; !maps.Equal(calls, map[string]int{"clGetPlatformIDs": 1}) {
		t.Errorf("the trace has %v, expected one clGetPlatformIDs", calls)
	}
}

func TestPreloadKeepsSymbolLookups(t *testing.T) {
	t.Parallel()
	assertLookupsAreTraced(t, testenv.Cltap(t))
}

func TestPreloadFromPathWithSpace(t *testing.T) {
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "a b")
	testenv.Must(t, os.Mkdir(prefix, 0o755))
	build := filepath.Dir(filepath.Dir(testenv.Cltap(t)))
	testenv.Must(t, exec.Command("cp", "-r", build+"/bin", build+"/lib", prefix).Run())
	assertLookupsAreTraced(t, prefix+"/bin/cltap")
}

func TestPreloadLeavesOtherProgramsUnchanged(t *testing.T) {
	t.Parallel()
	commands := [][]string{{"sh", "-c", `echo "${LD_PRELOAD%%:*}"`}}
	for _, flag := range []string{"-fsanitize=address", "-fsanitize=leak", "-pg"} {
		commands = append(commands, []string{testenv.Compile(t, "testdata/lookups.c", flag)})
	}
	if runtime.GOARCH == "amd64" {
		commands = append(commands, []string{"/lib32/libc.so.6"}) // of libc6-i386
	}
	for _, command := range commands {
		var setup testenv.Setup
		if command[0] == "sh" {
			setup.Env = []string{"LD_PRELOAD=libm.so.6"}
		}
		_, summary := comparePreloadedRun(t, setup, testenv.Cltap(t), command...)
		if mentions32Bits := strings.Contains(summary, "32-bit"); mentions32Bits != strings.Contains(command[0], "lib32") {
			t.Errorf("the summary of %v is %q", command, summary)
		}
	}
}

func TestPreloadCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	result := testenv.Setup{}.Run(t, testenv.Cltap(t), "run", "--preload", "off", "sh", "-c", `echo "[$LD_PRELOAD]"`).Succeeded(t)
	wantText(t, result.Stdout, "[]")
	wantText(t, result.Stderr, "CLTAP_PRELOAD is off")
}

package guest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// warned runs a program traced, and fails unless it behaves as it does untraced, but for one line on
// stderr that holds the cause.
func warned(t *testing.T, s testenv.Setup, cause string, argv ...string) testenv.Result {
	t.Helper()
	result := s.Run(t, argv...)
	line, rest, _ := strings.Cut(result.Stderr, "\n")
	if !strings.HasPrefix(line, "cltap: ") || !strings.Contains(strings.ToLower(line), strings.ToLower(cause)) {
		t.Fatalf("want a line about %q; got %v", cause, result)
	}
	result.Stderr = rest
	return result.Like(t, untraced(t, s, argv...)).Succeeded(t)
}

func limited(limit string, argv ...string) []string {
	return append([]string{"bash", "-c", "ulimit " + limit + ` && exec "$@"`, "bash"}, argv...)
}

func TestNoTraceCanBeWritten(t *testing.T) {
	readOnly := filepath.Join(t.TempDir(), "read-only")
	testenv.Must(t, os.Mkdir(readOnly, 0o500))
	faults := host(t, "faults")
	for name, c := range map[string]struct {
		env, argv []string
		cause     string
	}{
		"full":             {nil, []string{faults, "full-from-start"}, "no space"},
		"read-only":        {[]string{"CLTAP_DIR=" + readOnly}, []string{faults, "unprivileged"}, "permission denied"},
		"read-only parent": {[]string{"CLTAP_DIR=" + readOnly + "/below"}, []string{faults, "unprivileged"}, "permission denied"},
		"not a folder":     {[]string{"CLTAP_DIR=/dev/null/traces"}, []string{faults, "many-calls"}, "not a directory"},
		"no HOME":          {[]string{"CLTAP_DIR", "HOME"}, []string{faults, "many-calls"}, "HOME"},
		"ulimit -f 0":      {nil, limited("-f 0", faults, "many-calls"), "file"},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, s testenv.Setup) {
				s.Env = c.env
				wantCalls(t, warned(t, s, c.cause, c.argv...), marker) // and no file that cannot be read
			})
		})
	}
}

func TestTraceSaysWhatIsMissing(t *testing.T) {
	faults := host(t, "faults")
	for name, c := range map[string]struct {
		argv  []string
		cause string
		calls int
	}{
		"disk fills": {[]string{faults, "fills-up"}, "no space", 300010},
		"ulimit -f":  {limited("-f 2000", faults, "many-calls"), "file", 300000},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, s testenv.Setup) {
				read := warned(t, s, c.cause, c.argv...).Trace(t)
				lost := read.Losses
				if kept := read.Calls[marker]; kept < 10 || lost.Dropped == 0 || kept+int(lost.Dropped) != c.calls || lost.Reason == "" {
					t.Errorf("kept %d of %d calls, and lost %+v", kept, c.calls, lost)
				}
			})
		})
	}
}

func TestFolderRemovedMeanwhile(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		warned(t, s, "no such file", host(t, "faults"), "folder-removed")
	})
}

func TestWarningRaisesNoSIGPIPE(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		s.Env = []string{"CLTAP_DIR=/dev/null/traces"}
		unharmed(t, s, host(t, "faults"), "stderr-is-closed-pipe").Succeeded(t)
	})
}

func TestBadSetting(t *testing.T) {
	s := testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_TRACE_LIMIT=lots"}}
	wantCalls(t, warned(t, s, `CLTAP_TRACE_LIMIT="lots"`, host(t, "process"), "plain"), marker, 10)
}

// The stub driver is small enough to load under a limit that leaves the Go runtime too little.
func TestAddressSpaceLimitTooLowForTracing(t *testing.T) {
	argv := limited("-v 50000", host(t, "process"), "plain")
	runOnStub(t, func(t *testing.T, s testenv.Setup) {
		if s.Attach != testenv.Proxy {
			wantCalls(t, warned(t, s, "ulimit -v", argv...), marker)
		} else if result := s.Run(t, argv...); result.Signal != 0 || !strings.Contains(result.Stderr, "ulimit -v") {
			t.Errorf("the loader knows of no driver, but the program must be told why: %v", result)
		}
	})
}

func TestTracesArePrivate(t *testing.T) {
	s := testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_DIR"}}
	result := s.Run(t, "sh", "-c", `umask 0; exec "$0" plain`, host(t, "process"))
	wantCalls(t, result, marker, 10)
	folder := filepath.Join(result.Home, ".local/state/cltap")
	for _, path := range []string{folder, filepath.Join(folder, filepath.Base(result.Traces[0]))} {
		info, err := os.Stat(path)
		testenv.Must(t, err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

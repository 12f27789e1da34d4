package guest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// createUserDirectory returns a directory that belongs to user, and that every user can reach.
func createUserDirectory(t *testing.T, user int) string {
	directory := t.TempDir()
	testenv.Must(t, os.Chmod(filepath.Dir(directory), 0o755))
	testenv.Must(t, os.Chown(directory, user, user))
	return directory
}

func listFiles(t *testing.T, directory string) (paths []string) {
	testenv.Must(t, filepath.WalkDir(directory, func(path string, _ fs.DirEntry, err error) error {
		if path != directory {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// runWithPasswordFile runs a command in a private mount namespace, in which /etc/passwd has the given content.
func runWithPasswordFile(t *testing.T, setup testenv.Setup, content string, argv ...string) testenv.Result {
	t.Helper()
	passwordFile := testenv.Write(t, filepath.Join(t.TempDir(), "passwd"), content)
	wrapper := []string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/passwd && exec "$@"`, passwordFile}
	return setup.Run(t, append(wrapper, argv...)...)
}

func TestRootCreatesNothingInAnotherUsersHome(t *testing.T) {
	requireRoot(t, "give a directory to another user")
	program, stub := []string{host(t, "process"), "plain"}, []testenv.Driver{testenv.StubDriver(t, "STUB")}
	run := append([]string{testenv.Cltap(t), "run"}, program...)
	for name, test := range map[string]struct {
		attach             testenv.Attach
		argv               []string
		variable           string // names a directory in the user's home
		expectedStatus     int
		expectedTraceCount int
	}{
		"layer.icd":                 {testenv.Beside, program, "UNUSED", 0, 1},
		"layer.icd, XDG_STATE_HOME": {testenv.Beside, program, "XDG_STATE_HOME", 0, 1},
		"layer.icd, CLTAP_DIR":      {testenv.Beside, program, "CLTAP_DIR", 0, 1},
		"run":                       {testenv.Untraced, run, "UNUSED", 0, 1},
		"run, CLTAP_DIR":            {testenv.Untraced, run, "CLTAP_DIR", 125, 0},
		"install":                   {testenv.Untraced, []string{testenv.Cltap(t), "install", "vendors"}, "XDG_CACHE_HOME", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			userHome, rootHome := createUserDirectory(t, allocateUserID()), t.TempDir()
			env := []string{"CLTAP_DIR", "POCL_CACHE_DIR", "HOME=" + userHome, test.variable + "=" + userHome + "/a/b"}
			setup := testenv.Setup{Attach: test.attach, Drivers: stub, Env: env}
			if name == "install" {
				setup.Drivers = []testenv.Driver{testenv.PoCL} // It creates a cache when it is loaded.
			}
			passwords := "root:x:0:0::" + rootHome + ":/bin/sh\n"
			result := runWithPasswordFile(t, setup, passwords, test.argv...)
			traces, _ := trace.Find(rootHome)
			created := listFiles(t, userHome)
			if result.Status != test.expectedStatus || len(traces) != test.expectedTraceCount || len(created) > 0 {
				t.Fatalf("root created %q, and has the traces %q: %v", created, traces, result)
			}
			if len(traces) > 0 && test.variable != "CLTAP_DIR" {
				runWithPasswordFile(t, setup, passwords, testenv.Reader(t), "report").Succeeded(t)
			}
		})
	}
}

func TestUnreadableTracesAreSkippedWithANotice(t *testing.T) {
	requireRoot(t, "switch to another user")
	user := allocateUserID()
	shared := createUserDirectory(t, user)
	testenv.Must(t, os.Mkdir(shared+"/a-private", 0o700))
	ownTrace, err := trace.Create(shared, trace.Process{Name: "mine", PID: 1})
	testenv.Must(t, err)
	testenv.Must(t, os.Chown(ownTrace, user, user))
	foreignTrace, err := trace.Create(shared, trace.Process{Name: "theirs", PID: 2})
	testenv.Must(t, err)
	reader := filepath.Join(createUserDirectory(t, user), "cltap") // The user may be unable to read the source tree.
	testenv.Must(t, exec.Command("cp", testenv.Reader(t), reader).Run())
	runAsUser := func(args ...string) testenv.Result {
		argv := []string{"setpriv", fmt.Sprint("--reuid=", user), fmt.Sprint("--regid=", user), "--clear-groups", reader}
		return testenv.Setup{Env: []string{"CLTAP_DIR=" + shared}}.Run(t, append(argv, args...)...).Succeeded(t)
	}
	for _, args := range [][]string{{"report", "--json", shared}, {"export", shared}} {
		result := runAsUser(args...)
		if !strings.Contains(result.Stdout, "mine") || !strings.Contains(result.Stderr, "skipped "+shared+"/a-private") ||
			!strings.Contains(result.Stderr, "skipped "+foreignTrace) {
			t.Errorf("%q: %v", args, result)
		}
	}
	if result := runAsUser("report", "--json"); !strings.Contains(result.Stdout, "mine") {
		t.Errorf("the newest readable trace is not reported: %v", result)
	}
}

// With this many files, pruning relies on the markers that the library creates.
func TestDirectoryLimitHoldsWithACachedSize(t *testing.T) {
	const limit, oldTraceCount, forkCount = 2 << 20, 300, 100
	setup := testenv.Setup{Attach: testenv.Beside, Drivers: []testenv.Driver{testenv.StubDriver(t, "STUB")}}
	setup.Env = []string{"CLTAP_DIR", fmt.Sprint("CLTAP_FOLDER_LIMIT=", limit)}
	process := setup.Command(t, buildScenario(t, "growth", "forks", forkCount)...)
	for number := range oldTraceCount {
		testenv.Write(t, fmt.Sprint(process.Home, "/.local/state/cltap/old-", number, "-0123abcd.cltap"), "")
	}
	result := process.Finish(t).Succeeded(t)
	var size, largestSize int64
	for _, path := range result.Traces {
		size, largestSize = size+diskSpace(t, path), max(largestSize, diskSpace(t, path))
	}
	if size > limit+2*largestSize || len(result.Traces) >= forkCount {
		t.Errorf("%d traces take %d bytes on disk, with a limit of %d", len(result.Traces), size, limit)
	}
}

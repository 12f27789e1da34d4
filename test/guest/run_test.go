package guest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
)

func cltapRun(t *testing.T, args ...string) []string {
	return append([]string{testenv.Cltap(t), "run"}, args...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestRunEndsAsTheProgramDid(t *testing.T) {
	for habit, want := range map[string]trace.Exit{
		"_exit":    {Status: 3},
		"segfault": {Status: 139, Signal: "SIGSEGV"},
		"abort":    {Status: 134, Signal: "SIGABRT"},
		"kill":     {Status: 137, Signal: "SIGKILL"},
	} {
		t.Run(habit, func(t *testing.T) {
			s, faults := testenv.Setup{Env: []string{"CLTAP_DIR"}}, host(t, "faults")
			result := s.Run(t, cltapRun(t, "--", faults, habit)...)
			notes := result.Trace(t).Notes
			if !slices.ContainsFunc(notes, func(n *trace.Note) bool { return n.Exit != nil && *n.Exit == want }) {
				t.Errorf("no note of %+v", want)
			}
			wantText(t, result.Stderr, marker, "12,345", result.Traces[0], "/.local/state/cltap/run-")
			result.Stderr = ""
			result.Like(t, s.Run(t, faults, habit))
		})
	}
}

func TestRunFollowsChildren(t *testing.T) {
	process, dir := host(t, "process"), t.TempDir()
	argv := cltapRun(t, "-o", dir, "sh", "-c", `"$0" plain; cd / && "$0" exec`, process)
	runs := map[string]int{}
	for range 2 {
		wantText(t, testenv.Setup{}.Run(t, argv...).Succeeded(t).Stderr, "3 traces are in "+dir, " 23 ")
	}
	paths, err := trace.Find(dir)
	testenv.Must(t, err)
	for _, path := range paths {
		read := testenv.Read(t, path)
		if runs[read.Process.Run] += read.Calls[marker]; read.Process.Run == "" || runs[read.Process.Run] > 23 {
			t.Errorf("calls by run: %v", runs)
		}
	}
	if len(runs) != 2 {
		t.Errorf("calls by run: %v", runs)
	}
}

func TestRunLeavesTheProgramItsSurroundings(t *testing.T) {
	const outer = `trap '' PIPE QUIT HUP; ulimit -Sn 100; exec 7<<<seven; exec env --block-signal=TERM "$@"`
	const inner = `cat; cat <&7; echo error >&2; ulimit -n; grep '^Sig[IB]' /proc/self/status; ls /proc/self/fd; echo "$@"`
	s, program := testenv.Setup{Stdin: "input\n"}, []string{"bash", "-c", inner, "sh", "-o", "--help"}
	result := s.Run(t, slices.Concat([]string{"bash", "-c", outer, "bash"}, cltapRun(t, program...))...).Succeeded(t)
	var summary string
	result.Stderr, summary, _ = strings.Cut(result.Stderr, "cltap: ")
	wantText(t, summary, "no OpenCL calls were captured")
	wantText(t, result.Stdout, "input\nseven\n100\n")
	result.Like(t, s.Run(t, slices.Concat([]string{"bash", "-c", outer, "bash"}, program)...))
}

func TestRunCannotStart(t *testing.T) {
	dir := t.TempDir()
	data, script := testenv.Write(t, dir+"/data", ""), testenv.Write(t, dir+"/script", "exit $1\n")
	testenv.Must(t, os.Chmod(script, 0o700))
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"no-such-program"}, 127, "cannot run no-such-program: executable file not found"},
		{[]string{dir + "/none"}, 127, "no such file"},
		{[]string{data}, 126, "permission denied"},
		{[]string{script, "9"}, 9, "no OpenCL calls"},
		{[]string{"--fast", "true"}, 125, "unknown flag: --fast (see cltap run --help)"},
		{nil, 125, "name a program"},
		{[]string{"--mode", "fast", "true"}, 125, `--mode "fast": expected auto, proxy or inplace`},
		{[]string{"-o", data, "true"}, 125, "not a directory"},
	} {
		result := testenv.Setup{Env: []string{"CLTAP_DIR"}}.Run(t, cltapRun(t, c.args...)...)
		left, _ := filepath.Glob(result.Home + "/.local/state/cltap/run-*")
		if result.Status != c.status || !strings.Contains(result.Stderr, c.says) || left != nil {
			t.Errorf("%q: want status %d and %q; got %v and folders %q", c.args, c.status, c.says, result, left)
		}
	}
}

func TestRunWithoutHome(t *testing.T) {
	p := testenv.Setup{Env: []string{"CLTAP_DIR", "HOME"}}.Command(t, cltapRun(t, host(t, "process"), "plain")...)
	p.Setenv("TMPDIR=" + p.Home)
	result := p.Finish(t).Succeeded(t)
	wantText(t, result.Stderr, "HOME is not set")
	wantCalls(t, result, marker, 10)
}

// children waits until a process has n of them.
func children(t *testing.T, pid, n int) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		stats, _ := filepath.Glob("/proc/[0-9]*/stat")
		asleep := slices.DeleteFunc(stats, func(path string) bool {
			stat, _ := os.ReadFile(path)
			return !strings.Contains(string(stat), fmt.Sprintf(") S %d ", pid))
		})
		if len(asleep) == n {
			return
		}
	}
	t.Fatalf("process %d never had %d sleeping children", pid, n)
}

// A terminal signals the whole process group, as this test does.
func TestRunPassesEachSignalOnce(t *testing.T) {
	p := testenv.Setup{}.Command(t, cltapRun(t, host(t, "signals"), "count-signals")...)
	output, input, err := os.Pipe()
	testenv.Must(t, err)
	defer output.Close()
	p.Stdout = input
	testenv.Must(t, p.Start())
	input.Close()
	lines, pid := bufio.NewScanner(output), p.Process.Pid
	expect := func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	expect("ready")
	children(t, pid, 2)
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, 40} {
		for _, target := range []int{pid, -pid} {
			testenv.Must(t, syscall.Kill(target, s))
			expect(fmt.Sprint("got ", int(s)))
			children(t, pid, 2)
		}
	}
	// One for cltap alone is not taken for the group's that came just before it.
	testenv.Must(t, errors.Join(syscall.Kill(-pid, syscall.SIGINT), syscall.Kill(pid, syscall.SIGUSR1)))
	expect("got 2")
	expect("interrupts 3, queued 2")
	p.Finish(t).Succeeded(t)
}

func TestRunOutlivedByItsChild(t *testing.T) {
	const script = `mkfifo go done; "$@" sh -c '(read _ < go; "$0" plain; echo $? > done) &' "$0"; echo > go; cat done`
	p := testenv.Setup{}.Command(t, slices.Concat([]string{"sh", "-c", script, host(t, "process")}, cltapRun(t, "--mode", "proxy"))...)
	p.Setenv("TMPDIR=" + p.Home)
	result := p.Finish(t)
	wantText(t, result.Stdout, "0\n")
	wantCalls(t, result, marker, 10)
}

func TestRunReportsMissingPlatforms(t *testing.T) {
	for _, loader := range testenv.Loaders() {
		for _, mode := range []string{"auto", "proxy"} {
			t.Run(loader.Name()+"/"+mode, func(t *testing.T) {
				s := testenv.Setup{Loader: loader, Drivers: []testenv.Driver{}}
				result := s.Run(t, cltapRun(t, "--mode", mode, "clinfo", "-l")...)
				wantText(t, result.Stderr, "CL_PLATFORM_NOT_FOUND_KHR", "No driver is registered")
				want := s.Run(t, "clinfo", "-l")
				result.Stderr = want.Stderr
				result.Like(t, want)
			})
		}
	}
}

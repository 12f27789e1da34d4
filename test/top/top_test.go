// Package top tests cltap top, cltap list and --pid on running services.
package top

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/live"
	"cltap/internal/testenv"
	"cltap/internal/view/list"
)

// startServer returns the pid of a service that records into directory until the test ends.
func startServer(t *testing.T, directory, mode string) string {
	setup := testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_DIR=" + directory}}
	p := setup.Command(t, testenv.Compile(t, "testdata/server.c", "-g", "-lOpenCL"), mode)
	p.Stdout = nil
	output, err := p.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, p.Start())
	t.Cleanup(func() {
		_ = p.Process.Kill()
		_ = p.Wait()
	})
	_, err = bufio.NewReader(output).ReadString('\n')
	testenv.Must(t, err)
	return strconv.Itoa(p.Process.Pid)
}

func runCltap(t *testing.T, directory string, args ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{Env: []string{"CLTAP_DIR=" + directory}}.Run(t, append([]string{testenv.Reader(t)}, args...)...)
}

func decodeOutput[T any](t *testing.T, directory string, args ...string) (value T) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(runCltap(t, directory, args...).Succeeded(t).Stdout), &value))
	return value
}

func waitUntil(t *testing.T, isDone func() bool, describeState func() string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isDone(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timeout, in the state:\n%s", describeState())
		}
	}
}

// waitForProcess takes snapshots of one process until isExpected accepts one.
func waitForProcess(t *testing.T, directory, pid string, isExpected func(live.Process) bool) (p live.Process) {
	t.Helper()
	waitUntil(t, func() bool {
		p = decodeOutput[live.Snapshot](t, directory, "top", "--json", "--pid", pid).Processes[0]
		return isExpected(p)
	}, func() string { return runCltap(t, directory, "top", "--json", "--pid", pid).Stdout })
	return p
}

func assertContains(t *testing.T, output string, expectedParts ...string) {
	t.Helper()
	for _, part := range expectedParts {
		if !strings.Contains(output, part) {
			t.Errorf("expected %q in:\n%s", part, output)
		}
	}
}

func TestServices(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	hung, healthy := startServer(t, directory, "hung"), startServer(t, directory, "healthy")
	leaking, failing := startServer(t, directory, "leaking"), startServer(t, directory, "failing")
	testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_DIR=" + directory}}.Run(t, testenv.Example(t, "device_query")).Succeeded(t)

	p := waitForProcess(t, directory, hung, func(p live.Process) bool { return len(p.Blocked) == 1 })
	if call := p.Blocked[0]; call.Function != "clFinish" || call.Cause == nil || call.Cause.Code != explain.UserEventCause {
		t.Errorf("the hung service has %+v", call)
	}
	waitForProcess(t, directory, healthy, func(p live.Process) bool {
		return p.CallRate > 0 && p.ErrorRate == 0 && p.Held.Count <= 6 && p.Held.CountRate == 0 && p.Devices[0].Share != nil &&
			p.Kernels[0].Label == "answer" && strings.HasSuffix(p.CallSites[0].Frame.File, "server.c")
	})
	waitForProcess(t, directory, leaking, func(p live.Process) bool {
		return p.Held.ByteRate > 0 && p.Held.Groups[0].Function == "clCreateBuffer" && p.Held.Groups[0].Count > 20
	})
	waitForProcess(t, directory, failing, func(p live.Process) bool {
		return p.ErrorRate > 0 && p.Errors[0].Status == "CL_INVALID_WORK_GROUP_SIZE"
	})
	assertContains(t, runCltap(t, directory, "top").Succeeded(t).Stdout, "4 traced processes", "has never been set", "answer")

	t.Run("list", func(t *testing.T) {
		entries := decodeOutput[[]list.Entry](t, directory, "list", "--json")
		if len(entries) != 5 || entries[0].State != list.Blocked || entries[3].Errors == 0 || entries[4].State != list.Ended {
			t.Fatalf("entries: %+v", entries)
		}
		assertContains(t, runCltap(t, directory, "list").Succeeded(t).Stdout, "blocked in clFinish", "device_query", healthy)
		assertContains(t, runCltap(t, directory, "report", "--pid", hung).Stdout, fmt.Sprintf(": %d OpenCL calls", entries[0].Calls))
	})
	t.Run("pid", func(t *testing.T) {
		bare := runCltap(t, directory, "report").Succeeded(t)
		assertContains(t, bare.Stdout, "(pid "+hung+")")
		assertContains(t, bare.Stderr, "--pid "+healthy)
		for _, args := range [][]string{{"report"}, {"report", directory}, {"show", "--json"}, {"export", "-f", "chrome"}, {"list"}} {
			output := runCltap(t, directory, append(args, "--pid", failing)...).Succeeded(t).Stdout
			if assertContains(t, output, failing); strings.Contains(output, "clCreateUserEvent") {
				t.Errorf("cltap %q shows another process", args)
			}
			assertContains(t, runCltap(t, directory, append(args, "--pid", "0")...).Stderr, "no trace of pid 0")
		}
		assertContains(t, runCltap(t, directory, "diff", "--pid", healthy+","+failing).Succeeded(t).Stdout, "answer no longer runs")
		// Without CLTAP_DIR, a process is found wherever it records.
		elsewhere := testenv.Setup{Env: []string{"CLTAP_DIR"}}.Run(t, testenv.Reader(t), "top", "--pid", hung)
		assertContains(t, elsewhere.Succeeded(t).Stdout, "Fix: Call clSetUserEventStatus")
	})
	t.Run("terminal", func(t *testing.T) {
		terminal := startInTerminal(t, directory, "top")
		terminal.waitForText(t, "Blocked calls")
		testenv.Must(t, terminal.sendKeys("\r"))
		terminal.waitForText(t, "Objects held")
		testenv.Must(t, terminal.sendKeys("q"))
		testenv.Must(t, terminal.process.Wait())
	})
}

func TestLargeTraceIsReadFromItsTail(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	pid := startServer(t, directory, "long-lived")
	p := waitForProcess(t, directory, pid, func(p live.Process) bool { return len(p.Kernels) == 1 })
	if !p.HasSkippedCalls || p.Held != nil {
		t.Errorf("from the tail: %+v", p)
	}
	whole := decodeOutput[live.Snapshot](t, directory, "top", "--json", "--all").Processes[0]
	if whole.HasSkippedCalls || whole.Held == nil || whole.Held.Bytes < 1<<20 {
		t.Errorf("from the start: %+v", whole)
	}

	monitor := live.NewMonitor(func() []string { return []string{p.Trace} })
	defer monitor.Close()
	monitor.Poll()
	monitor.ReadHistory(p.Trace)
	waitUntil(t, func() bool {
		p = monitor.Poll().Processes[0]
		return p.Held != nil && p.Held.Bytes >= 1<<20
	}, func() string { return fmt.Sprintf("%+v", p) })

	entries, err := list.Read([]string{p.Trace}, 0, nil)
	if testenv.Must(t, err); !entries[0].IsPartial || entries[0].Calls < 6_000_000 {
		t.Errorf("entries: %+v", entries)
	}
}

func TestEmptyDirectory(t *testing.T) {
	t.Parallel()
	directory := t.TempDir() + "/absent"
	assertContains(t, runCltap(t, directory, "top").Succeeded(t).Stdout, "No traced process is running")
	assertContains(t, runCltap(t, directory, "list", "--json").Succeeded(t).Stdout, "[]")
	if result := runCltap(t, directory, "list", directory); result.Status != 1 {
		t.Errorf("a missing argument: %v", result)
	}
}

// pseudoTerminal runs cltap in 80 columns, and collects what it writes.
type pseudoTerminal struct {
	process *testenv.Process
	master  *os.File
	mutex   sync.Mutex
	output  []byte
}

func startInTerminal(t *testing.T, directory string, args ...string) *pseudoTerminal {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Must(t, err)
	t.Cleanup(func() { master.Close() })
	descriptor := int(master.Fd())
	testenv.Must(t, unix.IoctlSetPointerInt(descriptor, unix.TIOCSPTLCK, 0))
	testenv.Must(t, unix.IoctlSetWinsize(descriptor, unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 80}))
	number, err := unix.IoctlGetUint32(descriptor, unix.TIOCGPTN)
	testenv.Must(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer slave.Close()
	p := testenv.Setup{Env: []string{"CLTAP_DIR=" + directory, "TERM=xterm"}}.Command(t, slices.Concat([]string{testenv.Reader(t)}, args)...)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr = slave, slave, slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testenv.Must(t, p.Start())
	terminal := &pseudoTerminal{process: p, master: master}
	go terminal.collectOutput()
	return terminal
}

func (p *pseudoTerminal) collectOutput() {
	buffer := make([]byte, 4096)
	for {
		count, err := p.master.Read(buffer)
		if err != nil {
			return
		}
		p.mutex.Lock()
		p.output = append(p.output, buffer[:count]...)
		p.mutex.Unlock()
	}
}

func (p *pseudoTerminal) getOutput() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return string(p.output)
}

func (p *pseudoTerminal) waitForText(t *testing.T, text string) {
	t.Helper()
	waitUntil(t, func() bool { return strings.Contains(p.getOutput(), text) }, func() string { return strconv.Quote(p.getOutput()) })
}

func (p *pseudoTerminal) sendKeys(keys string) error {
	_, err := p.master.WriteString(keys)
	return err
}

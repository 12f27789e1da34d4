// Package guest checks that the library never harms the program that it is loaded into. Each test
// runs a program twice, and demands the same output and the same end with and without the library.
package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cltap/internal/testenv"
)

// marker is the call that the test programs make a known number of times.
const marker = "clGetPlatformInfo"

// ways holds each way in which the library can record.
var ways = []struct {
	name string
	testenv.Setup
}{
	{"proxy", testenv.Setup{Attach: testenv.Proxy}},
	{"beside", testenv.Setup{Attach: testenv.Beside}},
	{"layer", testenv.Setup{Attach: testenv.Layer}},
	{"table", testenv.Setup{Attach: testenv.Beside, Loader: testenv.Layerless}},
}

func eachWay(t *testing.T, test func(*testing.T, testenv.Setup)) {
	for _, way := range ways {
		t.Run(way.name, func(t *testing.T) {
			t.Parallel()
			test(t, way.Setup)
		})
	}
}

func host(t *testing.T, name string, flags ...string) string {
	t.Helper()
	return testenv.Compile(t, "testdata/"+name+".c", append(flags, "-lOpenCL", "-ldl")...)
}

var baselines sync.Map

func untraced(t *testing.T, s testenv.Setup, argv ...string) testenv.Result {
	t.Helper()
	s.Attach = testenv.Untraced
	key := fmt.Sprint(s, argv)
	if known, ok := baselines.Load(key); ok {
		return known.(testenv.Result)
	}
	result := s.Run(t, argv...)
	baselines.Store(key, result)
	if result.Status >= 98 {
		t.Fatalf("the test program fails even untraced: %v", result)
	}
	return result
}

// unharmed runs a program traced, and fails unless it behaves as it does untraced.
func unharmed(t *testing.T, s testenv.Setup, argv ...string) testenv.Result {
	t.Helper()
	return s.Run(t, argv...).Like(t, untraced(t, s, argv...))
}

// wantCalls checks the number of traces, and the calls of one function in each, fewest first.
func wantCalls(t *testing.T, result testenv.Result, function string, want ...int) {
	t.Helper()
	var got []int
	for _, path := range result.Traces {
		read := testenv.Read(t, path)
		if notices := read.Losses.Notices(); len(notices) > 0 {
			t.Errorf("%s: %q", path, notices)
		}
		got = append(got, read.Calls[function])
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the traces hold %v calls of %s, want %v; %v", got, function, want, result)
	}
}

func TestHabits(t *testing.T) {
	for _, c := range []struct {
		host, habit string
		calls       []int
		status      int
		signal      syscall.Signal
	}{
		{host: "signals", habit: "sigwait", calls: []int{10}},
		{host: "signals", habit: "signalfd", calls: []int{10}},
		{host: "signals", habit: "handlers", calls: []int{10}},
		{host: "signals", habit: "crash-handler", calls: []int{10}, signal: syscall.SIGSEGV},
		{host: "signals", habit: "stack-overflow", calls: []int{10}, status: 7},
		{host: "signals", habit: "profiler", calls: []int{100000}},
		{host: "signals", habit: "ignored-sigpipe", calls: []int{10}},
		{host: "signals", habit: "default-sigpipe", calls: []int{10}, signal: syscall.SIGPIPE},
		{host: "process", habit: "fork", calls: []int{15, 30, 100000}},
		{host: "process", habit: "fork-among-threads", calls: append([]int{1}, slices.Repeat([]int{7}, 10)...)},
		{host: "process", habit: "exec", calls: []int{3, 10}},
		{host: "process", habit: "close-descriptors", calls: []int{300010}},
		{host: "process", habit: "daemon", calls: []int{300010}},
		{host: "process", habit: "state", calls: []int{100010}},
		{host: "process", habit: "short-threads", calls: []int{3 * 4001}},
		{host: "process", habit: "cancellation", calls: []int{100002}},
		{host: "process", habit: "change-ids", calls: []int{10}},
		{host: "process", habit: "leave-main-thread", calls: []int{10}},
		{host: "lifetime", habit: "constructors-and-destructors", calls: []int{54321}},
		{host: "faults", habit: "segfault", calls: []int{12345}, signal: syscall.SIGSEGV},
		{host: "faults", habit: "abort", calls: []int{12345}, signal: syscall.SIGABRT},
		{host: "faults", habit: "_exit", calls: []int{12345}, status: 3},
		{host: "faults", habit: "kill", calls: []int{12345}, signal: syscall.SIGKILL},
	} {
		t.Run(c.habit, func(t *testing.T) {
			eachWay(t, func(t *testing.T, s testenv.Setup) {
				s.Env = []string{"CLTAP_DIR=traces"} // relative, as the daemon changes its folder
				result := unharmed(t, s, host(t, c.host), c.habit)
				if result.Signal != c.signal || c.signal == 0 && result.Status != c.status {
					t.Fatalf("the program did not end as it is meant to: %v", result)
				}
				wantCalls(t, result, marker, c.calls...)
			})
		})
	}
}

func TestCallThatNeverReturned(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		read := unharmed(t, s, host(t, "faults"), "crash-in-driver").Trace(t)
		if read.Calls[marker] != 12346 || !slices.Equal(read.Unfinished, []string{marker}) {
			t.Errorf("got %v, of which %v unfinished", read.Calls, read.Unfinished)
		}
	})
}

func TestPythonMultiprocessing(t *testing.T) {
	script, _ := filepath.Abs("testdata/workers.py")
	for _, method := range []string{"fork", "spawn"} {
		t.Run(method, func(t *testing.T) {
			eachWay(t, func(t *testing.T, s testenv.Setup) {
				result := unharmed(t, s, "/usr/bin/python3", script, method).Succeeded(t)
				wantCalls(t, result, "clCreateUserEvent", 0, 100, 5000)
			})
		})
	}
}

func opener(t *testing.T) string { return testenv.Compile(t, "testdata/opener.c", "-ldl") }

func TestDlclose(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		wantCalls(t, unharmed(t, s, opener(t), "libOpenCL.so.1", "libOpenCL.so.1", "libOpenCL.so.1"), marker, 3)
	})
}

// The constructor runs under the dynamic linker's lock.
func TestConstructorOfPlugin(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		wantCalls(t, unharmed(t, s, opener(t), host(t, "lifetime", "-shared")), marker, 4022)
	})
}

func TestTwoLoadersInOneProcess(t *testing.T) {
	for name, pair := range map[string][2]testenv.Loader{
		"both with layers": {testenv.SystemLoader, testenv.CondaLoader},
		"layers first":     {testenv.SystemLoader, testenv.Layerless},
		"layerless first":  {testenv.Layerless, testenv.SystemLoader},
	} {
		for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Beside} {
			t.Run(name+"/"+string(attach), func(t *testing.T) {
				first, second := "+"+pair[0].Path(t), "+"+pair[1].Path(t)
				wantCalls(t, unharmed(t, testenv.Setup{Attach: attach}, opener(t), first, second, first), marker, 3)
			})
		}
	}
}

func TestGoHost(t *testing.T) {
	program := filepath.Join(t.TempDir(), "gohost")
	if output, err := exec.Command("go", "build", "-o", program, "./testdata/gohost").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		s.Env = []string{"GOMAXPROCS=4", "GOGC=1", "GOTRACEBACK=crash"}
		wantCalls(t, unharmed(t, s, program).Succeeded(t), marker, 100)
	})
}

// The leak checker runs too, so the library must leave nothing unreachable.
func TestAddressSanitizerHost(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		wantCalls(t, unharmed(t, s, host(t, "lifetime", "-fsanitize=address")).Succeeded(t), marker, 54321)
	})
}

// The program is setgid, which puts it in the same secure mode as setuid does, and leaves it able
// to write to the trace folder.
func TestSetuidHostIsNotTraced(t *testing.T) {
	groups, _ := os.Getgroups()
	groups = slices.DeleteFunc(append(groups, 65534), func(group int) bool { return group == os.Getgid() })
	image, err := os.ReadFile(opener(t))
	testenv.Must(t, err)
	program := testenv.Write(t, filepath.Join(t.TempDir(), "opener"), string(image))
	if err := os.Chown(program, -1, groups[0]); err != nil {
		t.Fatalf("this test needs root or a second group: %v", err)
	}
	testenv.Must(t, os.Chmod(program, 0o755|os.ModeSetgid))
	for _, loader := range []testenv.Loader{testenv.SystemLoader, testenv.Layerless} {
		result := unharmed(t, testenv.Setup{Attach: testenv.Beside}, program, loader.Path(t))
		if !strings.HasPrefix(result.Stdout, "secure 1\n") || len(result.Traces) > 0 {
			t.Errorf("%s: want secure mode and no trace; got %v", loader, result)
		}
	}
}

func TestThreadsThatShareObjects(t *testing.T) {
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		result := unharmed(t, s, host(t, "sharing")).Succeeded(t)
		wantCalls(t, result, "clEnqueueNDRangeKernel", 6000)
		wantCalls(t, result, "clReleaseEvent", 3000) // from callbacks, on the driver's threads
	})
}

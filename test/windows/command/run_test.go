//go:build wine

package command

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
	"cltap/trace"
)

// script is the path of testdata/script.c in a machine from newTracingMachine.
const script = `C:\Meine Programme\測試\script.exe`

var driverRegistration = wine.RegistryValue{Key: wine.VendorsKey, Name: `C:\drivers\first.dll`, Data: wine.FormatDWORD(0)}

// newTracingMachine also has cltap.dll, a loader, a driver with one platform, and script.
func newTracingMachine(t *testing.T) machine {
	t.Helper()
	m := newMachine(t)
	m.CopyFile(t, wine.FindProduct(t, "cltap.dll"), installDirectory+`\cltap.dll`)
	m.InstallLoader(t)
	m.CopyFile(t, wine.BuildDiscoveryDriver(t), driverRegistration.Name)
	m.ReplaceDiscoveryValues(t, driverRegistration)
	m.CopyFile(t, wine.Compile(t, "testdata/script.c", "-municode", wine.BuildTestLoader(t)), script)
	return m
}

func (m machine) prepareScript(t *testing.T, steps ...string) *testenv.Process {
	t.Helper()
	return m.prepareCltap(t, append([]string{"run", "--", script}, steps...)...)
}

// startScript returns once the steps have created the file "ready".
func (m machine) startScript(t *testing.T, steps ...string) *testenv.Process {
	t.Helper()
	process := m.prepareScript(t, steps...)
	testenv.Must(t, process.Start())
	waitForFile(t, process.Home+"/ready")
	return process
}

func waitForFile(t *testing.T, path string) {
	t.Helper()
	waitUntil(t, path+" exists", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

func assertRecordedExit(t *testing.T, result testenv.Result, expected trace.Exit) {
	t.Helper()
	for _, note := range result.Trace(t).Notes {
		if note.Exit != nil && *note.Exit == expected && result.Status == expected.Status&0xff {
			return
		}
	}
	t.Errorf("expected the exit %+v in the trace and as the status: %v", expected, result)
}

func TestRun(t *testing.T) {
	t.Parallel()
	m := newTracingMachine(t)

	t.Run("traces a program and its descendants", func(t *testing.T) {
		result := m.prepareScript(t, "call", "fail", "work", "child", `call call child "call"`).Finish(t).Succeeded(t)
		if counts := testenv.Count(t, result.Traces...); len(result.Traces) != 3 || counts["clGetPlatformIDs"] != 4 {
			t.Fatalf("expected 3 traces with 4 calls of clGetPlatformIDs, got %v: %v", counts, result)
		}
		assertContains(t, result.Stderr, "CL_INVALID_VALUE", "3 traces are in "+wine.ToWindowsPath(result.TraceDir))
		paths, err := trace.Find(result.TraceDir)
		testenv.Must(t, err)
		if usage := trace.ReadRunResult(paths[0]); usage == nil || time.Duration(usage.CPUTime) < 50*time.Millisecond {
			t.Errorf("expected a CPU time of at least 50 ms, got %+v", usage)
		}
		for _, commandLine := range []string{"report", "report --json", "show --stacks", "export --format chrome"} {
			m.assertSameOutput(t, commandLine, result.TraceDir)
		}
		assertContains(t, runLinuxCltap(t, "report", result.TraceDir).Stdout, "script.exe+0x")
	})

	t.Run("leaves the command line, the error mode and the streams alone", func(t *testing.T) {
		const commandLine = `"` + script + `" call echo  /option:"größe 測試" ""`
		runInShell := func(prefix string) testenv.Result {
			process := m.Command(t, "cmd", "/c", "run.bat")
			testenv.Write(t, process.Home+"/run.bat", "@%PREFIX%%COMMAND%\r\n")
			process.Setenv("PREFIX=" + prefix)
			process.Setenv("COMMAND=" + commandLine)
			process.Stdin = strings.NewReader("input\n")
			return process.Finish(t).Succeeded(t)
		}
		untraced, traced := runInShell(" "), runInShell(`"`+m.cltap+`" run -- `)
		assertContains(t, untraced.Stdout, commandLine, "input")
		if traced.Stdout != untraced.Stdout || !strings.HasPrefix(traced.Stderr, untraced.Stderr) || len(traced.Traces) != 1 {
			t.Errorf("traced: %v\n\nuntraced: %v", traced, untraced)
		}
	})

	t.Run("ends as the program did", func(t *testing.T) {
		for steps, expected := range map[string]trace.Exit{
			"exit 300":  {Status: 300},
			"exit -1":   {Status: -1},
			"terminate": {Status: 9},
			"crash":     {Status: -0x3FFFFFFB, Signal: "STATUS_ACCESS_VIOLATION"},
		} {
			assertRecordedExit(t, m.prepareScript(t, strings.Fields("call "+steps)...).Finish(t), expected)
		}
	})

	t.Run("leaves Ctrl-C to the program", func(t *testing.T) {
		for steps, expected := range map[string]trace.Exit{"call handle": {Status: 42}, "call": trace.MakeWindowsExit(0xC000013A)} {
			process := m.startScript(t, strings.Fields(steps+" mark ready await never")...)
			testenv.Must(t, syscall.Kill(-process.Process.Pid, syscall.SIGINT)) // Wine turns it into CTRL_C_EVENT.
			result := process.Finish(t)
			assertRecordedExit(t, result, expected)
			assertContains(t, result.Stderr, "the trace is ")
		}
	})

	t.Run("has a trace that reads while it grows", func(t *testing.T) {
		process := m.startScript(t, "call", "fail", "mark", "ready", "await", "resume", "call")
		assertContains(t, runLinuxCltap(t, "list", process.TraceDir).Stdout, "running")
		directory := wine.ToWindowsPath(process.TraceDir)
		assertContains(t, m.runCltap(t, "list", directory).Stdout, "running")
		assertContains(t, m.runCltap(t, "top", directory).Stdout, "script")
		assertContains(t, m.runCltap(t, "show", directory).Stdout, "CL_INVALID_VALUE")
		testenv.Write(t, process.Home+"/resume", "")
		process.Finish(t).Succeeded(t)
		assertContains(t, m.runCltap(t, "list", directory).Stdout, "exited 0")
	})

	t.Run("uses the default directory", func(t *testing.T) {
		m.Env = []string{"CLTAP_DIR"}
		defer func() { m.Env = nil }()
		assertContains(t, m.prepareScript(t).Finish(t).Succeeded(t).Stderr, "no OpenCL calls were captured")
		m.runCltap(t, "run", "--repeat", "2", "--", script, "call").Succeeded(t)
		runs := listFiles(t, m.ToHostPath(`C:\users\*\AppData\Local\cltap\traces\run-*`))
		if len(runs) != 1 || len(listFiles(t, filepath.Join(runs[0], "*.cltap"))) != 2 {
			t.Errorf("expected one directory with two traces, got %v", runs)
		}
		assertContains(t, m.runCltap(t, "show").Succeeded(t).Stdout, "clGetPlatformIDs")
	})

	t.Run("says why it cannot start", func(t *testing.T) {
		invalidProgram := m.CopyFile(t, "testdata/script.c", `C:\invalid.exe`)
		for _, test := range []struct {
			argv           []string
			expectedStatus int
			expectedError  string
		}{
			{[]string{m.cltap, "run", "--", "missing"}, 127, "cannot run missing"},
			{[]string{m.cltap, "run", "--", invalidProgram}, 126, "cannot run " + invalidProgram},
			{[]string{m.cltap, "run", "--mode", "proxy", "--", script}, 125, "mode proxy is not available on Windows"},
			{[]string{m.CopyFile(t, wine.FindProduct(t, "cltap.exe"), `C:\alone\cltap.exe`), "run", script}, 125, "belongs beside cltap.exe"},
		} {
			if result := m.Run(t, test.argv...); result.Status != test.expectedStatus || !strings.Contains(result.Stderr, test.expectedError) {
				t.Errorf("%q: expected status %d and %q: %v", test.argv, test.expectedStatus, test.expectedError, result)
			}
		}
	})
}

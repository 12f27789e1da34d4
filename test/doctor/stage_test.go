//go:build linux

// Package doctor tests cltap doctor on whole machines, each staged in a private mount namespace.
package doctor

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
)

// stagedMachine is a shell in an overlay of the root file system. It has the functions of testdata/machine.sh.
type stagedMachine struct {
	t      *testing.T
	input  io.Writer
	output *bufio.Reader
}

func startMachine(t *testing.T) *stagedMachine {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to mount an overlay")
	}
	root, cltap, layerless := testenv.Root(t), testenv.Reader(t), testenv.Layerless.Path(t)
	shell := exec.Command("unshare", "--mount", "testdata/enter.sh", t.TempDir())
	shell.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "CLTAP=" + cltap, "SYSTEM_LOADER=" + testenv.SystemLoader.Path(t), "LAYERLESS_LOADER=" + layerless,
		"CONDA_LOADER=" + testenv.CondaLoader.Path(t), "DRIVER_SOURCE=" + root + "/internal/command/doctor/testdata/driver.c",
		"BIND_DIRECTORIES=" + strings.Join([]string{root, filepath.Dir(cltap), filepath.Dir(layerless), testenv.Conda(t)}, ":"),
	}
	input, err := shell.StdinPipe()
	testenv.Must(t, err)
	output, err := shell.StdoutPipe()
	testenv.Must(t, err)
	shell.Stderr = shell.Stdout
	testenv.Must(t, shell.Start())
	t.Cleanup(func() {
		input.Close()
		_ = shell.Wait() // its status is that of its last command
	})
	m := &stagedMachine{t, input, bufio.NewReader(output)}
	m.mustRun(". '" + root + "/test/doctor/testdata/machine.sh'")
	return m
}

// runScript returns what a script prints and the status of its last command.
func (m *stagedMachine) runScript(script string) (output string, status int) {
	const marker = "end of script: "
	fmt.Fprintf(m.input, "{\n%s\n} </dev/null\necho \"%s$?\"\n", script, marker)
	for {
		line, err := m.output.ReadString('\n')
		if err != nil {
			m.t.Fatalf("the shell exited in:\n%s\n%s%s", script, output, line)
		}
		if _, err := fmt.Sscanf(line, marker+"%d", &status); err == nil {
			return output, status
		}
		output += line
	}
}

func (m *stagedMachine) mustRun(script string) {
	m.runScript("set -e\n" + script + "\nset +e")
}

// scenario is a machine and the doctor's right answer on it.
type scenario struct {
	setup     string
	wrapper   string // a command that runs the doctor
	arguments string // of the doctor

	faults    []diagnosis.Code
	required  []string // in the findings
	forbidden []string
	// isTried requires a first fix that is marked as working, after which the doctor and the program succeed.
	isTried bool
}

func (m *stagedMachine) runDoctor(s scenario) (report diagnosis.Report) {
	output, status := m.runScript(s.wrapper + " cltap doctor --json --timeout 60s " + s.arguments + " 2>/stage/stderr")
	if err := json.Unmarshal([]byte(output), &report); err != nil || report.Healthy != (status == 0) {
		stderr, _ := m.runScript("cat /stage/stderr")
		m.t.Fatalf("status %d, %v:\n%s%s", status, err, output, stderr)
	}
	return report
}

func formatReport(t *testing.T, report diagnosis.Report) string {
	var text strings.Builder
	testenv.Must(t, report.WriteText(&text))
	return text.String()
}

func (s scenario) verify(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	m.mustRun(s.setup)
	report := m.runDoctor(s)
	text := formatReport(t, report)
	t.Log("\n" + text)
	var faults []diagnosis.Code
	for _, fault := range report.ListFaults() {
		faults = append(faults, fault.Code)
	}
	if !slices.Equal(faults, s.faults) {
		t.Fatalf("got the faults %v, expected %v", faults, s.faults)
	}
	for _, phrase := range s.required {
		if !strings.Contains(text, phrase) {
			t.Errorf("the findings lack %q", phrase)
		}
	}
	for _, phrase := range s.forbidden {
		if strings.Contains(text, phrase) {
			t.Errorf("the findings contain %q", phrase)
		}
	}
	if !s.isTried {
		return
	}
	if tried := report.Findings[0].Tried; tried != diagnosis.TrialWorks {
		t.Fatalf("tried is %q, expected %q", tried, diagnosis.TrialWorks)
	}
	m.mustRun(report.Findings[0].Fix)
	if report = m.runDoctor(s); !report.Healthy {
		t.Errorf("after the fix:\n%s", formatReport(t, report))
	}
	if _, program, hasProgram := strings.Cut(s.arguments, "-- "); hasProgram {
		m.mustRun(s.wrapper + " " + program)
	}
}

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, s.verify)
	}
}

func expectOnly(code diagnosis.Code) []diagnosis.Code { return []diagnosis.Code{code} }

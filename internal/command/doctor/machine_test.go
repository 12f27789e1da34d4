//go:build linux

package doctor_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/command/doctor"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/sys/ldso"
	"cltap/internal/testenv"
)

// decodedReport is the output of cltap doctor --json.
type decodedReport struct {
	diagnosis.Report
	System  *discovery.View   `json:"system"`
	Program []*doctor.Process `json:"program"`
}

// testMachine is a private machine: a root directory with a loader and an empty vendors directory. Its name
// needs quoting, so every fix is a test of that too.
type testMachine struct {
	*testing.T
	root    string
	env     []string
	args    []string // of cltap doctor
	cltap   string
	vendors string
}

func newTestMachine(t *testing.T) *testMachine {
	t.Parallel()
	base, err := filepath.EvalSymlinks(t.TempDir())
	testenv.Must(t, err)
	s := &testMachine{T: t, root: base + "/it's a [root]", cltap: testenv.Reader(t)}
	s.vendors = s.getPath("etc/OpenCL/vendors")
	testenv.Must(t, os.MkdirAll(s.vendors, 0o755))
	s.writeFile("etc/os-release", "ID=debian\n")
	s.createLink("usr/lib/libOpenCL.so.1", testenv.SystemLoader.Path(t))
	system := ldso.New("/", "")
	for _, found := range system.Dependencies(system.Open(testenv.SystemLoader.Path(t))) {
		s.createLink("usr/lib/"+found.Name, found.Path)
	}
	testenv.Must(t, os.Chmod(s.writeFile("../bin/sudo", "#!/bin/sh\nexec \"$@\"\n"), 0o755))
	// No fix that a test applies may change the real machine.
	for _, command := range []string{"apt", "conda", "dnf", "flatpak", "modprobe", "nvidia-modprobe", "snap", "usermod"} {
		testenv.Must(t, os.Chmod(s.writeFile("../bin/"+command, "#!/bin/sh\necho \"unexpected fix: $0 $*\"\nexit 1\n"), 0o755))
	}
	s.env = []string{"PATH=" + base + "/bin:" + os.Getenv("PATH") + ":/sbin", "HOME=" + base}
	return s
}

func (s *testMachine) getPath(name string) string { return filepath.Join(s.root, name) }

func (s *testMachine) writeFile(name, content string) string {
	return testenv.Write(s, s.getPath(name), content)
}

func (s *testMachine) createLink(name, target string) string {
	testenv.Must(s, os.MkdirAll(filepath.Dir(s.getPath(name)), 0o755))
	testenv.Must(s, os.Symlink(target, s.getPath(name)))
	return s.getPath(name)
}

func (s *testMachine) copyFile(name, from string) string {
	testenv.Must(s, exec.Command("install", "-D", from, s.getPath(name)).Run())
	return s.getPath(name)
}

func (s *testMachine) addVariables(variables ...string) { s.env = append(s.env, variables...) }

// registerDriver writes an .icd file.
func (s *testMachine) registerDriver(name, library string) string {
	return s.writeFile("etc/OpenCL/vendors/"+name, library+"\n")
}

// buildDriver builds testdata/driver.c with a fault.
func (s *testMachine) buildDriver(fault string, flags ...string) string {
	return testenv.Compile(s, "testdata/driver.c", append([]string{"-shared", `-DFAULT="` + fault + `"`}, flags...)...)
}

// buildLibrary builds a library from a line of C.
func (s *testMachine) buildLibrary(name, source string, flags ...string) string {
	file := s.writeFile(name+".c", source)
	output, err := exec.Command("cc", append([]string{"-shared", "-fPIC", "-o", s.getPath(name), "-Wl,-soname," + filepath.Base(name), file}, flags...)...).CombinedOutput()
	if err != nil {
		s.Fatalf("%v: %s", err, output)
	}
	testenv.Must(s, os.Remove(file))
	return s.getPath(name)
}

// useLoader puts a loader in the system's place.
func (s *testMachine) useLoader(loader testenv.Loader) {
	testenv.Must(s, os.Remove(s.getPath("usr/lib/libOpenCL.so.1")))
	s.createLink("usr/lib/libOpenCL.so.1", loader.Path(s))
}

// runCltap runs cltap after a shell script, as a user whom file modes bind.
func (s *testMachine) runCltap(script string, args ...string) (output string, status int) {
	s.Helper()
	argv := append([]string{"bash", "-ec", "{\n:\n" + script + "\n} >&2\nexec \"$@\"", "bash", s.cltap}, args...)
	if os.Geteuid() == 0 {
		argv = append([]string{"setpriv", "--bounding-set=-dac_override,-dac_read_search,-sys_chroot", "--inh-caps=-all"}, argv...)
	}
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stderr = s.env, s.root, &stderr
	stdout, _ := cmd.Output()
	if s.Logf("stderr: %s", stderr.String()); cmd.ProcessState == nil {
		s.Fatalf("cannot run %s", cmd)
	}
	return string(stdout), cmd.ProcessState.ExitCode()
}

func (s *testMachine) runDoctor(script string) *decodedReport {
	s.Helper()
	output, status := s.runCltap(script, append([]string{"doctor", "--json", "--timeout", "3m", "--root", s.root}, s.args...)...)
	var report decodedReport
	if err := json.Unmarshal([]byte(output), &report); err != nil || report.Healthy != (status == 0) || status > 1 {
		s.Fatalf("status %d, %v, after %q:\n%s", status, err, script, output)
	}
	var text strings.Builder
	testenv.Must(s, report.WriteText(&text))
	s.Log("\n" + text.String())
	return &report
}

func listFaults(report *decodedReport) (codes []diagnosis.Code) {
	for _, f := range report.Findings {
		if f.Severity == diagnosis.Fault {
			codes = append(codes, f.Code)
		}
	}
	return codes
}

// assertFinding returns the finding with a code, which must say all the words.
func (s *testMachine) assertFinding(report *decodedReport, code diagnosis.Code, words ...string) *diagnosis.Finding {
	s.Helper()
	i := slices.IndexFunc(report.Findings, func(f *diagnosis.Finding) bool { return f.Code == code })
	if i < 0 {
		s.Fatalf("no finding is %s", code)
	}
	f := report.Findings[i]
	content := strings.Join(append([]string{f.Cause, f.Fix, f.Advice}, f.Evidence...), "\n")
	for _, word := range words {
		if !strings.Contains(content, word) {
			s.Fatalf("%s does not say %q", code, word)
		}
	}
	return f
}

// assertOnlyFault demands exactly one fault.
func (s *testMachine) assertOnlyFault(code diagnosis.Code, words ...string) *diagnosis.Finding {
	s.Helper()
	report := s.runDoctor("")
	if got := listFaults(report); !slices.Equal(got, []diagnosis.Code{code}) {
		s.Fatalf("got the faults %s, expected %s", got, code)
	}
	return s.assertFinding(report, code, words...)
}

func (s *testMachine) assertHealthy(script string) *decodedReport {
	s.Helper()
	report := s.runDoctor(script)
	if !report.Healthy {
		s.Fatalf("after %q, got the faults %s", script, listFaults(report))
	}
	return report
}

// assertFixWorks applies the fix, after which the machine must be healthy.
func (s *testMachine) assertFixWorks(f *diagnosis.Finding) *decodedReport {
	s.Helper()
	if f.Fix == "" || f.Tried == "fails" {
		s.Fatalf("the fix is %q, and tried is %q", f.Fix, f.Tried)
	}
	return s.assertHealthy(f.Fix)
}

// assertTriedFixWorks is assertFixWorks for a fix that the doctor must have tried itself.
func (s *testMachine) assertTriedFixWorks(f *diagnosis.Finding) *decodedReport {
	s.Helper()
	if f.Tried != "works" {
		s.Fatalf("tried is %q", f.Tried)
	}
	return s.assertFixWorks(f)
}

// runCases runs each test on a testMachine of its own.
func runCases(t *testing.T, all map[string]func(*testMachine)) {
	t.Parallel()
	for name, test := range all {
		t.Run(name, func(t *testing.T) { test(newTestMachine(t)) })
	}
}

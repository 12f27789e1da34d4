// Package replace tests cltap run --replace on real drivers.
package replace

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
)

// scenario is a program, and the directory in which its builds have been saved.
type scenario struct {
	*testing.T
	setup     testenv.Setup
	command   []string
	directory string
}

func newScenario(t *testing.T, driver testenv.Driver, arguments ...string) *scenario {
	t.Helper()
	t.Parallel()
	// The runs of one scenario share the caches, as those of a user do.
	setup := testenv.Setup{Drivers: []testenv.Driver{driver}, Env: []string{"XDG_CACHE_HOME=" + t.TempDir()}}
	program := testenv.Compile(t, "testdata/builds.c", "-lOpenCL")
	return &scenario{T: t, setup: setup, command: append([]string{program}, arguments...)}
}

func (s *scenario) runCltap(flags ...string) testenv.Result {
	s.Helper()
	return s.setup.Run(s, slices.Concat([]string{testenv.InstrumentedCltap(s), "run"}, flags, []string{"--"}, s.command)...)
}

func (s *scenario) savePrograms() {
	s.Helper()
	s.directory = s.runCltap("--save-programs").Succeeded(s).TraceDir
}

// findFile returns the path of a saved file. pattern is like "1/source.cl", with the number of the build.
func (s *scenario) findFile(pattern string) string {
	s.Helper()
	paths, _ := filepath.Glob(filepath.Join(s.directory, "programs", "*-build-"+pattern))
	if len(paths) == 0 {
		s.Fatalf("no saved file matches %s", pattern)
	}
	return paths[0]
}

func (s *scenario) editFile(pattern, old, replacement string) (path string) {
	s.Helper()
	path = s.findFile(pattern)
	content, err := os.ReadFile(path)
	testenv.Must(s, err)
	if !strings.Contains(string(content), old) {
		s.Fatalf("%s lacks %q", path, old)
	}
	return testenv.Write(s, path, strings.Replace(string(content), old, replacement, 1))
}

func (s *scenario) expectOutput(result testenv.Result, expected string) testenv.Result {
	s.Helper()
	if result.Stdout != expected+"\n" {
		s.Fatalf("expected the output %s\n%s", expected, result)
	}
	return result
}

func (s *scenario) expectReplaced(expected string) testenv.Result {
	s.Helper()
	return s.expectOutput(s.runCltap("--replace", s.directory), expected)
}

func (s *scenario) expectUntracedOriginal() {
	s.Helper()
	s.expectOutput(s.setup.Run(s, s.command...), "101")
}

func (s *scenario) expectMessage(result testenv.Result, expected string) {
	s.Helper()
	if !strings.Contains(result.Stderr, expected) {
		s.Errorf("expected %q on stderr\n%s", expected, result)
	}
}

func (s *scenario) expectReport(result testenv.Result, expected ...report.Replacement) {
	s.Helper()
	var parsed report.Report
	output := s.setup.Run(s, testenv.Cltap(s), "report", "--json", result.TraceDir).Succeeded(s).Stdout
	testenv.Must(s, json.Unmarshal([]byte(output), &parsed))
	if !slices.Equal(parsed.Replacements, expected) {
		s.Errorf("the report has the replacements %v, expected %v", parsed.Replacements, expected)
	}
}

func TestSourceAndOptionsAreReplacedAndReported(t *testing.T) {
	for _, driver := range testenv.Drivers() {
		t.Run(driver.Name(), func(t *testing.T) {
			s := newScenario(t, driver, "single")
			s.savePrograms()
			source := s.editFile("1/source.cl", "100", "200")
			options := s.editFile("1/options.txt", "=1", "=5\n")
			result := s.expectReplaced("205")
			s.expectMessage(result, source+" replaced the original in 1 build")
			s.expectReport(result, report.Replacement{File: options, Builds: 1}, report.Replacement{File: source, Builds: 1})
		})
	}
}

func TestReplacementWorksInEachAttachMode(t *testing.T) {
	s := newScenario(t, testenv.PoCL, "single")
	s.savePrograms()
	s.editFile("1/source.cl", "100", "200")
	for _, mode := range []string{"proxy", "inplace"} {
		s.expectOutput(s.runCltap("--mode", mode, "--replace", filepath.Dir(s.findFile("1/source.cl"))), "201")
	}
}

func TestHeadersAndLinkInputsAreReplacedWithoutChangingTheCache(t *testing.T) {
	cachePath := filepath.Join(t.TempDir(), "cache")
	s := newScenario(t, testenv.PoCL, "linked", cachePath)
	s.savePrograms()
	testenv.Must(t, os.Remove(cachePath))
	edited := []report.Replacement{
		{File: s.editFile("1/input-*-source.cl", "100", "300"), Builds: 1},
		{File: s.editFile("2/options.txt", "=1", "=7"), Builds: 1},
		{File: s.editFile("3/options.txt", "", " "), Builds: 1},
	}
	s.expectReport(s.expectReplaced("307"), edited...)
	s.expectUntracedOriginal()
}

func TestEditAppliesToCachedBinaryAndNeverEntersTheCache(t *testing.T) {
	for _, driver := range []testenv.Driver{testenv.PoCL, testenv.Rusticl} {
		t.Run(driver.Name(), func(t *testing.T) {
			cachePath := filepath.Join(t.TempDir(), "cache")
			s := newScenario(t, driver, "single", cachePath)
			s.savePrograms()
			source := s.editFile("1/source.cl", "100", "200")
			s.expectReport(s.expectReplaced("201"), report.Replacement{File: source, Builds: 1})

			testenv.Must(t, os.Remove(cachePath))
			s.expectReplaced("201")
			s.expectUntracedOriginal()
		})
	}
}

func TestEditSurvivesRecreationFromBinaryInTheProcess(t *testing.T) {
	s := newScenario(t, testenv.PoCL, "single")
	s.savePrograms()
	s.editFile("1/options.txt", "=1", "=2")
	s.editFile("1/original.json", `"binaries"`, `"ignored"`) // as if the driver's binaries differed between runs
	s.command[1] = "reloaded"
	s.expectReplaced("102")
}

func TestSourceAddedToSavedBinaryIsBuilt(t *testing.T) {
	s := newScenario(t, testenv.PoCL, "single", filepath.Join(t.TempDir(), "cache"))
	s.expectUntracedOriginal()
	s.savePrograms()
	options := s.editFile("1/options.txt", "", "-DVALUE=7")
	result := s.runCltap("--replace", s.directory)
	if s.expectMessage(result, "source.cl has to hold its source"); result.Status != 125 {
		t.Errorf("expected status 125\n%s", result)
	}
	testenv.Write(t, filepath.Join(filepath.Dir(options), "source.cl"), "kernel void compute(global int *p) { *p = VALUE; }")
	s.expectReplaced("7")
	s.expectUntracedOriginal()
}

func TestPyopenclIsReplacedDespiteItsCache(t *testing.T) {
	s := newScenario(t, testenv.PoCL)
	script, err := filepath.Abs("testdata/cached.py")
	testenv.Must(t, err)
	s.command = []string{"/usr/bin/python3", script}
	s.expectUntracedOriginal()
	s.savePrograms()
	s.editFile("1/source.cl", "100", "200")
	s.expectReplaced("201")
	s.expectUntracedOriginal()
}

func TestEditsWithoutEffectAreReported(t *testing.T) {
	s := newScenario(t, testenv.PoCL, "single")
	s.savePrograms()
	s.expectMessage(s.expectReplaced("101"), "nothing is replaced")

	source := s.editFile("1/source.cl", "100", "undeclared_name")
	stray := testenv.Write(t, filepath.Join(s.directory, "blur.cl"), "")
	failed := s.expectReplaced("clBuildProgram returned -11")
	s.expectMessage(failed, stray+" matches no program")
	s.expectMessage(failed, source+" failed to build")
	s.expectMessage(failed, "undeclared_name")
	s.expectReport(failed, report.Replacement{File: source, Builds: 1, Failures: 1})

	s.command[1] = "linked"
	s.expectMessage(s.expectReplaced("101"), source+" matched no program")
}

package suites_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// drivers are the two PoCLs, unless CLTAP_TEST_DRIVERS names others.
func drivers() []testenv.Driver {
	if os.Getenv("CLTAP_TEST_DRIVERS") != "" {
		return testenv.Drivers()
	}
	return []testenv.Driver{testenv.PoCL, testenv.CondaPoCL}
}

// TestGiven runs the suites whose paths follow the flags: programs of the OpenCL-CTS, and pytest files.
func TestGiven(t *testing.T) {
	if flag.NArg() == 0 {
		t.Skip("no suites were named")
	}
	for _, path := range flag.Args() {
		path, err := filepath.Abs(path)
		testenv.Must(t, err)
		list := conformance
		if strings.HasSuffix(path, ".py") {
			list = pytest
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			runSuite(t, drivers(), func(t *testing.T, setup testenv.Setup) []job { return list(t, setup, path) })
		})
	}
}

// conformance gives each test its own process, so that one that crashes untraced hides no other.
func conformance(t *testing.T, setup testenv.Setup, program string) (jobs []job) {
	words := map[string]string{"passed": "pass", "FAILED": "fail", "test not supported": "skip"}
	for _, m := range regexp.MustCompile(`(?m)^\t(\w+)$`).FindAllStringSubmatch(setup.Run(t, program, "--help").Stdout, -1) {
		read := matches(`(?m)^ ?(?P<test>`+m[1]+`) (?P<outcome>passed|FAILED|test not supported)`, words)
		jobs = append(jobs, job{m[1], []string{program, m[1]}, read})
	}
	return jobs
}

// pytest runs a few tests in each process, because Python is slow to start.
func pytest(t *testing.T, setup testenv.Setup, file string) (jobs []job) {
	command := []string{"/usr/bin/python3", "-m", "pytest", "-p", "no:cacheprovider", "--rootdir", filepath.Dir(file)}
	read := matches(`(?m)::(?P<test>.+) (?P<outcome>PASSED|FAILED|SKIPPED|XFAIL|XPASS|ERROR)\b`,
		map[string]string{"PASSED": "pass", "XPASS": "pass", "FAILED": "fail", "ERROR": "fail", "XFAIL": "skip", "SKIPPED": "skip"})
	var tests []string
	listed := setup.Run(t, append(command, "--collect-only", "-q", file)...).Succeeded(t)
	// The names of parametrised tests hold addresses, so a function is named with all of its tests.
	for _, m := range regexp.MustCompile(`(?m)^\S+\.py(::\w+)`).FindAllStringSubmatch(listed.Stdout, -1) {
		tests = append(tests, file+m[1])
	}
	address := regexp.MustCompile(` at 0x[0-9a-f]+`)
	for batch := range slices.Chunk(slices.Compact(tests), 6) {
		jobs = append(jobs, job{fmt.Sprint(len(jobs)), slices.Concat(command, []string{"-v", "--tb=line"}, batch),
			func(output string) outcomes { return read(address.ReplaceAllString(output, "")) }})
	}
	return jobs
}

// Package suites_test runs other people's test suites untraced, through proxies and in place, and
// compares the outcomes test by test. docs/suites.md says how to run it.
package suites_test

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cltap/internal/testenv"
)

var (
	piglit = flag.String("piglit", "/usr/lib/*/piglit/bin", "piglit's folder of programs")
	limit  = flag.Duration("limit", 4*time.Minute, "stop an untraced program after this long, and leave its tests out")
)

// outcomes says how each test of one program ended.
type outcomes map[string]string

// A job is one program of a suite.
type job struct {
	name string
	argv []string
	// read finds the outcomes in what the program printed.
	read func(output string) outcomes
}

// status is the name under which a program's own ending is kept among its outcomes.
const status = "(exit)"

func (j job) run(t *testing.T, setup testenv.Setup, limit time.Duration) (outcomes, testenv.Result) {
	result := setup.Run(t, append([]string{"timeout", "-k5", fmt.Sprint(limit.Seconds())}, j.argv...)...)
	found := j.read(result.Stdout + result.Stderr)
	found[status] = fmt.Sprint(result.Status, result.Signal)
	return found, result
}

const (
	timedOut = 124
	// retries is how often a job that differs is run again untraced, to see whether it is unsteady.
	retries = 10
)

// compare runs a job in each way, and counts its untraced outcomes in tally.
func (j job) compare(t *testing.T, setup testenv.Setup, tally map[string]int) {
	want, untraced := j.run(t, setup, *limit)
	if untraced.Status == timedOut {
		tally["too slow"]++
		return
	}
	if len(want) == 1 {
		tally["no verdict"]++
	}
	for name, outcome := range want {
		if name != status {
			tally[outcome]++
		}
	}
	for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Beside} {
		traced := setup
		traced.Attach = attach
		got, result := j.run(t, traced, min(3**limit, 290*time.Second))
		if len(result.Traces) == 0 {
			t.Errorf("%s: nothing was traced: %v", attach, result)
		}
		// A trace must be readable to its end.
		testenv.Count(t, result.Traces...)
		if maps.Equal(got, want) {
			continue
		}
		// A program that crashes untraced has damaged its memory, and what follows depends on the layout.
		if untraced.Signal != 0 {
			t.Logf("%s: %s", attach, difference(got, want))
			tally["ends otherwise than its untraced crash"]++
			continue
		}
		if j.happensUntraced(t, setup, got) {
			t.Logf("%s: %s, which happens untraced too", attach, difference(got, want))
			tally["unsteady"]++
			continue
		}
		tally["DIFFERENT"]++
		output := result.Stdout + result.Stderr
		t.Errorf("%s: %s\n%s", attach, difference(got, want), output[max(0, len(output)-2000):])
	}
}

func (j job) happensUntraced(t *testing.T, setup testenv.Setup, got outcomes) bool {
	for range retries {
		if again, _ := j.run(t, setup, *limit); maps.Equal(got, again) {
			return true
		}
	}
	return false
}

func difference(got, want outcomes) string {
	all := maps.Clone(got)
	maps.Copy(all, want)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if got[name] != want[name] {
			lines = append(lines, fmt.Sprintf("%s is %q, and %q untraced", name, got[name], want[name]))
		}
	}
	return strings.Join(lines, "; ")
}

// runSuite compares the jobs of a suite on each driver, and logs the counts.
func runSuite(t *testing.T, drivers []testenv.Driver, list func(*testing.T, testenv.Setup) []job) {
	for _, driver := range drivers {
		t.Run(driver.Name(), func(t *testing.T) {
			t.Parallel()
			driver.Path(t) // fails or skips here, if it is missing
			setup := testenv.Setup{Drivers: []testenv.Driver{driver}}
			tally := map[string]int{}
			for _, j := range list(t, setup) {
				t.Run(j.name, func(t *testing.T) { j.compare(t, setup, tally) })
			}
			t.Logf("counts: %v", tally)
			if tally["pass"] == 0 {
				t.Error("no test passes untraced")
			}
		})
	}
}

// matches reads outcomes with a pattern that has the groups "test" and "outcome".
func matches(pattern string, words map[string]string) func(string) outcomes {
	re := regexp.MustCompile(pattern)
	return func(output string) outcomes {
		found := outcomes{}
		for _, m := range re.FindAllStringSubmatch(output, -1) {
			outcome := m[re.SubexpIndex("outcome")]
			if word, ok := words[outcome]; ok {
				outcome = word
			}
			found[m[re.SubexpIndex("test")]] = outcome
		}
		return found
	}
}

func TestPiglit(t *testing.T) {
	read := matches(`PIGLIT: {(?:"subtest": {)?"(?P<test>[^"]+)" ?: "(?P<outcome>\w+)"`, nil)
	runSuite(t, drivers(), func(t *testing.T, _ testenv.Setup) (jobs []job) {
		for _, group := range []string{"cl-api-*", "cl-custom-*"} {
			programs, _ := filepath.Glob(filepath.Join(*piglit, group))
			if len(programs) == 0 {
				t.Fatalf("there is no %s in %s: install piglit", group, *piglit)
			}
			for _, program := range programs {
				jobs = append(jobs, job{filepath.Base(program), []string{program}, read})
			}
		}
		return jobs
	})
}

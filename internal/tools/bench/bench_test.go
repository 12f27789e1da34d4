package main

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestRowsAtATinySize(t *testing.T) {
	build := t.TempDir()
	for name, target := range map[string]string{
		"bin/cltap": testenv.Cltap(t), "lib/libcltap.so": testenv.Library(t),
		"examples/callstorm": testenv.Example(t, "callstorm"), "examples/device_query": testenv.Example(t, "device_query"),
	} {
		testenv.Must(t, os.MkdirAll(filepath.Dir(build+"/"+name), 0o755))
		testenv.Must(t, os.Symlink(target, build+"/"+name))
	}
	var out strings.Builder
	err := run(t.Context(), []string{"-build", build, "-driver", testenv.PoCL.Path(t), "-scratch", t.TempDir(), "-rounds", "1",
		"-calls", "3000", "-read-calls", "3000", "-scale", "0.002",
		"-rows", "info,setarg,churn,stacks,threads,limit,loops,accuracy,startup,slowest,readers,wide",
		"-startup-timeout", "0"}, &out)
	testenv.Must(t, err)
	for _, want := range []string{
		`### setarg, 3,000 calls\n[^#]*\| floor .*\| 24 +\|\n\| cltap, proxy +\| \d`, `### threads`, `### limit`,
		`### slowest`, `### churn, 20 frames deeper`, `### stacks: pyopencl, running[^#]*\| cltap, --stacks off +\| \d`,
		`### loops: events, 10 iterations[^#]*\| cltap, in place +\| sampled timing +\| \d`,
		`\| cltap, --device-time all +\| full timing .*\| 100% +\|`,
		`\| cltap, --device-time off +\| no timing .*\| 0% +\|`,
		`\| mixed .*\n\| range +\| [\d.]+ to [\d.]+ \([\d.]+% to [\d.]+%\) `,
		`### accuracy[^#]*\| mixed .*\| [\d.]+ to [\d.]+ \|`, `### startup[^#]*\| bare, as a control +\| 5 `,
		`### readers: setarg[^#]*\| SDK with stdouttrace +\| 3,000 `,
		`\| export --format chrome +\| 3,000 .* × SDK`,
		`### wide: processes 2 \(200 calls`, `### wide: errors 500 \(1,002 calls`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %s in:\n%s", want, &out)
		}
	}
}

func TestAMissingCallFailsTheRun(t *testing.T) {
	dir := testenv.Setup{Attach: testenv.Proxy}.Run(t, testenv.Example(t, "callstorm"), "setarg", "50").Succeeded(t).TraceDir
	for calls, good := range map[int]bool{99: false, 100: true, 101: false} {
		if err := checkCltap(dir, stormLoops["setarg"].functions, calls); (err == nil) != good {
			t.Errorf("for %d calls: %v", calls, err)
		}
	}
}

func TestInterleaving(t *testing.T) {
	var order string
	var cases []*series
	for _, name := range []string{bareName, "x"} {
		cases = append(cases, &series{name: name, once: func() (figures, error) {
			order += name[:1]
			return figures{"t": math.Pow(2, float64(len(order)))}, nil
		}})
	}
	testenv.Must(t, interleave(3, cases))
	// bare measured 2, 16 and 32, and x 4, 8 and 64.
	if cost := added(cases, "x", "t"); order != "bxxbbx" || cost != -8 || number(added(cases, "absent", "t")) != "" {
		t.Errorf("order %s, added %v", order, cost)
	}
}

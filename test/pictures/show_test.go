package pictures

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"cltap/internal/testenv"
)

func wantLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("no line fits %s in\n%s", pattern, output)
		}
	}
}

func TestShow(t *testing.T) {
	path := scene(t)
	all := shown(t, "call", path)

	t.Run("text", func(t *testing.T) {
		output := cltap(t, "show", "--commands", path).Succeeded(t).Stdout
		wantLines(t, output,
			`^ +\d+ +\d+\.\d{6} \d+/\d+ clFinish\(command_queue=queue#1\) = CL_SUCCESS <[\d.]+ [nµm]?s>$`,
			`clCreateBuffer\(context=context#1, flags=CL_MEM_READ_WRITE, size=16384, host_ptr=NULL\) = mem#1 <`,
			`global_work_size=\[4096\], local_work_size=\[100\].* = CL_INVALID_WORK_GROUP_SIZE <.*\n +\| .*100`,
			`clCreateKernel\(.* = NULL CL_INVALID_KERNEL_NAME <`,
			`^ +\| .*<b onclick=steal\(\)>broken</b>`,
			`clGetPlatformInfo.*> \[loader\]$`,
			`--- spin on queue#2 ran <.*> ---$`,
			`--- range "frame" <.*> ---$`)
		if strings.Contains(output, "\x1b") || !utf8.ValidString(output) {
			t.Errorf("the program's own bytes reach the terminal:\n%q", output)
		}
	})

	t.Run("numbers agree with the report", func(t *testing.T) {
		for i, call := range all {
			if call.Number != i+1 {
				t.Fatalf("call %d has number %d", i+1, call.Number)
			}
		}
		failed := all[slices.IndexFunc(all, func(l line) bool { return l.Status == "CL_INVALID_WORK_GROUP_SIZE" })]
		wantLines(t, cltap(t, "report", "--json", path).Succeeded(t).Stdout, fmt.Sprintf(`"call": ?%d\b`, failed.Number))
		for _, command := range shown(t, "command", "--commands", path) {
			if call := all[command.Number-1]; call.Command != command.Command {
				t.Errorf("%s is put down to %+v", command.Command, call)
			}
		}
	})

	t.Run("filters", func(t *testing.T) {
		other := all[slices.IndexFunc(all, func(l line) bool { return l.Thread != l.PID })].Thread
		least := all[slices.IndexFunc(all, func(l line) bool { return l.Function == "clFinish" })].Duration
		for flags, keep := range map[string]func(line) bool{
			"-f clFinish":                  func(l line) bool { return l.Function == "clFinish" },
			"-f ENQUEUE*,finish":           func(l line) bool { return strings.HasPrefix(l.Function, "clEnqueue") || l.Function == "clFinish" },
			"-f *kernel -e":                func(l line) bool { return strings.HasSuffix(l.Function, "Kernel") && l.Code != 0 },
			"--errors":                     func(l line) bool { return l.Code != 0 },
			"--calls 7":                    func(l line) bool { return l.Number == 7 },
			"--calls 20-":                  func(l line) bool { return l.Number >= 20 },
			"--calls=-3":                   func(l line) bool { return l.Number <= 3 },
			fmt.Sprint("--thread ", other): func(l line) bool { return l.Thread == other },
			fmt.Sprint("-d ", least, "ns"): func(l line) bool { return l.Duration >= least },
		} {
			want := slices.DeleteFunc(slices.Clone(all), func(l line) bool { return !keep(l) })
			if got := shown(t, "call", append(strings.Fields(flags), path)...); len(want) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s gives %d calls, want %d", flags, len(got), len(want))
			}
		}
		if got := strings.Count(cltap(t, "show", "-f", "clFinish", path).Stdout, "\n"); got != 8 {
			t.Errorf("8 calls of clFinish take %d lines", got)
		}
	})

	t.Run("bad flags", func(t *testing.T) {
		for flag, want := range map[string]string{
			"--function=clFinnish": "fits no OpenCL function",
			"--function=[":         "syntax error in pattern",
			"--calls=9-3":          "want a call number",
			"--min-duration=5":     "must be a duration",
			"--min-duration=-1s":   "negative",
		} {
			if result := cltap(t, "show", flag, path); result.Status == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
				t.Errorf("%s: %v", flag, result)
			}
		}
	})

	t.Run("colour", func(t *testing.T) {
		for env, want := range map[string]bool{"TERM=xterm": true, "NO_COLOR=1": false, "TERM=dumb": false} {
			setup := testenv.Setup{Env: []string{env}}
			output := setup.Run(t, "script", "-qec", testenv.Reader(t)+" show -e "+path, "/dev/null").Succeeded(t).Stdout
			if got := strings.Contains(output, "\x1b[1;31mCL_INVALID_KERNEL_NAME\x1b[0m"); got != want {
				t.Errorf("with %s: %q", env, output)
			}
		}
	})

	t.Run("a damaged file does not hide the others", func(t *testing.T) {
		folder := t.TempDir()
		testenv.Must(t, os.Link(path, filepath.Join(folder, "good.cltap")))
		testenv.Write(t, filepath.Join(folder, "bad.cltap"), strings.Repeat("no trace\n", 1000))
		result := cltap(t, "show", "-f", "clFinish", folder)
		if result.Status != 1 || !strings.Contains(result.Stderr, "bad.cltap") || strings.Count(result.Stdout, "clFinish") != 8 {
			t.Error(result)
		}
		result = cltap(t, "report", "--html", "-", folder)
		if result.Status != 1 || strings.Count(result.Stderr, "bad.cltap") != 1 || !strings.Contains(result.Stdout, `"name":"clFinish"`) {
			t.Errorf("report --html ended with %d, after %d bytes and %q", result.Status, len(result.Stdout), result.Stderr)
		}
	})
}

func TestShowAfterACrash(t *testing.T) {
	result := testenv.Setup{}.Run(t, testenv.Cltap(t), "run", "-o", "out", "--", sceneProgram(t), "crash")
	wantLines(t, cltap(t, "show", "--errors", filepath.Join(result.Home, "out")).Succeeded(t).Stdout,
		`clBuildProgram\(program=program#1, .* = \? \(unfinished\) <at least .*s>$`, `\+\+\+ killed by SIGKILL \+\+\+$`)
}

func TestShowNamesAVendorThatDidNotLoad(t *testing.T) {
	setup := testenv.Setup{Attach: testenv.Proxy, Drivers: []testenv.Driver{testenv.PoCL, testenv.DriverAt(testenv.Write(t, t.TempDir()+"/libbroken.so", "text"))}}
	wantLines(t, cltap(t, "show", "-e", record(t, setup, sceneProgram(t), "storm", "0")).Succeeded(t).Stdout,
		`--- vendor .*\.icd was not loaded: .*libbroken\.so.* ---$`)
}

func TestShowOnALongTrace(t *testing.T) {
	path := scene(t, "storm", "50000")

	t.Run("a closed pipe is no error", func(t *testing.T) {
		for _, prelude := range []string{"", "trap '' PIPE; "} {
			result := testenv.Setup{}.Run(t, "sh", "-c", prelude+`"$0" show "$1" | head -1`, testenv.Reader(t), path)
			if result.Stderr != "" || strings.Count(result.Stdout, "\n") != 1 {
				t.Error(result)
			}
		}
	})

	t.Run("a full disk is", func(t *testing.T) {
		for _, verb := range []string{"show", "export --format chrome", "export --format pprof"} {
			result := testenv.Setup{}.Run(t, "sh", "-c", `"$0" `+verb+` "$1" >/dev/full`, testenv.Reader(t), path)
			if result.Status == 0 || strings.Count(result.Stderr, "no space left") != 1 {
				t.Errorf("%s: %v", verb, result)
			}
		}
	})

	t.Run("a repeated failure is explained once", func(t *testing.T) {
		output := cltap(t, "show", "-e", "-f", "clGetDeviceInfo", path).Succeeded(t).Stdout
		if calls, asides := strings.Count(output, "= CL_INVALID_VALUE"), strings.Count(output, "  | "); calls != 5000 || asides != 1 {
			t.Errorf("%d failures and %d explanations", calls, asides)
		}
	})

	t.Run("cut off", func(t *testing.T) {
		content, err := os.ReadFile(path)
		testenv.Must(t, err)
		cut := testenv.Write(t, t.TempDir()+"/cut.cltap", string(content[:len(bytes.TrimRight(content, "\x00"))/2]))
		result := cltap(t, "show", "-f", "clGetDeviceInfo", cut).Succeeded(t)
		if calls := strings.Count(result.Stdout, "clGetDeviceInfo("); calls < 1000 || calls >= 50000 || !strings.Contains(result.Stderr, "cut off") {
			t.Errorf("%d calls, and %q", calls, result.Stderr)
		}
	})
}

func TestThePageNeverReplacesATrace(t *testing.T) {
	path := scene(t, "storm", "10")
	if result := cltap(t, "report", "--html", path, path); result.Status == 0 || !strings.Contains(result.Stderr, "is a trace") {
		t.Error(result)
	}
	if calls := shown(t, "call", "-e", "-f", "clGetDeviceInfo", path); len(calls) != 1 {
		t.Errorf("the trace now has %v", calls)
	}
}

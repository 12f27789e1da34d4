package report_test

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/reporttext"
)

var traced = testenv.Setup{Attach: testenv.Proxy}

func compileProgram(t testing.TB, name string) string {
	return testenv.Compile(t, "testdata/"+name+".c", "-lOpenCL", "-lpthread")
}

func buildReport(t testing.TB, paths ...string) *report.Report {
	t.Helper()
	r, err := report.Build(paths, nil, nil)
	testenv.Must(t, err)
	return r
}

// runAndReport runs a scene of a test program to its end, and returns the report.
func runAndReport(t *testing.T, setup testenv.Setup, program string, scene ...string) *report.Report {
	t.Helper()
	return buildReport(t,
		setup.Run(t, append([]string{compileProgram(t, program)}, scene...)...).Succeeded(t).Traces...)
}

// runUnderCltap runs a scene under cltap run.
func runUnderCltap(t *testing.T, flags []string, program string, scene ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{}.Run(t,
		slices.Concat([]string{testenv.Cltap(t), "run"}, flags, []string{"--", compileProgram(t, program)}, scene)...)
}

func findByName[T report.Function | report.Work](t *testing.T, list []T, name string) T {
	t.Helper()
	i := slices.IndexFunc(list, func(item T) bool { return reflect.ValueOf(item).FieldByName("Name").String() == name })
	if i < 0 {
		t.Fatalf("%s is not in %+v", name, list)
	}
	return list[i]
}

func assertEqual[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("%s: got %+v, expected %+v", what, got, expected)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func formatReport(t *testing.T, r *report.Report) string {
	var out strings.Builder
	testenv.Must(t, reporttext.WriteReport(&out, r, 12))
	return out.String()
}

func formatWorkSize(global, local []uint64) string {
	return strings.TrimSuffix(explain.Extent(global)+" / "+explain.Extent(local), " / ")
}

func TestKnownProgram(t *testing.T) {
	t.Parallel()
	for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Layer} {
		r := runAndReport(t, testenv.Setup{Attach: attach}, "scenes", "known")
		reads := findByName(t, r.Functions, "clEnqueueReadBuffer")
		assertEqual(t, "reads and their failures", [2]uint64{reads.Calls, reads.Failures}, [2]uint64{5, 4})
		assertEqual(t, "contexts", findByName(t, r.Startup, "clCreateContext").Calls, 1)
		assertEqual(t, "builds", findByName(t, r.Building, "clBuildProgram").Calls, 1)
		assertEqual(t, "kernels of the build", r.Builds[0].Kernels, []string{"bump", "spin", "wild"})
		calls, _ := report.SumFunctions(slices.Concat(r.Functions, r.Startup, r.Building))
		assertEqual(t, "calls", r.Calls, calls)
		assertEqual(t, "failures", r.Failures, 4)
		if len(r.Errors) != 1 || r.Errors[0].Count != 4 ||
			r.Errors[0].Explanation != "reading 65537 bytes from a buffer of 65536" {
			t.Errorf("errors: %+v", r.Errors)
		}

		spin := findByName(t, r.Kernels, "spin")
		assertEqual(t, "launches, and those timed", [2]uint64{spin.Count, spin.Timed}, [2]uint64{7, 7})
		sizes := map[string]uint64{}
		for _, size := range spin.Sizes {
			sizes[formatWorkSize(size.Global, size.Local)] = size.Count
		}
		assertEqual(t, "sizes", sizes, map[string]uint64{"64 / 4": 5, "8 / 4": 2})
		writes := findByName(t, r.Transfers, "WriteBuffer")
		assertEqual(t, "bytes written", writes.Bytes, 3000)
		assertEqual(t, "bandwidth", int64(writes.Bandwidth+0.5), int64(3000e9/float64(writes.Device.Total)+0.5))
		if d := r.Devices[0]; d.Commands != 13 || d.Busy < spin.Device.Total || d.Busy > d.Span {
			t.Errorf("device: %+v", d)
		}

		assertEqual(t, "peak memory", r.PeakMemory, 1<<16+3000+1<<20+500)
		var leaks []string
		for _, leak := range r.Leaks {
			leaks = append(leaks, leak.Function)
		}
		assertEqual(t, "leaks", leaks, []string{"clCreateBuffer", "clSVMAlloc", "clEnqueueNDRangeKernel"})
		assertEqual(t, "leaked buffers", [2]uint64{r.Leaks[0].Count, r.Leaks[0].Bytes}, [2]uint64{2, 3000 + 1<<20})
		assertEqual(t, "largest leak", r.Leaks[0].Objects[0].Object, "mem#4")
		assertEqual(t, "pending", r.Processes[0].Pending, []report.Pending{})
		assertEqual(t, "drivers that were timed", slices.ContainsFunc(r.Drivers, func(d report.Driver) bool {
			return d.Time > 0
		}), attach == testenv.Proxy)
	}
}

func TestWellWrittenProgram(t *testing.T) {
	t.Parallel()
	r := buildReport(t, traced.Run(t, testenv.Example(t, "pipeline")).Succeeded(t).Traces...)
	if len(r.Advice)+len(r.Errors)+len(r.Leaks)+len(r.Processes[0].Pending) > 0 || len(r.Kernels) == 0 {
		t.Error(formatReport(t, r))
	}
}

func TestAdvice(t *testing.T) {
	for _, test := range []struct {
		code, scene, evidence string
		nearMisses            []string
	}{
		{"rebuild", "rebuild", "(bump, spin, wild) was built 3 times", []string{"build-twice", "build-variants"}},
		{"wait-per-launch", "wait-each", "799 of 801 launches, chiefly of `bump`",
			[]string{"read-each", "wait-for-pairs"}},
		{"buffer-churn", "churn", "19,999 buffers, of 256 B", []string{"hold-many"}},
		{"tiny-transfers", "tiny-reads", "792 transfers, of 4.0 KiB", []string{"larger-reads", "read-each"}},
		{"polling", "poll-busily", "clGetEventInfo was asked", []string{"poll-gently", "ask-of-complete"}},
	} {
		t.Run(test.code, func(t *testing.T) {
			// The first run of all spends its time compiling, which would dwarf any habit.
			runAndReport(t, traced, "habits", "build-twice")
			for _, scene := range append([]string{test.scene}, test.nearMisses...) {
				r := runAndReport(t, traced, "habits", scene)
				i := slices.IndexFunc(r.Advice, func(a report.Advice) bool { return a.Code == test.code })
				if (i >= 0) != (scene == test.scene) {
					t.Errorf("%s:\n%s", scene, formatReport(t, r))
				} else if i >= 0 {
					assertContains(t, r.Advice[i].Evidence, test.evidence)
					assertEqual(t, "less is at stake than the run took", r.Advice[i].AtStake < r.Wall, true)
				}
			}
		})
	}
}

func listPending(r *report.Report) (list []string) {
	for _, p := range r.Processes[0].Pending {
		list = append(list, p.Name+" "+formatWorkSize(p.Global, p.Local))
	}
	return list
}

func TestSegfaultNamesItsKernel(t *testing.T) {
	t.Parallel()
	// After 3,000 launches most have no device times, and only the read shows that they finished.
	for _, timing := range []string{"sample", "off"} {
		result := runUnderCltap(t, []string{"--device-time", timing}, "scenes", "crash", "3000")
		assertContains(t, result.Stderr, "was killed by SIGSEGV", "`wild`")
		r := buildReport(t, result.Traces...)
		if in := r.Processes[0].InCalls; len(in) == 1 && in[0].Command == "wild" {
			assertEqual(t, "pending while wild was being enqueued", listPending(r), nil)
		} else {
			assertEqual(t, "pending", listPending(r), []string{"wild 4 / 4"})
		}
		assertEqual(t, "leaks", r.Leaks, []report.ObjectGroup{})
	}
}

func TestSyncSinglesOutAKernel(t *testing.T) {
	t.Parallel()
	result := runUnderCltap(t, []string{"--sync"}, "scenes", "crash-among-others")
	assertContains(t, result.Stderr, "was killed by SIGSEGV", "enqueueing `wild`")
	assertEqual(t, "pending", listPending(buildReport(t, result.Traces...)), nil)
}

func TestWhatAWaitShowsToBeFinished(t *testing.T) {
	t.Parallel()
	untimed := testenv.Setup{Attach: testenv.Layer, Env: []string{"CLTAP_DEVICE_TIME=off"}}
	for scene, expected := range map[string][]string{
		"die-in-order":     {"bump 16 / 4"},
		"die-out-of-order": {"bump 8 / 4", "bump 16 / 4"},
	} {
		assertEqual(t, scene, listPending(buildReport(t, untimed.Run(t, compileProgram(t, "scenes"), scene).Traces...)),
			expected)
	}
}

func TestRunningProcess(t *testing.T) {
	t.Parallel()
	p := traced.Command(t, compileProgram(t, "scenes"), "hang")
	testenv.Must(t, p.Start())
	var r *report.Report
	deadline := time.Now().Add(3 * time.Minute)
	for ; r == nil || len(r.Processes[0].InCalls) < 2; time.Sleep(50 * time.Millisecond) {
		verb := testenv.Setup{}.Run(t, testenv.Reader(t), "report", "--json", p.TraceDir)
		if r, _ = report.Read([]byte(verb.Stdout)); time.Now().After(deadline) {
			t.Fatalf("the two threads were never seen waiting: %v", verb)
		}
	}
	assertContains(t, formatReport(t, r), "is still running", "is in call", "clFinish(command_queue=queue#1)",
		"kernel `spin`, size 16 / 4, on queue#1")
	testenv.Must(t, p.Process.Kill())
	assertContains(t, formatReport(t, buildReport(t, p.Finish(t).Traces...)), "ended in the middle of a call",
		"was in call", "kernel `spin`")
}

func TestRepeatsAreGrouped(t *testing.T) {
	t.Parallel()
	same := runAndReport(t, traced, "scenes", "failures", "5000")
	if len(same.Errors) != 1 || same.Errors[0].Count != 5000 {
		t.Errorf("errors: %+v", same.Errors)
	}
	varied := runAndReport(t, traced, "scenes", "varied-failures", "5000")
	assertEqual(t, "groups", len(varied.Errors), report.MaxExplanations+1)
	assertEqual(t, "the rest", varied.Errors[report.MaxExplanations].Count, 5000-report.MaxExplanations)

	sizes := findByName(t, runAndReport(t, traced, "scenes", "many-sizes", "100").Kernels, "bump").Sizes
	var launches uint64
	for _, size := range sizes {
		launches += size.Count
	}
	assertEqual(t, "sizes and launches", [2]uint64{uint64(len(sizes)), launches}, [2]uint64{report.MaxSizes + 1, 101})
}

func TestSeveralProcesses(t *testing.T) {
	t.Parallel()
	scenes := compileProgram(t, "scenes")
	traces := traced.Run(t, "sh", "-c", `"$0" known && "$0" known && "$0" failures 3`, scenes).Succeeded(t).Traces
	r := buildReport(t, traces...)
	assertEqual(t, "processes", len(r.Processes), 3)
	assertEqual(t, "failures", r.Failures, 11)
	assertEqual(t, "reads that failed alike", r.Errors[0].Count, 8)
	assertEqual(t, "launches", findByName(t, r.Kernels, "spin").Count, 14)
	assertEqual(t, "builds of one source", r.Builds[0].Count, 3)
	assertEqual(t, "leaked buffers", r.Leaks[0].Count, 4)
	slices.Reverse(traces)
	assertEqual(t, "the report in another order", buildReport(t, traces...), r)

	saved, err := json.Marshal(r)
	testenv.Must(t, err)
	read, err := report.Read(saved)
	testenv.Must(t, err)
	assertEqual(t, "the report from its JSON", formatReport(t, read), formatReport(t, r))
	if bytes.Contains(saved, []byte("null")) {
		t.Errorf("a list is null in %s", saved)
	}

	testenv.Must(t, os.WriteFile(traces[0], []byte("no trace"), 0o600))
	r, err = report.Build(traces, nil, nil)
	if err == nil || !strings.Contains(err.Error(), traces[0]) || len(r.Processes) != 2 {
		t.Errorf("with one bad file of three: %v, %+v", err, r)
	}
}

func TestCutOffTraceClaimsNoLeaksOrCrash(t *testing.T) {
	t.Parallel()
	path := traced.Run(t, compileProgram(t, "scenes"), "tiny-launches", "100000").Succeeded(t).Traces[0]
	testenv.Must(t, os.Chmod(path, 0o600))
	testenv.Must(t, os.Truncate(path, 400_000)) // about a fifth of the launches
	r := buildReport(t, path)
	if launches := findByName(t, r.Kernels, "bump").Count; launches > 100000 || len(r.Leaks) > 0 ||
		r.Processes[0].Interrupted() {
		t.Error(formatReport(t, r))
	}
	assertContains(t, formatReport(t, r), "cut off")
}

func TestNothingCaptured(t *testing.T) {
	var out strings.Builder
	testenv.Must(t, reporttext.Summarize(&out, nil))
	assertContains(t, out.String(), "no OpenCL calls were captured")
}

// BenchmarkBuild reads traces of several shapes, and reports the time for each call.
func BenchmarkBuild(b *testing.B) {
	storm, scenes := testenv.Example(b, "callstorm"), compileProgram(b, "scenes")
	for _, argv := range [][]string{
		{storm, "setarg", "1000000"}, {storm, "churn", "500000"}, {storm, "launch", "200000"},
		{scenes, "failures", "500000"}, {scenes, "many-buffers", "500000"},
		{compileProgram(b, "habits"), "poll-busily"},
	} {
		b.Run(argv[1], func(b *testing.B) {
			traces := traced.Run(b, argv...).Succeeded(b).Traces
			var calls uint64
			for b.Loop() {
				calls += buildReport(b, traces...).Calls
			}
			b.ReportMetric(float64(b.Elapsed())/float64(calls), "ns/call")
		})
	}
}

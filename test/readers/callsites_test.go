package readers

import (
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// siteFigures is what the calls from one line did.
type siteFigures struct{ calls, hostTime, measuredTime int64 }

// checkCallSites compares the report with the program's own figures by line, and with pprof and show.
func checkCallSites(t *testing.T, path string, expected map[int]*siteFigures, deviceTime int64) {
	profiled := map[int]map[string]int64{}
	parsed := exportProfile(t, path)
	for _, sample := range parsed.Sample {
		for _, location := range sample.Location {
			line := location.Line[0]
			if line.Function.Name != "step" {
				continue
			} else if profiled[int(line.Line)] == nil {
				profiled[int(line.Line)] = map[string]int64{}
			}
			for i, value := range sample.Value {
				profiled[int(line.Line)][parsed.SampleType[i].Type] += value
			}
		}
	}
	shownTimes := map[int]int64{}
	for _, line := range decodeLines[showStackLine](t, runShow(t, path, show.Options{JSON: true, Stacks: true})) {
		shownTimes[line.CallSite.Line] += line.Duration
	}

	sites := buildReport(t, path).CallSites
	assertEqual(t, "call sites", len(sites), len(expected))
	for _, site := range sites {
		line, figures := site.Frame.Line, expected[site.Frame.Line]
		got := siteFigures{int64(site.Calls), site.HostTime, site.DeviceTime}
		if site.Estimated && site.DeviceTime >= figures.measuredTime {
			got.measuredTime = figures.measuredTime
		}
		assertEqual(t, fmt.Sprint("line ", line), got, *figures)
		assertEqual(t, "host time in show", shownTimes[line], site.HostTime)
		assertEqual(t, "host time in pprof", profiled[line]["host"], site.HostTime)
		// Each shape's estimate is divided into whole nanoseconds, in an order that differs between the readers.
		if difference := profiled[line]["device"] - site.DeviceTime; max(difference, -difference) > int64(site.Commands) {
			t.Errorf("line %d: %d ns on the device in pprof, %d in the report", line, profiled[line]["device"],
				site.DeviceTime)
		}
		deviceTime -= site.DeviceTime
	}
	assertEqual(t, "device time without a call site", deviceTime, 0)
}

type showStackLine struct {
	Duration int64 `json:"duration"`
	CallSite struct {
		Line int `json:"line"`
	} `json:"call_site"`
}

// addCallerStack defines a stack that reaches a line of helper through a line of main.
func addCallerStack(w *tracetest.Writer, line, callerLine int) uint32 {
	return w.AddStack(trace.Stack{Python: []trace.PythonFrame{
		{File: "/src/app.py", Function: "helper", Line: line}, {File: "/src/app.py", Function: "main", Line: callerLine},
	}})
}

func writeLeakingProgram(t *testing.T, callerLines ...int) program {
	t.Helper()
	p := newProgram()
	for _, callerLine := range callerLines {
		p.StackNumber = addCallerStack(p.Writer, 10, callerLine)
		p.CreateBuffer(1024)
		p.StackNumber = addCallerStack(p.Writer, 20, callerLine)
		p.Release(p.CreateBuffer(4096))
		p.StackNumber = addCallerStack(p.Writer, 30, callerLine)
		p.CreateBuffer(16)
		p.StackNumber = addCallerStack(p.Writer, 40, callerLine)
		p.Enqueue(p.newLaunch(), trace.Untimed)
	}
	p.StackNumber = 0
	p.Finish(p.queue)
	return p
}

func describeGroups(groups []report.ObjectGroup) (descriptions []string) {
	for _, group := range groups {
		if !group.CallSite.IsZero() {
			descriptions = append(descriptions, fmt.Sprint(group.CallSite.FormatLocation(), " ", group.Count, " ",
				group.Kind, " ", group.Bytes, group.Kernels))
		}
	}
	return descriptions
}

func TestLeaksAreGroupedByCallSiteOverStacksAndProcesses(t *testing.T) {
	// The two traces give the same stacks different numbers.
	first, second := writeLeakingProgram(t, 1, 2).WriteFile(t), writeLeakingProgram(t, 3, 2, 1).WriteFile(t)
	r := buildReport(t, first, second)
	assertEqual(t, "leaks", describeGroups(r.Leaks),
		[]string{"app.py:10 5 mem 5120 []", "app.py:30 5 mem 80 []", "app.py:40 5 event 0 [blur]"})
	assertEqual(t, "call sites", len(r.CallSites), 4)
	top := r.CallSites[0]
	assertEqual(t, "top call site", fmt.Sprint(top.Frame, top.Calls, top.Functions),
		"app.py:20 (helper) 10 [clCreateBuffer clReleaseMemObject]")
	assertContains(t, formatReport(t, first), "clEnqueueNDRangeKernel of blur  app.py:40 (helper)")

	saved, err := json.Marshal(r)
	testenv.Must(t, err)
	restored, err := report.Read(saved)
	testenv.Must(t, err)
	assertEqual(t, "leaks in the JSON", describeGroups(restored.Leaks), describeGroups(r.Leaks))
}

func TestLiveObjectsOfAKilledProcessAreGroupedByCallSite(t *testing.T) {
	p := writeLeakingProgram(t, 1, 2, 3)
	p.Now += 1e9
	p.Release(p.CreateBuffer(1))
	p.kill()
	groups := buildReport(t, p.WriteFile(t)).Processes[0].LiveObjects
	assertEqual(t, "live objects", describeGroups(groups),
		[]string{"app.py:10 3 mem 3072 []", "app.py:30 3 mem 48 []", "app.py:40 3 event 0 [blur]"})
	assertEqual(t, "latest size", groups[0].History[len(groups[0].History)-1].Bytes, 3072)
}

func TestWrappedTraceKeepsTheCallSitesThatItHas(t *testing.T) {
	p := newProgram()
	p.StackNumber = p.AddCallSite("load", "/src/app.c", 1)
	retired := p.CreateBuffer(100)
	p.RetireRecords()
	p.StackNumber = p.AddCallSite("load", "/src/app.c", 2)
	kept := p.CreateBuffer(10)
	p.AddSnapshot(tracetest.LiveObject{Object: retired, Creator: "clCreateBuffer", Bytes: 100},
		tracetest.LiveObject{Object: kept, Creator: "clCreateBuffer", Bytes: 10})
	leaks := buildReport(t, p.WriteFile(t)).Leaks
	assertEqual(t, "leaks with a call site", describeGroups(leaks), []string{"app.c:2 1 mem 10 []"})
	assertEqual(t, "bytes without one", leaks[0].Bytes, 100)
}

func TestCallSitesBeyondTheBoundAreCounted(t *testing.T) {
	const siteCount = 20_000
	p := newProgram()
	for line := range siteCount {
		p.StackNumber = p.AddCallSite("generated", "/src/generated.py", line+1)
		p.CreateBuffer(8)
	}
	r := buildReport(t, p.WriteFile(t))
	var callCount, leakedBytes uint64
	for _, site := range r.CallSites {
		callCount += site.Calls
	}
	for _, leak := range r.Leaks {
		leakedBytes += leak.Bytes
	}
	assertEqual(t, "call sites", len(r.CallSites), report.MaxCallSites)
	assertEqual(t, "the last stands for the rest", r.CallSites[report.MaxCallSites-1].Frame.IsZero(), true)
	assertEqual(t, "calls and leaked bytes", [2]uint64{callCount, leakedBytes}, [2]uint64{siteCount, 8 * siteCount})
	if len(r.Leaks) > siteCount/2 {
		t.Errorf("%d groups of leaks, expected at most %d", len(r.Leaks), siteCount/2)
	}
}

func TestShowPrintsStacksOnRequest(t *testing.T) {
	p := newProgram()
	p.StackNumber = p.AddStack(trace.Stack{IsTruncated: true, Python: []trace.PythonFrame{
		{File: "/src/app.py", Function: "run\x1b[2J", Line: 7}, {File: "/src/app.py", Function: "main", Line: 9},
	}})
	p.Finish(p.queue)
	path := p.WriteFile(t)
	assertOmits(t, runShow(t, path, show.Options{}), "app.py")
	_, stack, _ := strings.Cut(runShow(t, path, show.Options{Stacks: true}), "clFinish")
	assertContains(t, stack, "\n        > at /src/app.py:7 (run\\x1b[2J)\n          at /src/app.py:9 (main)\n",
		"outer frames were not recorded")
}

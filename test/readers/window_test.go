package readers

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"cltap/exporters/chrome"
	"cltap/exporters/pipeline"
	"cltap/exporters/pprof"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
	"cltap/internal/view/reporttext"
	"cltap/internal/view/show"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const millisecond = 1_000_000

func buildWindowReport(t *testing.T, path string, selection model.Selection) *report.Report {
	t.Helper()
	r, err := report.Build([]string{path}, selection.Resolve([]string{path}, nil), nil)
	testenv.Must(t, err)
	return r
}

func formatWindowReport(t *testing.T, path string, selection model.Selection) string {
	var out strings.Builder
	testenv.Must(t, reporttext.WriteReport(&out, buildWindowReport(t, path, selection), 12))
	return out.String()
}

type recordedLaunch struct {
	start, duration int64
	rangeNames      []string
}

// recordRandomLaunches times every launch. Some complete long after later calls.
func recordRandomLaunches(t *testing.T, random *rand.Rand) (path string, launches []recordedLaunch) {
	p := newProgram()
	var names []string
	var completions []func()
	for range 500 {
		p.Now += random.Int64N(millisecond)
		switch choice := random.IntN(10); {
		case choice == 0 && len(names) < 3:
			names = append(names, []string{"GET /a", "step [1]", "other"}[random.IntN(3)])
			p.BeginRange(names[len(names)-1])
		case choice == 1 && len(names) > 0:
			names = names[:len(names)-1]
			p.EndRange()
		case choice == 2:
			for _, complete := range completions {
				complete()
			}
			completions = nil
		default:
			launch := recordedLaunch{p.Now, 1000 + random.Int64N(9000), slices.Clone(names)}
			id, _ := p.Enqueue(p.newLaunch(), trace.Timed)
			launches = append(launches, launch)
			completions = append(completions, func() {
				p.Now += launch.duration
				p.AddCompletion(id, tracetest.Completion{Queued: launch.start, Start: p.Now - launch.duration, End: p.Now})
			})
		}
	}
	for _, complete := range completions {
		complete()
	}
	return p.WriteFile(t), launches
}

func TestEveryReaderKeepsTheSameWindow(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		path, launches := recordRandomLaunches(t, random)
		paths := []string{path}
		selection := model.Selection{From: 1 + random.Int64N(60*millisecond), To: 150*millisecond + random.Int64N(100*millisecond)}
		selection.Ranges = [][]string{nil, {"get*", "STEP [1]"}}[seed%2]
		window, origin := selection.Resolve(paths, nil), model.FindOrigin(paths)

		var expectedCount int
		var expectedTime int64
		for _, launch := range launches {
			isInRange := selection.Ranges == nil ||
				slices.ContainsFunc(launch.rangeNames, func(name string) bool { return name != "other" })
			if offset := launch.start - origin; isInRange && offset >= selection.From && offset < selection.To {
				expectedCount++
				expectedTime += launch.duration
			}
		}
		if expectedCount == 0 || expectedCount == len(launches) {
			t.Fatalf("seed %d selects %d of %d launches", seed, expectedCount, len(launches))
		}

		kernel := buildWindowReport(t, path, selection).Kernels[0]
		assertEqual(t, "report", [2]int64{int64(kernel.Count), kernel.Device.Total}, [2]int64{int64(expectedCount), expectedTime})
		lines := runShow(t, path, show.Options{Window: window, Commands: true})
		assertEqual(t, "show's calls", strings.Count(lines, "clEnqueueNDRangeKernel("), expectedCount)
		assertEqual(t, "show's commands", strings.Count(lines, "--- blur"), expectedCount)

		var out bytes.Buffer
		_, err := chrome.Write(&out, paths, window, nil)
		testenv.Must(t, err)
		assertEqual(t, "chrome", strings.Count(out.String(), `"cat":"command"`), expectedCount)
		assertEqual(t, "pprof", sumProfileDeviceTime(t, paths, window), expectedTime)
		assertEqual(t, "spans", strings.Count(exportWindowSpans(t, path, window), `"name":"blur"`), expectedCount)
	}
}

func sumProfileDeviceTime(t *testing.T, paths []string, window *model.Window) (total int64) {
	const deviceTimeIndex = 3
	var out bytes.Buffer
	_, err := pprof.Write(&out, paths, window, nil)
	testenv.Must(t, err)
	parsed, err := profile.Parse(&out)
	testenv.Must(t, err)
	for _, sample := range parsed.Sample {
		total += sample.Value[deviceTimeIndex]
	}
	return total
}

// exportWindowSpans also checks that each span's parent is among the spans.
func exportWindowSpans(t *testing.T, path string, window *model.Window) string {
	var out strings.Builder
	exporter := pipeline.New(context.Background(), pipeline.Options{Log: io.Discard, Window: window})
	testenv.Must(t, exporter.AddFile(&out, pipeline.OTLPJSON))
	testenv.Must(t, exporter.Export([]string{path}))
	for _, rest := range strings.Split(out.String(), `"parentSpanId":`)[1:] {
		if id := rest[:len(`"0123456789abcdef"`)]; !strings.Contains(out.String(), `"spanId":`+id) {
			t.Fatalf("the parent span %s is missing", id)
		}
	}
	return out.String()
}

func TestWindowEstimatesFromItsOwnSamples(t *testing.T) {
	p := newProgram()
	warmUpKernel := p.CreateKernel(p.BuildProgram("other source", ""), "initialize")
	p.RunTimed(tracetest.NewLaunch(p.queue, warmUpKernel, 8), 1000)
	for _, duration := range []int64{50_000, 1_000} {
		p.Now += 1000 * millisecond
		for range 10 {
			launch := p.newLaunch()
			launch.SamplePeriod = 10
			p.RunTimed(launch, duration)
			for range 9 {
				p.Enqueue(p.newLaunch(), trace.Skipped)
			}
		}
		p.Finish(p.queue)
	}
	r := buildWindowReport(t, p.WriteFile(t), model.Selection{Last: 500 * millisecond})
	assertEqual(t, "kernels", len(r.Kernels), 1)
	assertEqual(t, "launches", r.Kernels[0].Count, 100)
	assertEqual(t, "device time", r.Kernels[0].Device.Total, 100_000)
}

func TestWindowKeepsTheEndingOfTheWholeRun(t *testing.T) {
	p := newProgram()
	buffer := p.CreateBuffer(64)
	p.Now += 1000 * millisecond
	p.Release(buffer)
	p.BeginCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": p.queue}})
	p.Now += 5000 * millisecond
	p.kill()
	path := p.WriteFile(t)

	early := model.Selection{To: 500 * millisecond}
	assertContains(t, formatWindowReport(t, path, early), "to 500ms", "was killed by SIGKILL", "clFinish(", "in a run of 6")
	assertOmits(t, formatWindowReport(t, path, early), "clReleaseMemObject", "No thread", "mem#1")
	assertEqual(t, "calls of the last second", buildWindowReport(t, path, model.Selection{Last: 1000 * millisecond}).Calls, 1)
	assertContains(t, formatWindowReport(t, path, model.Selection{Ranges: []string{"a\x1b"}}), `a\x1b`, "no OpenCL call began")
}

package pictures

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"cltap/internal/analysis/report"
	"cltap/internal/testenv"
)

type chromeEvent struct {
	Name, Ph, Cat, Cname string
	PID, TID             int
	TS, Dur              float64
	BindID               string `json:"bind_id"`
	FlowIn               bool   `json:"flow_in"`
	FlowOut              bool   `json:"flow_out"`
	Args                 map[string]any
}

func (e chromeEvent) start() int64 { return int64(math.Round(e.TS * 1000)) }
func (e chromeEvent) end() int64   { return e.start() + int64(math.Round(e.Dur*1000)) }

// chrome exports a trace, checks what Perfetto needs of any file, and returns the events by the
// name of their row.
func chrome(t *testing.T, path string) map[string][]chromeEvent {
	t.Helper()
	var file struct{ TraceEvents []chromeEvent }
	testenv.Must(t, json.Unmarshal([]byte(cltap(t, "export", "--format", "chrome", path).Succeeded(t).Stdout), &file))
	slices.SortStableFunc(file.TraceEvents, func(a, b chromeEvent) int {
		return cmp.Or(cmp.Compare(a.start(), b.start()), cmp.Compare(b.end(), a.end()))
	})
	names, ends, arrows, rows := map[int]string{}, map[int][]int64{}, map[string]int{}, map[string][]chromeEvent{}
	for _, event := range file.TraceEvents {
		if event.Name == "thread_name" {
			if names[event.TID] != "" {
				t.Errorf("two rows have the id %d", event.TID)
			}
			names[event.TID] = event.Args["name"].(string)
		}
		if event.Ph == "M" {
			continue
		}
		if names[event.TID] == "" || event.TS < 0 || event.Dur < 0 {
			t.Errorf("on no row, or before time zero: %+v", event)
		}
		open := slices.DeleteFunc(ends[event.TID], func(end int64) bool { return end <= event.start() })
		if len(open) > 0 && (event.end() > open[len(open)-1] || event.Cat == "command") {
			t.Errorf("overlaps its neighbour: %+v", event)
		}
		ends[event.TID] = append(open, event.end())
		switch {
		case event.FlowOut && arrows[event.BindID] == 0, event.FlowIn && arrows[event.BindID] == 1:
			arrows[event.BindID]++
		case event.BindID != "":
			t.Errorf("an arrow is doubled or runs backwards: %+v", event)
		}
		name, _, _ := strings.Cut(names[event.TID], " on ")
		rows[name] = append(rows[name], event)
	}
	for id, ends := range arrows {
		if ends != 2 {
			t.Errorf("arrow %s leads nowhere", id)
		}
	}
	return rows
}

func count(events []chromeEvent, name string) int {
	return len(slices.DeleteFunc(slices.Clone(events), func(e chromeEvent) bool { return e.Name != name }))
}

func TestChrome(t *testing.T) {
	path := scene(t)
	calls, rows := shown(t, "call", path), chrome(t, path)
	seen := 0
	for _, event := range rows["thread"] {
		if event.Cat == "range" {
			continue
		}
		seen++
		call := calls[int(event.Args["call"].(float64))-1]
		if event.TID != call.Thread || event.end()-event.start() != call.Duration || !strings.HasPrefix(event.Name, call.Function) ||
			(event.Cname == "terrible") != (call.Code != 0) || fmt.Sprint(event.Args["size"]) != fmt.Sprint(call.Args["size"]) {
			t.Errorf("%+v differs from %+v", event, call)
		}
		if call.Code != 0 && (event.Args["explanation"] != call.Explanation || count(rows["failures"], call.Function+": "+call.Status) == 0) {
			t.Errorf("not marked as a failure: %+v", event)
		}
	}
	if seen != len(calls) || count(rows["thread"], "frame") != 8 || len(rows["vendor loading"]) != 1 {
		t.Errorf("%d of %d calls, in %+v", seen, len(calls), rows)
	}
	if launch := rows["queue#1"][1].Args["launch"]; !strings.Contains(fmt.Sprint(launch), "mem#") {
		t.Errorf("got the launch %v, expected spin and its buffer", launch)
	}
	for _, queue := range []string{"queue#1", "queue#2"} {
		if count(rows[queue], "spin") != 4 || count(rows[queue], "WriteBuffer") != 4 || !rows[queue][0].FlowIn {
			t.Errorf("%s has %+v", queue, rows[queue])
		}
	}

	t.Run("two processes with one pid", func(t *testing.T) {
		folder := t.TempDir()
		testenv.Must(t, os.Link(path, folder+"/a.cltap"))
		testenv.Must(t, os.Link(path, folder+"/b.cltap"))
		if got := count(chrome(t, folder)["queue#1"], "spin"); got != 8 {
			t.Errorf("%d launches, want 8", got)
		}
	})
}

func TestChromeKeepsOverlappingCommandsApart(t *testing.T) {
	launches := 0
	for _, events := range chrome(t, scene(t, "overlap")) {
		launches += count(events, "spin")
	}
	if launches != 8 {
		t.Errorf("%d launches, want 8", launches)
	}
}

func TestChromeAfterACrash(t *testing.T) {
	if rows := chrome(t, scene(t, "crash")); count(rows["thread"], "clBuildProgram (unfinished)") != 1 {
		t.Errorf("the last call is missing from %+v", rows)
	}
}

// pprof exports a trace, and returns the file and the values of each stack, without the frames of code.
func pprof(t *testing.T, path string) (string, map[string]map[string]int64) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "profile.pb.gz")
	cltap(t, "export", "--format", "pprof", "-o", file, path).Succeeded(t)
	content, err := os.ReadFile(file)
	testenv.Must(t, err)
	parsed, err := profile.ParseData(content)
	testenv.Must(t, err)
	stacks := map[string]map[string]int64{}
	for _, sample := range parsed.Sample {
		var frames []string
		for _, location := range slices.Backward(sample.Location) {
			if location.Mapping.File == "OpenCL" {
				frames = append(frames, location.Line[0].Function.Name)
			}
		}
		key := strings.Join(frames, " > ")
		if stacks[key] == nil {
			stacks[key] = map[string]int64{}
		}
		for i, kind := range parsed.SampleType {
			stacks[key][kind.Type] += sample.Value[i]
		}
	}
	return file, stacks
}

func total(stacks map[string]map[string]int64, kind string) (sum int64) {
	for _, values := range stacks {
		sum += values[kind]
	}
	return sum
}

func lasted(lines []line) (sum int64) {
	for _, l := range lines {
		sum += l.Duration
	}
	return sum
}

func TestPprof(t *testing.T) {
	path := scene(t)
	file, stacks := pprof(t, path)
	calls := shown(t, "call", path)
	for kind, want := range map[string]int64{
		"calls": int64(len(calls)), "failures": int64(len(shown(t, "call", "-e", path))),
		"host": lasted(calls), "device": lasted(shown(t, "command", "--commands", path)),
		"moved": 8 * 16384, "allocated": 2 * 16384,
	} {
		if got := total(stacks, kind); got != want {
			t.Errorf("%s sums to %d, want %d", kind, got, want)
		}
	}
	for _, outer := range []string{"film", markup} {
		if values := stacks["scene > "+outer+" > frame > clEnqueueNDRangeKernel > spin"]; values["calls"] != 4 || values["device"] == 0 {
			t.Errorf("the launches in %s are missing from %v", outer, stacks)
		}
	}

	output, err := exec.Command("go", "tool", "pprof", "-top", "-sample_index=calls", file).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	wantLines(t, string(output), `\AFile: OpenCL$`, `^ +8 .* clFinish$`, `^ +9 .* spin$`, `^ +0 .* 24 .* frame$`)
}

func TestPprofEstimatesSkippedCommandsAsTheReportDoes(t *testing.T) {
	path := record(t, testenv.Setup{Attach: testenv.Proxy}, sceneProgram(t), "sizes")
	_, stacks := pprof(t, path)
	var r report.Report
	testenv.Must(t, json.Unmarshal([]byte(cltap(t, "report", "--json", path).Succeeded(t).Stdout), &r))
	if got, kernel := total(stacks, "device"), r.Kernels[0]; !kernel.Estimated || got != kernel.Device.Total {
		t.Errorf("%d ns in the profile, expected the report's estimate: %+v", got, kernel)
	}
}

func TestPprofBoundsTheNumberOfRanges(t *testing.T) {
	_, stacks := pprof(t, scene(t, "storm", "30000"))
	if got := stacks["scene > (other ranges) > clGetDeviceInfo"]; got["calls"] != 10000 || got["failures"] != 1000 {
		t.Errorf("the ranges beyond the limit hold %v", got)
	}
}

package diff

import (
	"math/rand/v2"
	"slices"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
	"cltap/trace"
)

const millisecond = 1_000_000

// machine simulates runs of 100 launches.
type machine struct {
	random *rand.Rand
	// preemptionShare is the share of launches that lose up to 8 ms to other processes.
	preemptionShare float64
}

func (m machine) simulateRuns(runCount int, getDuration func(launch int) int64) *report.Report {
	sum := &report.Report{RunCount: runCount}
	for range runCount {
		var durations stats.Histogram
		result := trace.RunResult{CPUTime: 1000 * millisecond}
		for launch := range 100 {
			var wait int64
			if m.random.Float64() < m.preemptionShare {
				wait = m.random.Int64N(8 * millisecond)
			}
			result.CPUWait += wait
			durations.Add(int64(float64(getDuration(launch))*(1+0.01*m.random.Float64()))+wait, 1)
		}
		kernel := report.Work{Name: "solve", Count: 100, Device: durations.GetLatency()}
		for percentile := uint64(10); percentile < 100; percentile += 10 {
			kernel.Deciles = append(kernel.Deciles, durations.GetPercentile(percentile))
		}
		sum.Runs = append(sum.Runs, &report.Report{
			Kernels: []report.Work{kernel}, Devices: []report.Device{{Timed: 100}}, RunResult: &result,
			Processes: []report.Process{{Wall: durations.Total}},
		})
	}
	return sum
}

func findChange(d *Diff, name string) Change {
	return d.Changes[slices.IndexFunc(d.Changes, func(c Change) bool { return c.Name == name })]
}

func TestNoiseAndSlowdownsAreToldApart(t *testing.T) {
	getConstant := func(duration int64) func(int) int64 { return func(int) int64 { return duration } }
	// A CPU driver runs a launch on two cores or, twice as long, on one.
	getBimodal := func(slowCount int) func(int) int64 {
		return func(launch int) int64 { return millisecond / 2 << min(slowCount/(launch+1), 1) }
	}
	getSlowTail := func(launch int) int64 { return millisecond * int64(1+10*(launch/90)) }
	for name, test := range map[string]struct {
		loadBefore, loadAfter float64
		before, after         func(int) int64
		isRegression          bool
	}{
		"idle":                     {0, 0, getConstant(millisecond), getConstant(millisecond), false},
		"loaded":                   {0.5, 0.5, getConstant(millisecond), getConstant(millisecond), false},
		"load begins":              {0, 0.5, getConstant(millisecond), getConstant(millisecond), false},
		"load takes a core":        {0.2, 0.3, getBimodal(40), getBimodal(100), false},
		"under the limit":          {0, 0, getConstant(millisecond), getConstant(millisecond * 1.05), false},
		"slower, idle":             {0, 0, getConstant(millisecond), getConstant(millisecond * 1.3), true},
		"slower, loaded":           {0.5, 0.5, getConstant(millisecond), getConstant(millisecond * 1.3), true},
		"slower, and load ends":    {0.5, 0, getConstant(millisecond), getConstant(millisecond * 1.3), true},
		"a tenth of them, tenfold": {0, 0, getConstant(millisecond), getSlowTail, true},
	} {
		for seed := range uint64(20) {
			for _, runCount := range []int{1, 3, 5} {
				random := rand.New(rand.NewPCG(seed, 0))
				d := Compare(machine{random, test.loadBefore}.simulateRuns(runCount, test.before),
					machine{random, test.loadAfter}.simulateRuns(runCount, test.after))
				if failed := d.Judge(0.1, millisecond); len(failed) > 0 != test.isRegression {
					t.Errorf("%s, seed %d, %d runs: %d rows failed, and the kernel has %+v",
						name, seed, runCount, len(failed), findChange(d, "solve").Shift)
				}
			}
		}
	}
}

func newTimedRuns(wallTimes ...int64) *report.Report {
	sum := &report.Report{RunCount: len(wallTimes)}
	for _, wallTime := range wallTimes {
		total := report.Latency{Total: wallTime * millisecond}
		sum.Runs = append(sum.Runs, &report.Report{
			Processes: []report.Process{{Wall: total.Total}},
			Ranges:    []report.Range{{Name: "frame", Count: 1, Latency: total}, {Name: "draw", Depth: 1, Count: 1, Latency: total}},
		})
	}
	return sum
}

func TestWallTimeAndRanges(t *testing.T) {
	for name, test := range map[string]struct {
		before, after []int64
		isRegression  bool
		runsNeeded    int
	}{
		"consistently slower": {[]int64{100, 104, 98, 101, 99}, []int64{130, 128, 133, 131, 129}, true, 0},
		"overlapping":         {[]int64{100, 140, 98, 150, 99}, []int64{130, 100, 133, 131, 101}, false, 10},
		"one outlier":         {[]int64{100, 104, 98, 101, 99}, []int64{900, 100, 101, 99, 102}, false, 0},
		"single runs":         {[]int64{100}, []int64{130}, false, 5},
		"single runs, by far": {[]int64{100}, []int64{400}, true, 0},
	} {
		d := Compare(newTimedRuns(test.before...), newTimedRuns(test.after...))
		d.Judge(0.1, millisecond)
		for _, row := range []string{"wall time", "frame / draw"} {
			c := findChange(d, row)
			if c.Regressed != test.isRegression || c.RunsNeeded != test.runsNeeded || c.After.Low > c.After.Time || c.After.High < c.After.Time {
				t.Errorf("%s: %+v", name, c)
			}
		}
	}
}

func TestIncomparableRuns(t *testing.T) {
	wrap := &report.Wrap{From: 5 * millisecond}
	for name, test := range map[string]struct {
		change                    func(*report.Report)
		changesBoth, isComparable bool
	}{
		"another device":  {func(r *report.Report) { r.Devices[0].Name = "CPU" }, false, false},
		"running":         {func(r *report.Report) { r.Processes[0].Running = true }, false, false},
		"dropped calls":   {func(r *report.Report) { r.Processes[0].Notices = trace.Losses{Dropped: 1}.Notices() }, false, false},
		"cut off":         {func(r *report.Report) { r.Processes[0].Notices = trace.Losses{CutOff: true}.Notices() }, false, false},
		"ended in a call": {func(r *report.Report) { r.Processes[0].InCalls = make([]report.InCall, 1) }, false, false},
		"both crashed":    {func(r *report.Report) { r.Processes[0].Exit = &trace.Exit{Status: 139, Signal: "SIGSEGV"} }, true, false},
		"both stopped":    {func(r *report.Report) { r.Processes[0].Exit = &trace.Exit{Status: 143, Signal: "SIGTERM"} }, true, true},
		"wrapped before the window": {func(r *report.Report) {
			r.Window.From, r.Processes[0].Wrap, r.Processes[0].Notices = 6*millisecond, wrap, trace.Losses{Retired: 1}.Notices()
		}, true, true},
	} {
		var sides [2]*report.Report
		for side := range sides {
			sides[side] = &report.Report{Processes: make([]report.Process, 1), Devices: []report.Device{{Name: "GPU", Timed: 1}}}
			if side == 1 || test.changesBoth {
				test.change(sides[side])
			}
		}
		if reasons := Compare(sides[0], sides[1]).Incomparable; len(reasons) == 0 != test.isComparable {
			t.Errorf("%s: the reasons are %q", name, reasons)
		}
	}
}

func TestCPUTimeNeedsSlowerKernelsOrALargeGrowth(t *testing.T) {
	for name, test := range map[string]struct {
		duration, cpuTime int64
		isRegression      bool
	}{
		"shared core":   {8 * millisecond, 1300 * millisecond, false},
		"slower kernel": {11 * millisecond, 1300 * millisecond, true},
		"slower host":   {8 * millisecond, 2000 * millisecond, true},
	} {
		loaded := machine{rand.New(rand.NewPCG(1, 0)), 1}
		before := loaded.simulateRuns(5, func(int) int64 { return 8 * millisecond })
		after := loaded.simulateRuns(5, func(int) int64 { return test.duration })
		for index, run := range after.Runs {
			run.RunResult.CPUTime = test.cpuTime + int64(index-2)*100*millisecond
		}
		d := Compare(before, after)
		d.Judge(0.1, millisecond)
		total, background := findChange(d, cpuTimeName), findChange(d, backgroundName)
		if (total.Regressed || background.Regressed) != test.isRegression {
			t.Errorf("%s: %+v and %+v", name, total, background)
		}
	}
}

func TestDriftOfBuildsDoesNotHideOrFakeASlowerKernel(t *testing.T) {
	for name, test := range map[string]struct {
		duration, buildTime int64
		isRegression        bool
	}{
		"slower kernel and faster build": {11 * millisecond, 700 * millisecond, true},
		"slower build":                   {8 * millisecond, 1250 * millisecond, false},
	} {
		loaded := machine{rand.New(rand.NewPCG(1, 0)), 1}
		simulateRuns := func(duration, buildTime int64) *report.Report {
			sum := loaded.simulateRuns(5, func(int) int64 { return duration })
			for index, run := range sum.Runs {
				threadTime := buildTime + int64(index-2)*50*millisecond
				run.Processes[0].Threads = []report.Thread{{CPUTime: threadTime}}
				run.RunResult.CPUTime = threadTime + 100*duration
			}
			return sum
		}
		d := Compare(simulateRuns(8*millisecond, 1000*millisecond), simulateRuns(test.duration, test.buildTime))
		if failed := d.Judge(0.1, millisecond); (len(failed) > 0) != test.isRegression {
			t.Errorf("%s: the gate failed %+v", name, failed)
		}
	}
}

package readers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/trace"
)

// mapRangesByPath returns each range under its outer ranges' names and its own, joined by "/".
func mapRangesByPath(r *report.Report) map[string]report.Range {
	ranges := map[string]report.Range{}
	var names []string
	for _, entry := range r.Ranges {
		names = append(names[:entry.Depth], entry.Name)
		ranges[strings.Join(names, "/")] = entry
	}
	return ranges
}

func TestRangesIncludeTheirInnerRanges(t *testing.T) {
	p := newProgram()
	p.RunTimed(p.newLaunch(), 7_000)
	p.BeginRange("film")
	for range 3 {
		p.BeginRange("frame")
		p.RunTimed(p.newLaunch(), 50_000)
		p.Finish(p.queue)
		p.EndRange()
	}
	p.RunTimed(p.newLaunch(), 1_000)
	p.EndRange()
	p.BeginRange("left \x1b open")
	p.Finish(p.queue)
	path := p.WriteFile(t)

	ranges := mapRangesByPath(buildReport(t, path, path))
	for name, expected := range map[string][4]int64{
		"film": {2, 14, 8, 302_000}, "film/frame": {6, 12, 6, 300_000}, "left \x1b open": {2, 2, 0, 0},
	} {
		entry := ranges[name]
		actual := [4]int64{int64(entry.Count), int64(entry.Calls), int64(entry.Commands), entry.DeviceTime}
		assertEqual(t, name+": count, calls, commands and device time", actual, expected)
	}
	text := formatReport(t, path)
	assertContains(t, text, "\n  film ", "\n    frame ", "151 µs", `left \x1b open`, "at least")
	assertOmits(t, text, "\x1b", "~")
}

func TestRangesAgreeWithTheProfile(t *testing.T) {
	for seed := range uint64(10) {
		random, p := rand.New(rand.NewPCG(seed, 0)), newProgram()
		expectedCommands := map[string]uint64{}
		var names []string
		for range 2000 {
			switch choice := random.IntN(20); {
			case choice == 0 && len(names) < 4:
				names = append(names, string(rune('a'+random.IntN(2))))
				p.BeginRange(names[len(names)-1])
			case choice == 1 && len(names) > 0:
				names = names[:len(names)-1]
				p.EndRange()
			default:
				if launch := p.newLaunch(); choice < 6 {
					launch.SamplePeriod = 5
					p.RunTimed(launch, 1000+random.Int64N(1000))
				} else {
					p.Enqueue(launch, trace.Skipped)
				}
				for depth := range names {
					expectedCommands[strings.Join(names[:depth+1], "/")]++
				}
			}
		}
		p.Finish(p.queue)
		path := p.WriteFile(t)

		const deviceTimeIndex = 3
		profileTimes := map[string]int64{}
		for _, sample := range exportProfile(t, path).Sample {
			var names []string
			for _, location := range slices.Backward(sample.Location) {
				if name := location.Line[0].Function.Name; len(name) == 1 {
					names = append(names, name)
					profileTimes[strings.Join(names, "/")] += sample.Value[deviceTimeIndex]
				}
			}
		}
		ranges := mapRangesByPath(buildReport(t, path))
		for name, expected := range expectedCommands {
			assertEqual(t, name+": commands", ranges[name].Commands, expected)
			// Each of up to 30 nodes is rounded to a nanosecond.
			if difference := ranges[name].DeviceTime - profileTimes[name]; max(difference, -difference) > 30 {
				t.Errorf("seed %d, %s: %d ns in the report, %d in the profile",
					seed, name, ranges[name].DeviceTime, profileTimes[name])
			}
		}
	}
}

func TestRangesBeyondTheBoundsAreCountedOnce(t *testing.T) {
	const nameCount, depth = 25_000, 200
	p := newProgram()
	for range depth {
		p.BeginRange("recursive")
	}
	p.Finish(p.queue)
	for range depth {
		p.EndRange()
	}
	for i := range nameCount {
		p.BeginRange(fmt.Sprint("request ", i))
		p.Finish(p.queue)
		p.EndRange()
	}
	r := buildReport(t, p.WriteFile(t))
	var callCount uint64
	for _, entry := range r.Ranges {
		if entry.Depth == 0 {
			callCount += entry.Calls
		}
		if entry.Name == "recursive" && (entry.Count != 1 || entry.Calls != 1) {
			t.Errorf("at depth %d: %d ranges and %d calls, expected 1 and 1", entry.Depth, entry.Count, entry.Calls)
		}
	}
	assertEqual(t, "calls in outermost ranges", callCount, nameCount+1)
	if others := mapRangesByPath(r)[model.OtherRanges]; len(r.Ranges) > 20_001 || others.Count < 5000 {
		t.Errorf("%d rows, and %d ranges among the others", len(r.Ranges), others.Count)
	}
}

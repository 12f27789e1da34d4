package diff

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/analysis/report"
)

// checkComparability fills in Incomparable and Notices.
func (d *Diff) checkComparability(before, after *report.Report) {
	d.checkSide("A", before, d.after)
	d.checkSide("B", after, d.before)
	devicesBefore, devicesAfter := d.before.listDeviceNames(), d.after.listDeviceNames()
	switch hasCommands := len(devicesBefore) > 0 && len(devicesAfter) > 0; {
	case !hasCommands:
	case !slices.Equal(devicesBefore, devicesAfter) && devicesBefore[0] != "" && devicesAfter[0] != "":
		appendOnce(&d.Incomparable, fmt.Sprintf("A ran on %s, and B on %s.",
			strings.Join(devicesBefore, " and "), strings.Join(devicesAfter, " and ")))
	case d.hasTimedRun(true) && d.hasTimedRun(false):
		appendOnce(&d.Incomparable, "Only some of the runs have device times. Use the same --device-time for all.")
	case d.hasTimedRun(false):
		appendOnce(&d.Notices, "No run has device times, so kernels and transfers count only through host times.")
	}
}

func appendOnce(list *[]string, sentence string) {
	if !slices.Contains(*list, sentence) {
		*list = append(*list, sentence)
	}
}

func (d *Diff) checkSide(side string, sum *report.Report, otherRuns runSet) {
	switch {
	case sum.HasIncompleteRuns:
		appendOnce(&d.Incomparable, side+" holds runs of several programs or ranks, and not equally many of each.")
	case sum.RunCount > 1 && len(sum.Runs) != sum.RunCount:
		appendOnce(&d.Incomparable, fmt.Sprintf("%s adds up %d runs, and has the samples of %d.", side, sum.RunCount, len(sum.Runs)))
	}
	otherEndings := otherRuns.collectEndings()
	for _, run := range sum.ListRuns() {
		for _, ending := range listEndings(run) {
			// A service that is stopped in the same way on both sides has not crashed.
			_, isOnBothSides := otherEndings[ending.key]
			if ending.isCrash || ending.isInterruption && !isOnBothSides {
				appendOnce(&d.Incomparable, fmt.Sprintf("In %s, %s.", side, ending.description))
			}
		}
		for _, p := range run.Processes {
			if p.Running && run.Window.To == 0 && run.Window.Last == 0 {
				appendOnce(&d.Incomparable, fmt.Sprintf("In %s, %s is still running.", side, p.GetTitle()))
			}
			if len(p.Notices) == 0 {
				continue
			}
			list := &d.Notices
			if lacksCalls(run, &p) {
				list = &d.Incomparable
			}
			appendOnce(list, fmt.Sprintf("In %s, %s: %s.", side, p.GetTitle(), strings.Join(p.Notices, "; ")))
		}
	}
}

// lossPhrases identify the notices about missing calls, which are all that a released report has to show them.
var lossPhrases = []string{"could not be written", "is cut off", "is damaged"}

// lacksCalls reports whether a process's trace lacks calls of the report's window.
func lacksCalls(run *report.Report, p *report.Process) bool {
	notices := strings.Join(p.Notices, "\n")
	if slices.ContainsFunc(lossPhrases, func(phrase string) bool { return strings.Contains(notices, phrase) }) {
		return true
	}
	if p.Wrap == nil {
		return strings.Contains(notices, "CLTAP_TRACE_LIMIT")
	}
	windowStart := run.Window.From
	if run.Window.Last != 0 {
		windowStart = run.Wall - run.Window.Last
	}
	return run.Start+windowStart < p.Start+p.Wrap.From
}

func hasDeviceTimes(r *report.Report) bool {
	return slices.ContainsFunc(r.Devices, func(d report.Device) bool { return d.Timed > 0 })
}

// hasTimedRun reports whether some run with commands has, or lacks, device times.
func (d *Diff) hasTimedRun(isTimed bool) bool {
	runs := slices.Concat(d.before, d.after)
	// The first release's reports count placeholders as device times.
	lacksClock := slices.ContainsFunc(runs, func(r *report.Report) bool {
		return len(r.Devices) > 0 && !slices.ContainsFunc(r.Devices, func(d report.Device) bool { return !d.NoClock })
	})
	return slices.ContainsFunc(runs, func(r *report.Report) bool {
		return len(r.Devices) > 0 && (hasDeviceTimes(r) && !lacksClock) == isTimed
	})
}

// listDeviceNames returns the sorted names of the devices that got commands. A name that is not known is "".
func (runs runSet) listDeviceNames() (names []string) {
	for _, run := range runs {
		for _, device := range run.Devices {
			names = append(names, device.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

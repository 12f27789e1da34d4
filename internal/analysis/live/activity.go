package live

import (
	"cmp"
	"slices"
	"time"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/trace"
)

const bucketDuration = int64(250 * time.Millisecond)

// activity holds the calls and commands that ended in the window, in buckets of time.
type activity struct {
	// coveredFrom is the time from which the buckets have every event.
	coveredFrom int64
	buckets     []*bucket // oldest first
}

type bucket struct {
	start        int64
	callCount    uint64
	calls        map[callKey]*callTotals // of the calls that have a stack, enqueue or fail
	failures     map[failureKey]*uint64  // on the device
	measurements []measurement
}

type callKey struct {
	function *trace.Function
	stack    *trace.Stack
	shape    *model.Shape
	status   int32
}

type callTotals struct {
	count, skippedCount uint64
	hostTime            int64
}

type failureKey struct {
	function *trace.Function
	stack    *trace.Stack
	status   string
}

type measurement struct {
	shape        *model.Shape
	start, end   int64
	samplePeriod uint64
}

// discardBefore moves the start of the window to the start of the bucket that holds time.
func (a *activity) discardBefore(time int64) {
	start := time - time%bucketDuration
	a.coveredFrom = max(a.coveredFrom, start)
	a.buckets = slices.DeleteFunc(a.buckets, func(b *bucket) bool { return b.start < start })
}

// restartAt takes a gap, before which some calls are missing.
func (a *activity) restartAt(time int64) {
	if time > a.coveredFrom {
		a.coveredFrom, a.buckets = time, nil
	}
}

// findBucket returns nil for a time before the window.
func (a *activity) findBucket(time int64) *bucket {
	if time < a.coveredFrom {
		return nil
	}
	index := len(a.buckets)
	for index > 0 && a.buckets[index-1].start > time {
		index--
	}
	if index > 0 && time-a.buckets[index-1].start < bucketDuration {
		return a.buckets[index-1]
	}
	b := &bucket{start: time - time%bucketDuration, calls: map[callKey]*callTotals{}, failures: map[failureKey]*uint64{}}
	a.buckets = slices.Insert(a.buckets, index, b)
	return b
}

// addCall takes a call, and what it enqueued, which may be nil.
func (a *activity) addCall(call *trace.Call, command *model.Command) {
	b := a.findBucket(call.End)
	if b == nil || call.Discovery || call.Unfinished {
		return
	}
	b.callCount++
	if call.StackNumber == 0 && call.Status == 0 && command == nil {
		return
	}
	key := callKey{function: call.Function, stack: call.GetStack(), status: call.Status}
	if command != nil {
		key.shape = command.Shape
	}
	totals := container.FindOrCreate(b.calls, key)
	totals.count++
	totals.hostTime += call.End - max(call.Start, a.coveredFrom)
	if call.Timing == trace.Skipped {
		totals.skippedCount++
	}
}

func (a *activity) addOutcome(command *model.Command) {
	switch command.Outcome {
	case model.Measured:
		if b := a.findBucket(command.End); b != nil && command.Shape != nil {
			b.measurements = append(b.measurements,
				measurement{command.Shape, command.Start, command.End, command.Call.SamplePeriod})
		}
	case model.Failed, model.Cancelled: // These have no time of their own.
		time := command.Call.End
		if len(a.buckets) > 0 {
			time = max(time, a.coveredFrom, a.buckets[len(a.buckets)-1].start)
		}
		if b := a.findBucket(time); b != nil {
			*container.FindOrCreate(b.failures, failureKey{command.Call.Function, command.Call.GetStack(), command.StatusName})++
		}
	}
}

// describe fills in the rates and shares of a process.
func (a *activity) describe(p *Process, m *model.Model, now int64) {
	p.Window = max(now-a.coveredFrom, 1)
	seconds := time.Duration(p.Window).Seconds()
	sites, errors := map[CallSite]*CallSite{}, map[Error]*Error{}
	addError := func(key Error, count uint64) {
		row := container.FindOrCreate(errors, key)
		key.Rate = row.Rate + float64(count)/seconds
		*row = key
		p.ErrorRate += float64(count) / seconds
	}
	calls := map[callKey]*callTotals{}
	for _, b := range a.buckets {
		p.CallRate += float64(b.callCount) / seconds
		for key, totals := range b.calls {
			sum := container.FindOrCreate(calls, key)
			*sum = callTotals{sum.count + totals.count, sum.skippedCount + totals.skippedCount, sum.hostTime + totals.hostTime}
		}
		for key, count := range b.failures {
			site := symbolize.FindCallSite(key.stack)
			addError(Error{Function: key.function.Name, Status: key.status, IsOnDevice: true, CallSite: site}, *count)
		}
	}
	for key, totals := range calls {
		frame := symbolize.FindCallSite(key.stack)
		if key.status != 0 {
			addError(Error{Function: key.function.Name, Status: m.Reader.Schema.StatusName(key.status), CallSite: frame}, totals.count)
		}
		if !frame.IsZero() {
			site := container.FindOrCreate(sites, CallSite{Frame: frame, Function: key.function.Name})
			site.Frame, site.Function = frame, key.function.Name
			site.CallRate += float64(totals.count) / seconds
			site.HostShare += stats.Ratio(totals.hostTime, p.Window)
		}
	}
	p.CallSites = sortRows(sites, func(a, b CallSite) int {
		return cmp.Or(cmp.Compare(b.HostShare, a.HostShare), cmp.Compare(a.Function, b.Function))
	})
	p.Errors = sortRows(errors, func(a, b Error) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Function, b.Function), cmp.Compare(a.Status, b.Status))
	})
	a.describeCommands(p, m, calls)
}

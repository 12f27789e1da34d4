package pipeline

import (
	"context"
	"errors"
	"math"
	"time"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// errStopped ends the reading of a process that still runs, after Exporter.Stop.
var errStopped = errors.New("stopped")

// forwarder passes the events of one model to one consumer.
type forwarder struct {
	*Exporter
	model        *model.Model
	consumer     consumer
	follow       bool
	awaitsNotes  bool // cltap run will annotate the trace
	eventCount   uint64
	lanePollTime time.Time
}

// forwardAll returns nil when the process has ended and all its events have been passed on.
func (f *forwarder) forwardAll() error {
	pollInterval, polledAt := minPollInterval, time.Now()
	for {
		previousCount := f.eventCount
		err := f.forwardAvailable()
		if err == nil && f.awaitsNotes {
			return f.forwardLateNotes()
		} else if !errors.Is(err, trace.ErrPending) {
			return err
		} else if f.isStopped() && polledAt.UnixNano() > f.stoppedAt {
			f.model.ExpireAwaitedRecords(math.MaxInt64)
			if f.model.Reader.IsIdle() {
				return errStopped
			}
			continue
		}
		if f.eventCount > previousCount {
			pollInterval = minPollInterval
		}
		f.model.ExpireAwaitedRecords(polledAt.UnixNano())
		if err := errors.Join(f.consumer.tick(polledAt, true), f.wait(time.After(pollInterval))); err != nil {
			return err
		}
		pollInterval, polledAt = min(2*pollInterval, maxPollInterval), time.Now()
	}
}

// forwardAvailable passes on the events that have been written so far.
func (f *forwarder) forwardAvailable() error {
	for event := range f.model.Events() {
		call, _ := event.(*trace.Call)
		if call != nil && call.Status != 0 && f.run != "" {
			f.awaitsNotes = f.awaitsNotes || call.Status == -1001 || call.StatusName() == "CL_INVALID_PLATFORM"
		}
		if err := f.consumer.add(event); err != nil {
			return err
		}
		if f.eventCount++; f.eventCount%clockCheckInterval != 0 {
			continue
		}
		if f.follow && call != nil && f.isStopped() && call.End > f.stoppedAt && f.model.Reader.Running() {
			return errStopped
		}
		now := time.Now()
		if now.Sub(f.lanePollTime) >= maxPollInterval {
			f.lanePollTime = now
			if err := f.model.Reader.PollIdleLanes(); err != nil {
				return err
			}
		}
		if err := errors.Join(f.consumer.tick(now, false), context.Cause(f.ctx)); err != nil {
			return err
		}
	}
	return f.model.Reader.Err()
}

// forwardLateNotes waits for the run to end, and passes on what it then noted about the process.
func (f *forwarder) forwardLateNotes() error {
	if err := errors.Join(f.consumer.pause(true), f.wait(nil)); err != nil {
		return err
	}
	notes, err := trace.Annotations(f.model.Reader.Path)
	for _, note := range notes {
		err = errors.Join(err, f.consumer.add(f.model.Apply(note)))
	}
	return err
}

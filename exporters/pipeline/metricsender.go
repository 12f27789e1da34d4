package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"cltap/exporters/metrics"
	"cltap/exporters/otlp"
	"cltap/internal/text"
)

// maxQueuedSnapshots is how many snapshots of one process may wait for the destination.
const maxQueuedSnapshots = 16

// metricRequest is a snapshot on its way to the destination.
type metricRequest struct {
	Snapshot *metrics.Snapshot `json:"snapshot"`
	IsFinal  bool              `json:"final"`

	isLive     bool // the process was still running
	isBaseline bool // an earlier export has sent these totals
}

// metricState is the checkpoint of one trace's metrics.
type metricState struct {
	// These describe the last request that the destination accepted. Accepted is nil once IsFinal is set.
	Time     int64             `json:"time"`
	IsFinal  bool              `json:"final"`
	Accepted *metrics.Snapshot `json:"accepted,omitempty"`
	// Unanswered is a request of deltas that may or may not have arrived. It is sent again unchanged, since a back end
	// can recognize a repeated point, but not one that overlaps another.
	Unanswered metricRequest `json:"unanswered,omitzero"`
}

func (s *metricState) isFinalTaken() bool { return s.IsFinal || s.Unanswered.IsFinal }

func (s *metricState) getLatestSnapshot() *metrics.Snapshot {
	if s.Unanswered.Snapshot != nil {
		return s.Unanswered.Snapshot
	}
	return s.Accepted
}

// metricSender sends the snapshots of one process in order, on a goroutine of its own, so that a slow destination does
// not delay the counting. Each is encoded against the last that was accepted, so a refused one loses no count.
type metricSender struct {
	meter     *meter
	queue     chan metricRequest
	done      chan struct{}
	isStopped atomic.Bool

	// The goroutine owns these until done is closed.
	encoder      metrics.Encoder
	checkpoint   *checkpointFile
	state        metricState
	hasDelivered bool
	err          error // of the last request
}

func startMetricSender(m *meter, encoder metrics.Encoder, checkpoint *checkpointFile, state metricState) *metricSender {
	s := &metricSender{
		meter: m, queue: make(chan metricRequest, maxQueuedSnapshots), done: make(chan struct{}),
		encoder: encoder, checkpoint: checkpoint, state: state,
	}
	if state.Unanswered.Snapshot != nil {
		s.enqueue(state.Unanswered)
	}
	go func() {
		defer close(s.done)
		for request := range s.queue {
			if request.isBaseline {
				s.state.Accepted = request.Snapshot
			} else if !s.isStopped.Load() {
				s.isStopped.Store(!s.deliver(request))
			}
		}
	}()
	return s
}

func (s *metricSender) enqueue(request metricRequest) { s.queue <- request }

func (s *metricSender) isFull() bool { return len(s.queue) == cap(s.queue) }

// checkStopped returns errSkip once no further request will be tried.
func (s *metricSender) checkStopped() error {
	if s.isStopped.Load() {
		return errSkip
	}
	return nil
}

// deliver reports whether later requests are to be tried.
func (s *metricSender) deliver(request metricRequest) bool {
	if s.encoder.IsDelta {
		s.state.Unanswered = request
		s.saveState()
	}
	s.err = s.send(request.Snapshot)
	refusal, isRefused := errors.AsType[*otlp.Refusal](s.err)
	switch {
	case s.err == nil, isRefused && refusal.Partial && refusal.Rejected == 0:
		s.err = nil
	case isRefused && refusal.Partial:
		s.err = fmt.Errorf("it rejected %s: %w", text.Plural(refusal.Rejected, "point"), refusal)
	case isRefused:
		return s.handleRefusal(request, refusal)
	default:
		return false
	}
	s.hasDelivered = true
	s.state = metricState{Time: request.Snapshot.Time, IsFinal: request.IsFinal}
	if !request.IsFinal {
		s.state.Accepted = request.Snapshot
	}
	s.saveState()
	return true
}

// handleRefusal reports whether later requests are to be tried.
func (s *metricSender) handleRefusal(request metricRequest, refusal *otlp.Refusal) bool {
	if s.state.Unanswered.Snapshot != nil {
		s.state.Unanswered = metricRequest{}
		s.saveState()
	}
	if request.isLive && !refusal.Unsupported {
		s.meter.exporter.warn(fmt.Sprintf("%s refused metrics: %v", s.meter.client.Address(), refusal))
		return true
	}
	return s.hasDelivered
}

func (s *metricSender) send(snapshot *metrics.Snapshot) error {
	previous := s.state.Accepted
	// Snapshots are at most two intervals apart unless the process made no call between them.
	zeroTime := max(s.state.Time, snapshot.Time-2*s.meter.interval)
	if zeros := s.encoder.EncodeZeros(snapshot, previous, zeroTime); zeros != nil && s.meter.isRemote() {
		// The totals are still valid if the destination refuses these.
		err := s.meter.send(zeros)
		if refusal, isRefused := errors.AsType[*otlp.Refusal](err); err != nil && (!isRefused || refusal.Unsupported) {
			return err
		}
	}
	return s.meter.send(s.encoder.Encode(snapshot, previous))
}

func (s *metricSender) saveState() {
	if s.checkpoint == nil {
		return
	}
	content, err := json.Marshal(s.state)
	if err == nil {
		err = s.checkpoint.Save(content)
	}
	if err != nil {
		s.meter.exporter.warn("cannot record which metrics were sent: " + err.Error())
	}
}

// close waits for the queued requests.
func (s *metricSender) close() {
	close(s.queue)
	<-s.done
	s.checkpoint.Close()
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	if s.err != nil {
		s.meter.err = s.err
	} else if s.hasDelivered {
		s.meter.processCount++
	}
}

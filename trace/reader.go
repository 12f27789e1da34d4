package trace

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"cltap/internal/text"
	"cltap/trace/format"
)

// Reader streams the events of one trace file. It holds one chunk for each lane in memory.
type Reader struct {
	Path    string
	Process Process
	Schema  *Schema
	// OnProgress, if set, is called for each chunk with the bytes that have been read, and about how many there are.
	OnProgress func(done, total int64)

	file   *file
	names  *names
	live   bool // the process was running when the reader last looked
	follow bool
	state  func() error // what to do when no lane has an event

	lanes      map[uint32]*lane
	knownLanes uint32
	ready      []*lane // a heap of the lanes that have an event, by its time
	secondTime int64   // ready[0] stays first until its time passes this
	taken      bool    // the event of ready[0] has been returned
	queued     []Event // goes out before anything in ready
	commands   commands
	latest     int64 // the process is known to have lived until then
	callCount  uint64
	isGrouped  []bool // see GroupCalls
	group      CallGroup
	err        error // that ended Events

	losses         Losses
	latestLossTime int64
	copies         []*Reader // from Reopen
	done           int64
}

// Open opens a trace file.
func Open(path string) (*Reader, error) {
	f, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	r := &Reader{
		Path: path, file: f, lanes: map[uint32]*lane{},
		commands: commands{
			waiting: map[uint64]*Call{}, early: map[uint64]stamps{}, clocks: map[uint64]*deviceClock{},
		},
	}
	if r.Process, r.Schema, err = f.readDescription(); err != nil {
		f.Close()
		return nil, err
	}
	r.names, r.state, r.latest = newNames(r.Schema, f.header.Version), r.poll, r.Process.Start
	return r, nil
}

// Close releases the file. Clones of calls stay valid.
func (r *Reader) Close() error {
	err := r.file.Close()
	for _, reader := range r.copies {
		err = errors.Join(err, reader.Close())
	}
	return err
}

// Reopen returns another reader of the trace, from its start. Close closes that too.
func (r *Reader) Reopen() (*Reader, error) {
	reader, err := Open(r.Path)
	if err != nil {
		return nil, err
	}
	reader.follow, r.copies = r.follow, append(r.copies, reader)
	if reader.file.header.ID != r.file.header.ID {
		return nil, fmt.Errorf("%s has been replaced by another trace", r.Path)
	}
	return reader, nil
}

// Follow makes Next return ErrPending, not io.EOF, for as long as the process runs. Call it
// before the first Next.
func (r *Reader) Follow() { r.follow = true }

// Running reports whether the traced process is still alive.
func (r *Reader) Running() bool {
	return r.file.readHeader() == nil && r.file.header.Finished == 0 && r.file.isBeingWritten()
}

// Events yields what Next returns. Err then says why it stopped. After ErrPending it may be called again.
func (r *Reader) Events() iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for {
			event, err := r.Next()
			if err != nil || !yield(event) {
				r.err = err
				return
			}
		}
	}
}

// Err returns the error that ended Events, or nil at the end of the trace.
func (r *Reader) Err() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

// OpenCalls yields the calls that were in progress at the time of the latest event. Only their inputs are set.
func (r *Reader) OpenCalls() iter.Seq[*Call] {
	return func(yield func(*Call) bool) {
		if len(r.ready) == 0 {
			return
		}
		now := r.ready[0].time
		for _, l := range r.lanes {
			depth := l.depth
			// Any other lane has been read ahead, up to the exit of its next call.
			c, isCall := l.event.(*Call)
			if isCall && c.Number == 0 && depth < len(l.stack) && c == &l.stack[depth] {
				depth++
			}
			for i := range depth {
				if l.stack[i].Start <= now && !yield(&l.stack[i]) {
					return
				}
			}
		}
	}
}

// Next returns the next event of any thread, in the order in which they ended. What never ended
// comes last, and then io.EOF. A *Call or *Command is valid until the next call of Next.
func (r *Reader) Next() (Event, error) {
	for {
		if r.taken {
			l := r.ready[0]
			if l.isAtCallOf(r.isGrouped) && len(r.queued) == 0 && l.readCallGroup(&r.group, r.isGrouped, r.secondTime) {
				r.callCount += uint64(len(r.group.Calls))
				r.group.LastNumber = r.callCount
				return &r.group, nil
			}
			r.taken = false
			hasEvent := l.readShortCall(r.Schema.Functions)
			if !hasEvent {
				var err error
				if hasEvent, err = r.advance(l); err != nil {
					return nil, r.fail(err)
				}
			}
			if !hasEvent {
				r.retire()
				r.sink(0)
			} else if l.time > r.secondTime {
				r.sink(0)
			} else if c, isCall := l.event.(*Call); isCall && c.Timing != Timed && len(r.queued) == 0 {
				r.taken = true // the usual case, which the code below would handle more slowly
				r.numberCall(c)
				return c, nil
			}
		}
		if len(r.queued) > 0 {
			event := r.queued[0]
			r.queued[0], r.queued = nil, r.queued[1:]
			if c, isCall := event.(*Call); isCall {
				r.numberCall(c)
			}
			return event, nil
		} else if len(r.ready) == 0 {
			if err := r.state(); err != nil {
				return nil, err
			}
			continue
		}
		l := r.ready[0]
		r.taken = true
		switch event := l.event.(type) {
		case *Call:
			r.numberCall(event)
			if event.Timing != Timed {
				return event, nil
			}
			event = event.Clone()
			if command := r.commands.enqueued(event); command != nil {
				r.queued = append(r.queued, command)
			}
			return event, nil
		case *Gap:
			r.callCount += event.CallCount
		}
		if l.event != nil {
			return l.event, nil
		}
		if command := r.commands.completed(l.stamps, r.isRetired(l.stamps.call)); command != nil {
			return command, nil
		}
	}
}

func (r *Reader) isRetired(call ID) bool {
	l := r.lanes[call.Lane]
	return l != nil && call.Index < l.firstIndex
}

// GetCallCount returns the Number of the latest call, plus the calls of the gaps since.
func (r *Reader) GetCallCount() uint64 { return r.callCount }

func (r *Reader) numberCall(c *Call) {
	r.callCount++
	c.Number = r.callCount
}

// fail makes err the answer to every later Next.
func (r *Reader) fail(err error) error {
	r.ready, r.queued, r.state = nil, nil, func() error { return err }
	return err
}

// retire takes the first lane, which has no more events for now, off the heap.
func (r *Reader) retire() {
	l, last := r.ready[0], len(r.ready)-1
	l.keepOpenCalls()
	l.buffer, l.position = nil, 0
	r.ready[0], r.ready = r.ready[last], r.ready[:last]
}

// sink restores the heap below i. container/heap would cost more than decoding a call does.
func (r *Reader) sink(i int) {
	h := r.ready
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].time < h[child].time {
			child++
		}
		if h[i].time <= h[child].time {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	r.secondTime = math.MaxInt64
	for child := 1; child < min(len(h), 3); child++ {
		r.secondTime = min(r.secondTime, h[child].time)
	}
}

// poll looks for events in every lane.
func (r *Reader) poll() error {
	// Ask first: what a process wrote before it was found gone is then sure to be read.
	if r.live = r.Running(); r.live && !r.follow {
		r.latest = max(r.latest, time.Now().UnixNano())
	}
	if err := r.advanceIdleLanes(); err != nil {
		return err
	}
	r.sink(0)
	if !r.follow || !r.live {
		r.state = r.finish
	} else if len(r.ready)+len(r.queued) == 0 {
		return ErrPending
	}
	return nil
}

func (r *Reader) findLanes() error {
	if !r.live || r.file.header.Lanes != r.knownLanes || len(r.lanes) == 0 {
		r.knownLanes = r.file.header.Lanes
		found, err := r.scan(func(h format.ChunkHeader) bool { return r.lanes[h.Lane] == nil })
		if err != nil {
			return err
		}
		for id, e := range found {
			r.lanes[id] = &lane{id: id, last: e.last}
			r.enterChunk(r.lanes[id], e.first, true)
		}
	}
	return r.readNames()
}

func (r *Reader) readNames() error { return r.readNotes(r.lanes[namesLane]) }

// readNotes reads all there is of a lane that belongs to no thread.
func (r *Reader) readNotes(l *lane) error {
	for l != nil {
		if ok, err := r.advance(l); !ok || err != nil {
			return err
		}
		if note, ok := l.event.(*Note); ok {
			r.queued, r.latest = append(r.queued, note), max(r.latest, note.Time)
		}
	}
	return nil
}

// finish queues what was added after the process ended, and what never ended.
func (r *Reader) finish() error {
	if err := r.readNotes(r.lanes[annotationLane]); err != nil {
		return r.fail(err)
	}
	for _, l := range r.lanes {
		r.latest = max(r.latest, l.time)
	}
	for _, id := range slices.Sorted(maps.Keys(r.lanes)) {
		r.abandon(r.lanes[id], r.latest)
	}
	r.queued = r.commands.unfinished(r.queued)
	h := &r.file.header
	if last := h.Slots - 1; h.Slots > 0 && !r.live && r.file.size < r.file.offset(last)+int64(chunkHeaderSize) {
		r.losses.CutOff = true
	}
	if r.losses.Dropped += h.Dropped; r.losses.Dropped > 0 {
		r.losses.Reason = r.file.getDropReason()
	}
	r.losses.Unnamed = h.Unnamed
	r.state = func() error { return io.EOF }
	return nil
}

// Losses says what the trace lacks. It is complete once Next has returned io.EOF.
func (r *Reader) Losses() Losses { return r.losses }

// GetLatestLossTime returns a time before which calls are known to be missing, or 0. It may lie ahead of the
// latest event.
func (r *Reader) GetLatestLossTime() int64 { return r.latestLossTime }

// Notices words the losses for a person, one sentence for each kind.
func (l Losses) Notices() (notices []string) {
	if l.Retired > 0 {
		notices = append(notices,
			"the size limit (CLTAP_TRACE_LIMIT) let go of the oldest "+text.Plural(l.Retired, "call"))
	}
	if l.Dropped > 0 {
		notices = append(notices, text.Plural(l.Dropped, "call")+" could not be written: "+l.Reason)
	}
	if l.Unnamed > 0 {
		notices = append(notices, "the trace had no space for the names of "+text.Plural(l.Unnamed, "object"))
	}
	if l.TooDeep > 0 {
		notices = append(notices, "the reader left out "+text.Plural(l.TooDeep, "call")+" nested over 10,000 deep")
	}
	if l.CutOff {
		notices = append(notices, "the trace is cut off, and was read up to the cut")
	}
	return notices
}

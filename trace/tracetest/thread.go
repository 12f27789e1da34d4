package tracetest

import (
	"cmp"

	"cltap/trace"
	"cltap/trace/format"
)

// DefaultDuration is the duration of a call that states none, in nanoseconds.
const DefaultDuration = 1000

// Thread writes the records of one thread. Each call advances the Writer's clock.
type Thread struct {
	*Writer
	// StackNumber is the stack of each call that states none, such as those of CreateBuffer and Finish.
	StackNumber uint32

	lane *lane
}

// NewThread adds a thread to the trace.
func (w *Writer) NewThread() *Thread { return &Thread{Writer: w, lane: w.addLane()} }

// Call describes a call. The fields are those of trace.Call.
type Call struct {
	Function     string
	Args         Args
	Duration     int64
	Status       int32
	Timing       trace.Timing
	SamplePeriod uint64 // of a Timed call; 1 if left out
	Bytes        uint64
	Freed        bool
	StackNumber  uint32 // from AddStack or AddCallSite; the Thread's StackNumber if left out
}

// AddCall writes a whole call.
func (t *Thread) AddCall(call Call) trace.ID {
	id := t.BeginCall(call)
	t.EndCall(call)
	return id
}

// BeginCall writes the entry of a call. Without EndCall, it is unfinished.
func (t *Thread) BeginCall(call Call) trace.ID {
	index, isKnown := t.functions[call.Function]
	if !isKnown {
		panic("tracetest: the schema has no function " + call.Function)
	}
	id := trace.ID{Lane: t.lane.id, Index: t.lane.callCount + t.lane.rangeCount}
	function, stackNumber := t.schema.Functions[index], uint64(cmp.Or(call.StackNumber, t.StackNumber))
	var payload []byte
	if function.HasStack {
		payload = appendNumbers(nil, stackNumber)
	}
	t.lane.appendRecord(format.OpEnter+format.Op(index), t.Now, t.appendArgs(payload, function, call.Args, false))
	t.lane.callCount++
	if !function.HasStack && stackNumber != 0 {
		t.lane.appendRecord(format.OpExtension, t.Now, appendNumbers(nil, format.ExtensionCallStack, stackNumber))
	}
	return id
}

// EndCall writes the exit of the innermost open call, call.Duration from now.
func (t *Thread) EndCall(call Call) {
	outcome := call.Bytes<<format.BytesShift | uint64(call.Timing)
	if call.Freed {
		outcome |= format.FreedBit
	}
	payload := appendNumbers(nil, uint64(uint32(-call.Status)), outcome)
	if call.Timing == trace.Timed {
		payload = appendNumbers(payload, cmp.Or(call.SamplePeriod, 1))
	}
	t.Now += cmp.Or(call.Duration, DefaultDuration)
	payload = t.appendArgs(payload, t.schema.Functions[t.functions[call.Function]], call.Args, true)
	t.lane.appendRecord(format.OpExit, t.Now, payload)
}

// Completion is what a driver reports of a command. The times are on the device's clock.
type Completion struct {
	Status             int32
	Queued, Start, End int64
}

// AddCompletion writes the record of a Timed call's command, at the current time.
func (t *Thread) AddCompletion(call trace.ID, c Completion) {
	wait := uint64(c.Start - c.Queued)
	t.lane.appendRecord(format.OpCommand, t.Now, appendNumbers(nil,
		uint64(call.Lane), call.Index, uint64(uint32(-c.Status)), uint64(c.Queued), wait, wait, uint64(c.End-c.Queued)))
}

// BeginRange opens a range, as cltap.h does.
func (t *Thread) BeginRange(name string) {
	t.lane.appendRecord(format.OpRangeBegin, t.Now, []byte(name))
	t.lane.rangeCount++
}

// EndRange closes the innermost range.
func (t *Thread) EndRange() { t.lane.appendRecord(format.OpRangeEnd, t.Now, nil) }

// LiveObject is an entry of a snapshot.
type LiveObject struct {
	trace.Object
	Creator string
	Bytes   uint64
}

// AddSnapshot writes a snapshot of the live objects.
func (t *Thread) AddSnapshot(objects ...LiveObject) {
	payload := appendNumbers(nil, format.ExtensionSnapshot)
	for _, object := range objects {
		payload = appendNumbers(t.appendHandle(payload, object.Object), uint64(t.functions[object.Creator]),
			object.Bytes)
	}
	t.lane.appendRecord(format.OpExtension, t.Now, payload)
}

// RetireRecords drops all that the thread has written so far, as the size limit does.
func (t *Thread) RetireRecords() {
	t.lane.chunks = nil
	t.lane.startChunk(format.StartsRecord)
}

package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"

	"cltap/trace/format"
)

// lane turns the records of one lane into events.
type lane struct {
	id uint32
	cursor
	last format.ChunkHeader // the newest chunk when the lane was found

	buffer   []byte
	position int
	offset   int64 // of the buffer in the file
	cut      bool  // the file ends inside the buffer's last record
	parts    []byte
	headless bool // the next whole record began in a chunk that is gone

	time          int64
	thread        int
	calls, ranges uint64
	firstIndex    uint64 // of the oldest call that the trace still has
	stack         []Call // calls nest when a driver runs a callback
	depth         int
	excessDepth   uint64 // open calls beyond maxDepth
	gap           *Gap   // to be returned before the next record
	discovery     bool
	parent        string
	inner         *Range
	openRanges    int

	// The lane's next event, which ended at time. For a command, event is nil.
	event  Event
	stamps stamps
}

// keepOpenCalls detaches the calls that have not ended from the buffer.
func (l *lane) keepOpenCalls() {
	for i := range l.stack[:l.depth] {
		l.stack[i].entry = bytes.Clone(l.stack[i].entry)
	}
}

// readShortCall is a fast path of advance for most calls: an entry that is directly followed by its exit,
// both with short heads.
func (l *lane) readShortCall(functions []*Function) bool {
	b := l.buffer[l.position:]
	op, entryEnd, elapsed, entryStart := parseShortRecordHead(b)
	index := op - int(format.OpEnter)
	isInRecord := l.parts != nil || l.headless
	if index < 0 || index >= len(functions) || entryEnd > len(b) || l.depth >= len(l.stack) || isInRecord {
		return false
	}
	rest := b[entryEnd:]
	op, exitEnd, duration, exitStart := parseShortRecordHead(rest)
	if op != int(format.OpExit) || exitEnd > len(rest) {
		return false
	}
	l.position += entryEnd + exitEnd
	l.time += elapsed
	l.enter(functions[index], b[entryStart:entryEnd])
	l.time += duration
	l.exit(rest[exitStart:exitEnd])
	return true
}

// parseShortRecordHead returns the op -1 unless b starts with an op and a size of one byte, and a time of one or two.
func parseShortRecordHead(b []byte) (op, payloadEnd int, elapsed int64, payloadStart int) {
	if len(b) < 4 || b[0]|b[1]|b[2]&b[3] >= 0x80 {
		return -1, 0, 0, 0
	} else if b[2] < 0x80 {
		return int(b[0]), 3 + int(b[1]), int64(b[2]), 3
	}
	return int(b[0]), 4 + int(b[1]), int64(b[2]&0x7f) | int64(b[3])<<7, 4
}

// advance reads up to the lane's next event, and reports whether there is one.
func (r *Reader) advance(l *lane) (bool, error) {
	for {
		b := l.buffer[l.position:]
		if len(b) == 0 {
			ok, err := r.load(l)
			if l.gap != nil && err == nil {
				l.event, l.gap = l.gap, nil
				return true, nil
			} else if !ok || err != nil {
				return false, err
			}
			continue
		}
		op, size, elapsed, headSize := parseRecordHead(b)
		if headSize == 0 || size > uint64(len(b)-headSize) {
			if !l.cut {
				return false, r.damagedRecord(l, "a record runs past the end of its chunk")
			}
			l.position = len(l.buffer)
			continue
		}
		payload := b[headSize : headSize+int(size)]
		l.position += headSize + int(size)
		l.time += int64(elapsed)
		if l.parts != nil || l.headless || format.Op(op) == format.OpPart {
			if len(l.parts) > maxRecord {
				return false, r.damagedRecord(l, "a record is longer than any that cltap writes")
			}
			if payload = l.join(format.Op(op), payload); payload == nil {
				continue
			}
		}
		switch {
		case format.Op(op) >= format.OpEnter:
			if op -= uint64(format.OpEnter); op >= uint64(len(r.Schema.Functions)) {
				return false, r.damagedRecord(l, "a call is of a function that the schema lacks")
			} else if l.depth == len(l.stack) {
				if l.depth == maxDepth {
					l.excessDepth++
					l.calls++
					continue
				}
				l.stack = append(l.stack, Call{ID: ID{Lane: l.id}, names: r.names})
			}
			l.enter(r.Schema.Functions[op], payload)
		case format.Op(op) == format.OpExit:
			if l.excessDepth > 0 {
				l.excessDepth--
				r.losses.TooDeep++
			} else if l.depth > 0 { // or it began before a fork, or in a retired chunk
				l.exit(payload)
				return true, nil
			}
		default:
			if ok, err := r.rareRecord(l, format.Op(op), payload); ok || err != nil {
				return ok, err
			}
		}
	}
}

// parseRecordHead returns a size of 0 if b does not start with three numbers.
func parseRecordHead(b []byte) (op, size, elapsed uint64, headSize int) {
	var numbers [3]uint64
	for i := range numbers {
		number, n := binary.Uvarint(b[headSize:])
		if n <= 0 {
			return 0, 0, 0, 0
		}
		numbers[i], headSize = number, headSize+n
	}
	return numbers[0], numbers[1], numbers[2], headSize
}

func (r *Reader) damagedRecord(l *lane, why string) error {
	return r.file.damaged(l.offset+int64(l.position), "%s", why)
}

// join gathers the parts of a long record, and returns its payload once it is whole.
func (l *lane) join(op format.Op, payload []byte) []byte {
	if l.parts = append(l.parts, payload...); op == format.OpPart {
		return nil
	}
	whole, headless := l.parts, l.headless
	if l.parts, l.headless = nil, false; headless {
		return []byte{} // the record keeps its place among the others, without its values
	}
	return whole
}

func (l *lane) enter(f *Function, payload []byte) {
	c := &l.stack[l.depth]
	l.depth++
	c.Index, c.Function, c.Thread, c.Start = l.calls+l.ranges, f, l.thread, l.time
	c.Discovery, c.Parent, c.Range = l.discovery, l.parent, l.inner
	c.StackNumber = 0
	if f.HasStack {
		var stackNumber uint64
		stackNumber, payload = uvarint(payload)
		c.StackNumber = uint32(stackNumber)
	}
	c.entry, c.facts = payload, c.facts[:0]
	l.calls++
	l.discovery = false
}

func (l *lane) exit(payload []byte) {
	l.depth--
	c := &l.stack[l.depth]
	l.event, c.End, c.Number = c, l.time, 0
	if len(payload) == 0 { // a success with no outputs
		c.Status, c.Timing, c.SamplePeriod, c.Freed, c.Bytes, c.exit = 0, Untimed, 0, false, 0, c.exit[:0]
		return
	}
	status, payload := uvarint(payload)
	outcome, payload := uvarint(payload)
	c.Timing, c.SamplePeriod = Timing(outcome%format.FreedBit), 0
	if c.Timing == Timed && c.names.version > 1 {
		c.SamplePeriod, payload = uvarint(payload)
	}
	c.Status, c.exit = -int32(status), payload
	c.Freed, c.Bytes = outcome&format.FreedBit != 0, outcome>>format.BytesShift
}

// rareRecord handles what is neither an entry nor an exit, and reports whether it is an event.
func (r *Reader) rareRecord(l *lane, op format.Op, payload []byte) (bool, error) {
	switch op {
	case format.OpThread: // the lane's last thread has ended, whatever it had open
		thread, _ := uvarint(payload)
		r.abandon(l, l.time)
		l.thread, l.parent = int(thread), ""
	case format.OpDiscovery:
		l.discovery = true
	case format.OpFact:
		if !r.names.addDeviceFact(payload) && l.depth > 0 {
			c := &l.stack[l.depth-1]
			c.facts = append(c.facts, payload...)
		}
	case format.OpCommand:
		l.event, l.stamps = nil, parseStamps(payload, l.time)
		return true, nil
	case format.OpLabel:
		r.names.addLabel(payload)
	case format.OpNote:
		note := new(Note)
		if err := json.Unmarshal(payload, note); err != nil {
			return false, r.damagedRecord(l, "a note: "+err.Error())
		}
		l.event = note
		return true, nil
	case format.OpParent:
		l.parent = string(payload)
	case format.OpRangeBegin:
		id := ID{l.id, l.calls + l.ranges}
		if l.ranges, l.openRanges = l.ranges+1, l.openRanges+1; l.openRanges <= maxDepth {
			l.inner = &Range{
				ID: id, Name: string(payload), Thread: l.thread, Start: l.time, Parent: l.parent, Outer: l.inner,
			}
		}
	case format.OpRangeEnd:
		if l.openRanges = max(0, l.openRanges-1); l.inner != nil && l.openRanges < maxDepth {
			l.inner.End = l.time
			l.event, l.inner = l.inner, l.inner.Outer
			return true, nil
		}
	case format.OpExtension:
		return r.readExtension(l, payload)
	default:
		return false, r.damagedRecord(l, "a record is of no known kind")
	}
	return false, nil
}

// countRecursiveCalls returns how many of the innermost open calls are of one function.
func (l *lane) countRecursiveCalls() (count int) {
	for count < l.depth && l.stack[l.depth-1-count].Function == l.stack[l.depth-1].Function {
		count++
	}
	return count
}

// abandon queues the lane's open calls and ranges as unfinished, innermost first.
func (r *Reader) abandon(l *lane, end int64) {
	for ; l.depth > 0; l.depth-- {
		var recursionDepth uint64
		if count := l.countRecursiveCalls(); count >= minRecursionDepth || l.excessDepth > 0 {
			recursionDepth = uint64(count) + l.excessDepth
			l.depth, l.excessDepth = l.depth-count+1, 0
		}
		c := l.stack[l.depth-1].CloneInputs()
		c.RecursionDepth, c.End = recursionDepth, max(end, c.Start)
		r.queued = append(r.queued, c)
	}
	for l.openRanges = 0; l.inner != nil; l.inner = l.inner.Outer {
		l.inner.End, l.inner.Unfinished = max(end, l.inner.Start), true
		r.queued = append(r.queued, l.inner)
	}
}

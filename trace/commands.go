package trace

import (
	"cmp"
	"maps"
	"slices"

	"cltap/trace/format"
)

// stamps is a command record: what the device said of a command, on the device's clock.
type stamps struct {
	call                          ID
	status                        int32
	queued, submitted, start, end int64
	seen                          int64 // when the recorder saw it complete, on the host's clock
}

func parseStamps(b []byte, seen int64) stamps {
	var n [7]uint64
	for i := range n {
		n[i], b = uvarint(b)
	}
	queued := int64(n[3])
	return stamps{
		ID{uint32(n[0]), n[1]}, -int32(n[2]), queued, queued + int64(n[4]), queued + int64(n[5]), queued + int64(n[6]),
		seen,
	}
}

// commands joins command records to their calls, which may be in other lanes.
type commands struct {
	waiting map[uint64]*Call  // by ID.pack
	early   map[uint64]stamps // read before their calls
	clocks  map[uint64]*deviceClock
	current Command
}

// pack returns the ID as one number, which a map looks up faster.
func (id ID) pack() uint64 { return id.Index*(maxLanes+1) + uint64(id.Lane) }

// enqueued keeps the clone of a Timed call, and returns its command if that has been read already.
func (cs *commands) enqueued(c *Call) *Command {
	if s, ok := cs.early[c.pack()]; ok {
		delete(cs.early, c.pack())
		command := cs.join(c, s)
		return &command
	}
	cs.waiting[c.pack()] = c
	return nil
}

// completed returns the command of a record, or nil if its call has not been read.
func (cs *commands) completed(s stamps, retired bool) *Command {
	c := cs.waiting[s.call.pack()]
	if c == nil {
		if !retired {
			cs.early[s.call.pack()] = s
		}
		return nil
	}
	delete(cs.waiting, s.call.pack())
	cs.current = cs.join(c, s)
	return &cs.current
}

// AbandonCommand stops waiting for the record of a Timed call's command. Unless that record has been read, the
// command is the next event, as Unfinished.
func (r *Reader) AbandonCommand(id ID) {
	if call := r.commands.waiting[id.pack()]; call != nil {
		delete(r.commands.waiting, id.pack())
		r.queued = append(r.queued, new(r.commands.join(call, stamps{status: format.Abandoned})))
	}
}

// unfinished appends the commands that no record came for, oldest first.
func (cs *commands) unfinished(dst []Event) []Event {
	for _, c := range slices.SortedFunc(maps.Values(cs.waiting), func(a, b *Call) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.Index, b.Index))
	}) {
		command := cs.join(c, stamps{status: format.Abandoned})
		dst = append(dst, &command)
	}
	clear(cs.waiting)
	return dst
}

func (cs *commands) join(c *Call, s stamps) Command {
	command := Command{
		Call: c, Name: c.CommandName(), Queue: c.Queue(), Status: min(s.status, 0),
		Unfinished: s.status == format.Abandoned,
		Queued:     c.End, Submitted: c.End, Start: c.End, End: c.End,
	}
	if s.status != 0 {
		return command
	}
	clock := cs.clocks[command.Queue.Device]
	if clock == nil {
		clock = new(deviceClock)
		cs.clocks[command.Queue.Device] = clock
	}
	if command.HasNoClock = clock.detectPlaceholder(c, s); command.HasNoClock {
		return command
	}
	// Some drivers leave QUEUED or SUBMIT unset, or out of order.
	if s.queued <= 0 || s.queued > s.start {
		s.queued = s.start
	}
	s.submitted = min(max(s.submitted, s.queued), s.start)
	s.end = max(s.end, s.start)
	offset := clock.updateOffset(c, s)
	command.Queued, command.Submitted = s.queued+offset, s.submitted+offset
	command.Start, command.End = s.start+offset, s.end+offset
	return command
}

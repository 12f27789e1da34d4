package trace

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"cltap/trace/format"
)

// cursor is a place in a lane's chain of chunks.
type cursor struct {
	slot   uint32
	chunk  format.ChunkHeader // as it was when the cursor came to it
	loaded uint32             // how much of the chunk has been read
}

// extent is what a scan found of one lane.
type extent struct {
	first cursor
	last  format.ChunkHeader
}

// scan finds each lane's newest chunk, and its oldest of those that wanted accepts.
func (r *Reader) scan(wanted func(format.ChunkHeader) bool) (map[uint32]extent, error) {
	if err := r.file.readHeader(); err != nil {
		return nil, err
	}
	found := map[uint32]extent{}
	for slot := range r.file.slots() {
		h, err := r.file.readChunkHeader(slot)
		if err != nil {
			return nil, err
		} else if h.Used == 0 || !wanted(h) {
			continue
		}
		e, seen := found[h.Lane]
		if !seen || h.Sequence < e.first.chunk.Sequence {
			e.first = cursor{slot: slot, chunk: h}
		}
		if !seen || h.Sequence > e.last.Sequence {
			e.last = h
		}
		found[h.Lane] = e
	}
	return found, nil
}

// load reads more of the lane into its buffer, and reports whether there was any.
func (r *Reader) load(l *lane) (bool, error) {
	for {
		h, err := r.file.readChunkHeader(l.slot)
		if err != nil {
			return false, err
		}
		if l.holds(h) {
			// Unless it follows, a reader stops where a running process was when it was opened.
			if !r.follow && l.id != namesLane && h.Sequence >= l.last.Sequence {
				h.Used, h.Next = min(h.Used, l.last.Used), 0
			}
			if l.loaded < h.Used {
				if ok, err := r.loadBytes(l, h.Used); ok || err != nil {
					return ok, err
				}
				continue
			} else if h.Next == 0 {
				return false, nil
			}
			next, err := r.file.readChunkHeader(h.Next - 1)
			if err != nil {
				return false, err
			} else if next.Used != 0 && next.Lane == l.id && next.Sequence == h.Sequence+1 {
				r.enterChunk(l, cursor{slot: h.Next - 1, chunk: next}, false)
				continue
			}
		}
		// The writer has reused a chunk that was still to be read, or the file is cut off.
		found, err := r.scan(func(h format.ChunkHeader) bool { return h.Lane == l.id && h.Sequence > l.chunk.Sequence })
		if err != nil || len(found) == 0 {
			r.losses.CutOff = r.losses.CutOff || !r.live
			return false, err
		}
		r.enterChunk(l, found[l.id].first, true)
	}
}

func (c *cursor) holds(h format.ChunkHeader) bool {
	return h.Used != 0 && h.Lane == c.chunk.Lane && h.Sequence == c.chunk.Sequence
}

// loadBytes reads the lane's chunk up to used. It fails if the writer reused the chunk meanwhile.
func (r *Reader) loadBytes(l *lane, used uint32) (bool, error) {
	l.keepOpenCalls()
	l.offset = r.file.offset(l.slot) + int64(l.loaded)
	l.buffer = slices.Grow(l.buffer[:0], int(used-l.loaded))[:used-l.loaded]
	n, err := r.file.ReadAt(l.buffer, l.offset)
	if l.cut = errors.Is(err, io.EOF); err != nil && !l.cut {
		return false, err
	}
	r.losses.CutOff = r.losses.CutOff || l.cut
	l.buffer, l.position, l.loaded = l.buffer[:n], 0, used
	r.done += int64(n)
	if r.OnProgress != nil {
		r.OnProgress(r.done, max(r.done, r.file.size-int64(r.file.header.FirstSlot)))
	}
	if !r.live {
		return true, nil
	}
	if h, err := r.file.readChunkHeader(l.slot); err != nil || !l.holds(h) {
		l.buffer = l.buffer[:0]
		return false, err
	}
	if l.id == namesLane {
		return true, nil
	}
	return true, r.readNames() // the new records may use new labels
}

// enterChunk moves the lane to a chunk. After a gap, calls that were open are lost with it.
func (r *Reader) enterChunk(l *lane, at cursor, gap bool) {
	if at.chunk.Continuation == format.FollowsGap && !gap {
		// The open calls have returned, and their exits are lost, as the ends of the open ranges may be.
		r.losses.Dropped += uint64(l.depth)
		l.depth, l.discovery, l.parent = 0, false, ""
		r.abandon(l, l.time)
	}
	l.cursor = at
	l.loaded = uint32(chunkHeaderSize)
	l.time, l.thread = int64(at.chunk.Time), int(at.chunk.Thread)
	if at.chunk.Continuation == format.FollowsGap || gap && at.chunk.Sequence > 0 {
		r.latestLossTime = max(r.latestLossTime, l.time)
	}
	if gap {
		retiredCount := at.chunk.Calls - min(l.calls, at.chunk.Calls) + uint64(l.depth)
		r.losses.Retired += retiredCount
		if at.chunk.Sequence > 0 {
			l.gap = &Gap{Time: l.time, CallCount: retiredCount + cmp.Or(l.gap, new(Gap)).CallCount}
		}
		l.depth, l.excessDepth, l.inner, l.openRanges = 0, 0, nil, 0
		l.firstIndex = at.chunk.Calls + at.chunk.Ranges
		l.headless = at.chunk.Continuation == format.ContinuesRecord
	}
	if gap || at.chunk.Continuation != format.ContinuesRecord {
		l.parts = nil
	}
	l.calls, l.ranges = at.chunk.Calls, at.chunk.Ranges
}

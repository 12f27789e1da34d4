package spans

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sort"
	"strconv"
)

// Part tells apart the spans that come from one call or range.
type Part uint8

// The parts.
const (
	Own         Part = iota // the call or the range itself
	CommandPart             // the command that it enqueued
	RootPart                // the root of the detail trace that it opened
	BlockedPart             // the report that the call was still in progress
)

// processLane numbers the spans that belong to no thread.
const processLane = math.MaxUint32

// Mark says what a span was made from, however and whenever the trace is read.
type Mark struct {
	Lane  uint32
	Index uint64
	Part  Part
}

// ExportState remembers which spans of a trace were written, so that a later export can leave them
// out. It stays small, as a lane's indexes come nearly in order. Its zero value is empty.
type ExportState struct {
	seen    map[uint32]*indexSet    // of the spans that are Own
	pending map[pendingBlock]uint64 // commands and roots still to come, and whatever was refused

	lastSet           *indexSet // seen[lastLane], which saves a map lookup for most spans
	lastLane          uint32
	mayHavePendingOwn bool // false saves another, unless a request was refused
}

// pendingBlock stands for the marks of 64 consecutive indexes, each of which is one bit.
type pendingBlock struct {
	firstIndex uint64
	lane       uint32
	part       Part
}

func locateMark(m Mark) (block pendingBlock, bit uint64) {
	return pendingBlock{m.Index &^ 63, m.Lane, m.Part}, 1 << (m.Index % 64)
}

// AddPending says that a span is yet to be delivered, even if it was written before.
func (state *ExportState) AddPending(m Mark) {
	if state.pending == nil {
		state.pending = map[pendingBlock]uint64{}
	}
	block, bit := locateMark(m)
	state.pending[block] |= bit
	state.mayHavePendingOwn = state.mayHavePendingOwn || m.Part == Own
}

// deliveryStatus is what the export state says of a span.
type deliveryStatus uint8

const (
	statusWritten deliveryStatus = iota // it was written
	statusPending                       // it is to be written, and the spans that it implies are pending or written already
	statusNew                           // it was never seen
)

func (state *ExportState) isPending(m Mark) bool {
	block, bit := locateMark(m)
	return state.pending[block]&bit != 0
}

// markWritten returns the span's status, and records that it is now written.
func (state *ExportState) markWritten(m Mark) (status deliveryStatus) {
	if (m.Part != Own || state.mayHavePendingOwn) && state.isPending(m) {
		block, bit := locateMark(m)
		if state.pending[block] &^= bit; state.pending[block] == 0 {
			delete(state.pending, block)
		}
		status = statusPending
	}
	if m.Part != Own {
		return status
	}
	if state.lastSet == nil || state.lastLane != m.Lane {
		state.lastSet, state.lastLane = state.findSeen(m.Lane), m.Lane
	}
	if state.lastSet.add(m.Index) {
		return statusNew
	}
	return status
}

func (state *ExportState) findSeen(lane uint32) *indexSet {
	if state.seen == nil {
		state.seen = map[uint32]*indexSet{}
	}
	if state.seen[lane] == nil {
		state.seen[lane] = new(indexSet)
	}
	return state.seen[lane]
}

type exportStateJSON struct {
	Seen       map[uint32]*indexSet `json:"seen"`
	Owed       [][3]uint64          `json:"owed"`        // lane, index, part; as earlier releases wrote it
	OwedBlocks [][4]uint64          `json:"owed_blocks"` // lane, first index, part, bits
}

// MarshalJSON implements json.Marshaler. It runs for every request, and a deep queue may have a
// million pending commands, so it writes those without reflection.
func (state *ExportState) MarshalJSON() ([]byte, error) {
	seen, err := json.Marshal(state.seen)
	b := append(slices.Concat([]byte(`{"seen":`), seen), `,"owed_blocks":[`...)
	b = slices.Grow(b, 40*len(state.pending))
	for block, bits := range state.pending {
		b = strconv.AppendUint(append(b, '['), uint64(block.lane), 10)
		b = strconv.AppendUint(append(b, ','), block.firstIndex, 10)
		b = strconv.AppendUint(append(b, ',', '0'+byte(block.part), ','), bits, 10)
		b = append(b, ']', ',')
	}
	return append(bytes.TrimSuffix(b, []byte(",")), "]}"...), err
}

// UnmarshalJSON implements json.Unmarshaler.
func (state *ExportState) UnmarshalJSON(data []byte) error {
	var stored exportStateJSON
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	for _, set := range stored.Seen {
		if set != nil && !set.isOrdered() {
			return errors.New("its intervals are out of order")
		}
	}
	*state = ExportState{seen: stored.Seen}
	for _, m := range stored.Owed {
		state.AddPending(Mark{uint32(m[0]), m[1], Part(m[2])})
	}
	for _, block := range stored.OwedBlocks {
		for offset := range uint64(64) {
			if block[3]>>offset&1 != 0 {
				state.AddPending(Mark{uint32(block[0]), block[1] + offset, Part(block[2])})
			}
		}
	}
	return nil
}

// indexSet is a sorted list of half-open intervals that do not touch.
type indexSet [][2]uint64

func (set indexSet) isOrdered() bool {
	for i, in := range set {
		if in[0] >= in[1] || i > 0 && set[i-1][1] >= in[0] {
			return false
		}
	}
	return true
}

// add reports whether n was new.
func (set *indexSet) add(n uint64) bool {
	s := *set
	if len(s) > 0 && s[len(s)-1][1] == n {
		s[len(s)-1][1]++
		return true
	}
	if set.contains(n) {
		return false
	}
	set.addInterval(n, n+1)
	return true
}

func (set indexSet) contains(n uint64) bool {
	i := sort.Search(len(set), func(i int) bool { return set[i][1] > n })
	return i < len(set) && set[i][0] <= n
}

// addInterval adds the indexes from start up to end.
func (set *indexSet) addInterval(start, end uint64) {
	s := *set
	firstIndex := sort.Search(len(s), func(i int) bool { return s[i][1] >= start })
	last := firstIndex
	for ; last < len(s) && s[last][0] <= end; last++ {
		start, end = min(start, s[last][0]), max(end, s[last][1])
	}
	if start < end {
		*set = slices.Replace(s, firstIndex, last, [2]uint64{start, end})
	}
}

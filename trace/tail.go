package trace

import (
	"cmp"
	"slices"

	"cltap/trace/format"
)

// SkipToTail makes the reader start at about the newest tailSize bytes, and at each lane's newest record at the latest.
// What it skips appears as a Gap, as if the size limit had retired it. Call it before the first Next.
func (r *Reader) SkipToTail(tailSize int64) error {
	if err := r.file.readHeader(); err != nil {
		return err
	}
	r.knownLanes = r.file.header.Lanes
	chunksByLane := map[uint32][]cursor{}
	var startTimes []uint64
	for slot := range r.file.slots() {
		header, err := r.file.readChunkHeader(slot)
		if err != nil {
			return err
		} else if header.Used != 0 {
			chunksByLane[header.Lane] = append(chunksByLane[header.Lane], cursor{slot: slot, chunk: header})
			startTimes = append(startTimes, header.Time)
		}
	}
	if len(startTimes) == 0 {
		return nil
	}
	slices.Sort(startTimes)
	keptCount := max(int(tailSize/int64(r.file.header.ChunkSize)), 1)
	cutoff := startTimes[max(len(startTimes)-keptCount, 0)]
	for id, chunks := range chunksByLane {
		slices.SortFunc(chunks, func(a, b cursor) int { return cmp.Compare(a.chunk.Sequence, b.chunk.Sequence) })
		first := 0
		if id != namesLane && id != annotationLane {
			first = len(chunks) - 1
		}
		for first > 0 && (chunks[first].chunk.Time > cutoff || chunks[first].chunk.Continuation == format.ContinuesRecord) {
			first--
		}
		r.lanes[id] = &lane{id: id, last: chunks[len(chunks)-1].chunk}
		r.enterChunk(r.lanes[id], chunks[first], true)
	}
	return nil
}

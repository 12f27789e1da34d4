package spans

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// DeliveredSet is a set of spans that an export under a budget has delivered. Unlike an ExportState, it takes space for
// each run of consecutive spans. A nil *DeliveredSet is empty, and so is the zero value.
type DeliveredSet struct {
	indexes   map[seriesKey]*indexSet
	latestEnd int64
}

type seriesKey struct {
	lane uint32
	part Part
}

// Add adds a span.
func (d *DeliveredSet) Add(span *Span) {
	d.findIndexes(seriesKey{span.Mark.Lane, span.Mark.Part}).add(span.Mark.Index)
	if span.Mark.Part == Own {
		d.latestEnd = max(d.latestEnd, span.End)
	}
}

func (d *DeliveredSet) findIndexes(key seriesKey) *indexSet {
	if d.indexes == nil {
		d.indexes = map[seriesKey]*indexSet{}
	}
	if d.indexes[key] == nil {
		d.indexes[key] = new(indexSet)
	}
	return d.indexes[key]
}

// Contains reports whether the set has the span with that mark.
func (d *DeliveredSet) Contains(mark Mark) bool {
	if d == nil {
		return false
	}
	set := d.indexes[seriesKey{mark.Lane, mark.Part}]
	return set != nil && set.contains(mark.Index)
}

// GetLatestEnd returns when the latest of the calls and ranges ended, or 0.
func (d *DeliveredSet) GetLatestEnd() int64 {
	if d == nil {
		return 0
	}
	return d.latestEnd
}

type deliveredSetJSON struct {
	LatestEnd int64 `json:"latest_end"`
	// Each row has a lane and a part, and then for each interval its distance from the previous one and its length.
	Runs [][]uint64 `json:"runs"`
}

// MarshalJSON implements json.Marshaler.
func (d *DeliveredSet) MarshalJSON() ([]byte, error) {
	stored := deliveredSetJSON{LatestEnd: d.latestEnd}
	for _, key := range slices.SortedFunc(maps.Keys(d.indexes), func(a, b seriesKey) int {
		return cmp.Or(cmp.Compare(a.lane, b.lane), cmp.Compare(a.part, b.part))
	}) {
		row, previousEnd := []uint64{uint64(key.lane), uint64(key.part)}, uint64(0)
		for _, interval := range *d.indexes[key] {
			row, previousEnd = append(row, interval[0]-previousEnd, interval[1]-interval[0]), interval[1]
		}
		stored.Runs = append(stored.Runs, row)
	}
	return json.Marshal(stored)
}

// MergeJSON adds the spans of a set that MarshalJSON encoded. It adds none if it returns an error.
func (d *DeliveredSet) MergeJSON(data []byte) error {
	var stored deliveredSetJSON
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if slices.ContainsFunc(stored.Runs, func(row []uint64) bool { return !isValidRow(row) }) {
		return errors.New("a row of runs has an odd length, or an index that is out of range")
	}
	d.latestEnd = max(d.latestEnd, stored.LatestEnd)
	for _, row := range stored.Runs {
		set, end := d.findIndexes(seriesKey{uint32(row[0]), Part(row[1])}), uint64(0)
		for run := range slices.Chunk(row[2:], 2) {
			start := end + run[0]
			end = start + run[1]
			set.addInterval(start, end)
		}
	}
	return nil
}

func isValidRow(row []uint64) bool {
	const maxIndex = 1 << 62
	var sum uint64
	for _, number := range row {
		if sum += number; number > maxIndex || sum > maxIndex {
			return false
		}
	}
	return len(row) >= 2 && len(row)%2 == 0
}

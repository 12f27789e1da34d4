package model

import "cltap/internal/container"

const (
	// recentObjectCount is the size of the table that keeps short-lived objects out of the map.
	recentObjectCount = 1 << 10
	// Older objects are in pages of consecutive numbers. Beyond these many pages of a kind, they are only counted.
	pageSize       = 16
	maxMemoryPages = 125_000
	maxOtherPages  = 25_000
	// recentReleaseCount is how many released objects of each kind keep the number of the call that released them.
	recentReleaseCount = 1 << 16
)

// creationRecord describes a live object. Its zero value is no object.
type creationRecord struct {
	origin uint64 // the call's number, then 16 bits for 1 + the index of the object's group
	bytes  uint64
}

func newCreationRecord(callNumber uint64, group *ObjectGroup, bytes uint64) creationRecord {
	return creationRecord{callNumber<<16 | uint64(uint16(group.index+1)), bytes}
}

func (r creationRecord) exists() bool          { return r.origin != 0 }
func (r creationRecord) getCallNumber() uint64 { return r.origin >> 16 }
func (r creationRecord) getGroupIndex() int    { return int(uint16(r.origin)) - 1 }

type numberedRecord struct {
	number uint64
	creationRecord
}

type objectPage [pageSize]creationRecord

type releaseRecord struct{ objectNumber, callNumber uint64 }

// objectTable holds the live objects of one kind.
type objectTable struct {
	kind      string
	maxPages  int
	maxNumber uint64                 // of any object that was added
	recent    []numberedRecord       // by number modulo recentObjectCount
	pages     map[uint64]*objectPage // by number divided by pageSize
	releases  []releaseRecord        // by number modulo recentReleaseCount
	overflow  *ObjectGroup           // the objects that did not fit, or nil
}

func newObjectTable(kind string) *objectTable {
	table := &objectTable{kind: kind, maxPages: maxOtherPages, pages: map[uint64]*objectPage{}}
	if kind == "mem" || kind == AllocationKind {
		table.maxPages = maxMemoryPages
	}
	return table
}

// insert returns the record that it had to evict for lack of space, if any.
func (t *objectTable) insert(number uint64, record creationRecord) (evicted creationRecord) {
	t.maxNumber = max(t.maxNumber, number)
	slot := container.GrowTo(&t.recent, int(number%recentObjectCount))
	older := *slot
	*slot = numberedRecord{number, record}
	if !older.exists() {
		return creationRecord{}
	}
	pageIndex := older.number / pageSize
	if len(t.pages) >= t.maxPages && t.pages[pageIndex] == nil {
		return older.creationRecord
	}
	container.FindOrCreate(t.pages, pageIndex)[older.number%pageSize] = older.creationRecord
	return creationRecord{}
}

// take removes an object, and returns its record if the table had one.
func (t *objectTable) take(number uint64) (record creationRecord) {
	if index := int(number % recentObjectCount); index < len(t.recent) && t.recent[index].number == number {
		if record, t.recent[index] = t.recent[index].creationRecord, (numberedRecord{}); record.exists() {
			return record
		}
	}
	if page := t.pages[number/pageSize]; page != nil {
		record, page[number%pageSize] = page[number%pageSize], creationRecord{}
		if *page == (objectPage{}) {
			delete(t.pages, number/pageSize)
		}
	}
	return record
}

// yieldRecords yields each object's number and record, in no order.
func (t *objectTable) yieldRecords(yield func(uint64, creationRecord) bool) {
	for _, slot := range t.recent {
		if slot.exists() && !yield(slot.number, slot.creationRecord) {
			return
		}
	}
	for pageIndex, page := range t.pages {
		for i, record := range page {
			if record.exists() && !yield(pageIndex*pageSize+uint64(i), record) {
				return
			}
		}
	}
}

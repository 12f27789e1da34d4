package model

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"cltap/internal/container"
	"cltap/trace"
)

// AllocationKind is the kind of SVM and USM memory, whose number is its address.
const AllocationKind = "allocation"

const (
	maxHistoryLength   = 32
	minHistoryInterval = int64(time.Millisecond)
	// Beyond maxDetailedGroups, a new group has no Stack and no Kernel.
	maxDetailedGroups = 1 << 13
	groupCacheSize    = 256
)

// ObjectGroup is the live objects of one kind that one function created from one stack.
type ObjectGroup struct {
	// Kind is "" for the objects that a snapshot omitted, which are counted as of that snapshot.
	Kind string
	// Creator is nil for objects that are only counted. Releasing one of those subtracts their mean size.
	Creator *trace.Function
	// Stack is nil if the calls had none, or if the size limit has retired them.
	Stack *trace.Stack
	// Kernel is set for the events of launches.
	Kernel       *Operation
	Count, Bytes uint64
	// History has the group's size at up to 32 earlier times, oldest first.
	History []GroupSize

	index int
	key   groupKey
}

type groupKey struct {
	creator     *trace.Function
	kernel      *Operation
	stackNumber uint32
}

// GroupSize is the size of an ObjectGroup at one time.
type GroupSize struct {
	Time         int64
	Count, Bytes uint64
}

// LiveObject is an object that the program holds.
type LiveObject struct {
	trace.Key
	Group      *ObjectGroup
	Bytes      uint64
	CallNumber uint64 // of the call that created it; 0 if the size limit has retired that call
}

// objectStore follows the objects that the program holds.
type objectStore struct {
	tables               []*objectTable
	groups               []*ObjectGroup
	groupsByKey          map[groupKey]*ObjectGroup
	cachedGroups         [groupCacheSize]*ObjectGroup // by a hash of their keys
	heldBytes, peakBytes uint64
	isEnabled            bool // or only releases are recorded
	// isStale is set from a gap in the trace to the next snapshot.
	isStale           bool
	lastCallBeforeGap uint64 // the number of the last call before the latest gap

	historyTimes                     []int64
	historyInterval, nextHistoryTime int64
}

func newObjectStore() objectStore {
	return objectStore{
		tables: []*objectTable{newObjectTable("event"), newObjectTable("mem")}, historyInterval: minHistoryInterval,
		groupsByKey: map[groupKey]*ObjectGroup{},
	}
}

func (s *objectStore) findTable(kind string) *objectTable {
	switch kind { // a comparison with a constant is faster
	case "event":
		return s.tables[0]
	case "mem":
		return s.tables[1]
	}
	for _, table := range s.tables {
		if table.kind == kind {
			return table
		}
	}
	s.tables = append(s.tables, newObjectTable(kind))
	return s.tables[len(s.tables)-1]
}

func (s *objectStore) addGroup(kind string, creator *trace.Function) *ObjectGroup {
	group := &ObjectGroup{Kind: kind, Creator: creator, index: len(s.groups)}
	for _, time := range s.historyTimes {
		group.History = append(group.History, GroupSize{Time: time})
	}
	s.groups = append(s.groups, group)
	return group
}

// findGroup returns a group whose Stack is nil if the group is new.
func (s *objectStore) findGroup(kind string, key groupKey) *ObjectGroup {
	hash := uint(key.creator.Index) + 7*uint(key.stackNumber)
	if key.kernel != nil {
		hash += 31 * uint(key.kernel.Index)
	}
	cached := &s.cachedGroups[hash%groupCacheSize]
	if *cached != nil && (*cached).key == key {
		return *cached
	}
	if len(s.groups) >= maxDetailedGroups && s.groupsByKey[key] == nil {
		key = groupKey{creator: key.creator}
	}
	if *cached = s.groupsByKey[key]; *cached == nil {
		*cached = s.addGroup(kind, key.creator)
		(*cached).key, (*cached).Kernel, s.groupsByKey[key] = key, key.kernel, *cached
	}
	return *cached
}

// add takes the shape of an event's command, or nil.
func (s *objectStore) add(key trace.Key, call *trace.Call, bytes uint64, shape *Shape) {
	if !s.isEnabled {
		return
	}
	if call.End >= s.nextHistoryTime {
		s.extendHistory(call.End)
	}
	origin := groupKey{creator: call.Function, stackNumber: call.StackNumber}
	if shape != nil && shape.IsKernel() {
		origin.kernel = shape.Operation
	}
	group := s.findGroup(key.Kind, origin)
	if group.Stack == nil && group.key.stackNumber != 0 {
		group.Stack = call.GetStack()
	}
	s.insert(key, group, call.Number, bytes)
}

func (s *objectStore) insert(key trace.Key, group *ObjectGroup, callNumber, bytes uint64) {
	table := s.findTable(key.Kind)
	// A snapshot may have listed the object while it was being created, and an address may be reused.
	if key.Number <= table.maxNumber {
		s.subtract(table.take(key.Number))
	}
	s.include(group, 1, bytes)
	if evicted := table.insert(key.Number, newCreationRecord(callNumber, group, bytes)); evicted.exists() {
		if table.overflow == nil {
			table.overflow = s.addGroup(key.Kind, nil)
		}
		s.subtract(evicted)
		s.include(table.overflow, 1, evicted.bytes)
	}
}

func (s *objectStore) include(group *ObjectGroup, count, bytes uint64) {
	group.Count += count
	group.Bytes += bytes
	s.heldBytes += bytes
	s.peakBytes = max(s.peakBytes, s.heldBytes)
}

func (s *objectStore) subtract(record creationRecord) {
	if record.exists() {
		group := s.groups[record.getGroupIndex()]
		group.Count--
		group.Bytes -= record.bytes
		s.heldBytes -= record.bytes
	}
}

// remove returns the bytes that the object held.
func (s *objectStore) remove(key trace.Key, call *trace.Call) (bytes uint64) {
	table := s.findTable(key.Kind)
	if key.Kind != AllocationKind {
		*container.GrowTo(&table.releases, int(key.Number%recentReleaseCount)) = releaseRecord{key.Number, call.Number}
	}
	if !s.isEnabled {
		return 0
	}
	if call.End >= s.nextHistoryTime {
		s.extendHistory(call.End)
	}
	record := table.take(key.Number)
	if group := table.overflow; !record.exists() && group != nil && group.Count > 0 {
		record = newCreationRecord(0, group, group.Bytes/group.Count)
	}
	s.subtract(record)
	return record.bytes
}

// extendHistory records each group's size just before now. A full history loses every second entry.
func (s *objectStore) extendHistory(now int64) {
	isFull := len(s.historyTimes) == maxHistoryLength
	if isFull {
		s.historyTimes = dropOddElements(s.historyTimes)
		s.historyInterval = max(s.historyInterval, (now-s.historyTimes[0])/(maxHistoryLength/2))
	}
	s.historyTimes = append(s.historyTimes, now)
	for _, group := range s.groups {
		if isFull {
			group.History = dropOddElements(group.History)
		}
		group.History = append(group.History, GroupSize{now, group.Count, group.Bytes})
	}
	s.nextHistoryTime = now + s.historyInterval
}

func dropOddElements[T any](list []T) (kept []T) {
	for i := 0; i < len(list); i += 2 {
		kept = append(kept, list[i])
	}
	return kept
}

// restore replaces the live objects with those of a snapshot, if a gap has made them stale or some were omitted.
func (s *objectStore) restore(snapshot *trace.Snapshot) {
	hasOmitted := slices.ContainsFunc(s.groups, func(group *ObjectGroup) bool { return group.Kind == "" })
	if !s.isEnabled || !s.isStale && !hasOmitted {
		return
	}
	previous := *s
	*s = newObjectStore()
	s.isEnabled, s.lastCallBeforeGap = true, previous.lastCallBeforeGap
	for _, table := range previous.tables {
		s.findTable(table.kind).releases = table.releases
	}
	for _, object := range snapshot.Objects {
		key := trace.Key{Kind: cmp.Or(object.Kind, AllocationKind), Number: object.Number}
		record, origin := previous.findTable(key.Kind).take(key.Number), &ObjectGroup{key: groupKey{creator: object.Creator}}
		if key.Kind == AllocationKind && record.getCallNumber() <= previous.lastCallBeforeGap {
			record = creationRecord{} // Its address may have been freed and reused since.
		}
		if record.exists() && previous.groups[record.getGroupIndex()].Creator == object.Creator {
			origin = previous.groups[record.getGroupIndex()]
		}
		group := s.findGroup(key.Kind, origin.key)
		if group.key == origin.key {
			group.Stack = origin.Stack
		}
		s.insert(key, group, record.getCallNumber(), object.Bytes)
	}
	if snapshot.OmittedCount > 0 {
		s.include(s.addGroup("", nil), snapshot.OmittedCount, snapshot.OmittedBytes)
	}
	s.extendHistory(snapshot.Time)
}

// TrackObjects makes the model follow live objects and the memory that they hold, which are otherwise not known.
// Call it before the first event.
func (m *Model) TrackObjects() { m.objects.isEnabled = true }

// GetHeldBytes returns the memory held in memory objects and allocations. It is not known, and neither are the live
// objects, from a gap in the trace to the next snapshot.
func (m *Model) GetHeldBytes() (bytes uint64, isKnown bool) {
	if m.objects.isStale || !m.objects.isEnabled {
		return 0, false
	}
	return m.objects.heldBytes, true
}

// GetPeakBytes returns the most memory that was held at once. It is not known for a wrapped trace of format 1.
func (m *Model) GetPeakBytes() (bytes uint64, isKnown bool) {
	if m.CompleteFrom == 0 {
		return m.objects.peakBytes, m.objects.isEnabled
	}
	summary := m.Reader.GetSummary()
	return summary.PeakMemory, summary != trace.Summary{}
}

// GetObjectGroups returns the groups that have live objects, or none if they are not known.
func (m *Model) GetObjectGroups() []*ObjectGroup {
	if m.objects.isStale {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(m.objects.groups), func(group *ObjectGroup) bool { return group.Count == 0 })
}

// LiveObjects yields, in no order, the objects of those groups that have a Creator.
func (m *Model) LiveObjects() iter.Seq[LiveObject] {
	return func(yield func(LiveObject) bool) {
		if m.objects.isStale {
			return
		}
		for _, table := range m.objects.tables {
			for number, record := range table.yieldRecords {
				key, group := trace.Key{Kind: table.kind, Number: number}, m.objects.groups[record.getGroupIndex()]
				if !yield(LiveObject{key, group, record.bytes, record.getCallNumber()}) {
					return
				}
			}
		}
	}
}

// FindReleaseCall returns the number of the call that released an object, or 0 if that is not known.
func (m *Model) FindReleaseCall(key trace.Key) uint64 {
	releases, index := m.objects.findTable(key.Kind).releases, int(key.Number%recentReleaseCount)
	if index < len(releases) && releases[index].objectNumber == key.Number {
		return releases[index].callNumber
	}
	return 0
}

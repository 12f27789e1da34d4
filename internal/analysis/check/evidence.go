package check

import (
	"slices"

	"cltap/trace"
)

// evidence is what must be known of a trace before its calls are checked. An observation is written when its command
// completes, which may be long after the call.
type evidence struct {
	launches       map[trace.ID][]trace.MemoryObservation
	sources        map[trace.ID]string
	hostChanges    map[trace.ID]bool
	completeFrom   int64 // the time of the last gap
	losses         trace.Losses
	isInstrumented bool
}

func collectEvidence(path string) (evidence, error) {
	e := evidence{
		launches: map[trace.ID][]trace.MemoryObservation{}, sources: map[trace.ID]string{},
		hostChanges: map[trace.ID]bool{},
	}
	reader, err := trace.Open(path)
	if err != nil {
		return e, err
	}
	defer reader.Close()
	interner := newInterner()
	for event := range reader.Events() {
		switch event := event.(type) {
		case *trace.Gap:
			e.completeFrom = max(e.completeFrom, event.Time)
		case *trace.Observation:
			e.isInstrumented = e.isInstrumented || event.Replacement == nil
			switch {
			case event.Source != "":
				e.sources[event.Call] = interner.internSource(event.Source)
			case event.HostChange != nil:
				e.hostChanges[event.Call] = true
			case event.Memory != nil:
				e.launches[event.Call] = interner.internMemory(event.Memory)
			}
		}
	}
	e.losses = reader.Losses()
	return e, reader.Err()
}

// interner makes equal observations share their memory.
type interner struct {
	sources  map[string]string
	memories map[memoryKey][]trace.MemoryObservation
}

type memoryKey struct {
	first, last trace.MemoryObservation
	count       int
}

func newInterner() interner {
	return interner{map[string]string{}, map[memoryKey][]trace.MemoryObservation{}}
}

func (i interner) internSource(source string) string {
	if _, isKnown := i.sources[source]; !isKnown {
		i.sources[source] = source
	}
	return i.sources[source]
}

func (i interner) internMemory(memory []trace.MemoryObservation) []trace.MemoryObservation {
	const maxEntryCount = 1 << 12
	key := memoryKey{memory[0], memory[len(memory)-1], len(memory)}
	if known := i.memories[key]; slices.Equal(known, memory) {
		return known
	}
	if len(i.memories) >= maxEntryCount {
		clear(i.memories)
	}
	i.memories[key] = memory
	return memory
}

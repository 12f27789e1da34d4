package trace

import "cltap/trace/format"

// Observation is what the instrumentation of cltap check saw. It may come before or after the call that it is about,
// and stays valid.
type Observation struct {
	Time int64
	Call ID
	// At most one of these is set.
	Source      string              // of the program that the call created
	Memory      []MemoryObservation // of the launch
	HostChange  *HostChange         // in the source of the transfer
	Replacement *Replacement
}

// Replacement is what became of one edited file of cltap run --replace.
type Replacement struct {
	Outcome format.ReplacementOutcome
	Path    string
}

func (*Observation) event() {}

// ByteRange is the bytes from Start up to End.
type ByteRange struct{ Start, End uint64 }

// MemoryObservation compares one memory object or SVM allocation before and after a launch.
type MemoryObservation struct {
	ArgumentIndex int // the lowest that the memory was bound to
	// IsConcurrent says that a launch on another queue may have made some of the changes.
	IsConcurrent bool

	IsGuarded bool
	// These include every byte that changed in the format.GuardSize bytes before the memory, and in those after it.
	LeadingGuard, TrailingGuard ByteRange

	IsCompared       bool
	Changed          ByteRange // includes every byte that changed
	ChangedWordCount uint64    // of 4 bytes
	// NaNs has an element for each reading of the bytes: as half, as float and as double.
	NaNs [3]NaNObservation
}

// NaNObservation describes the NaNs of one floating-point type.
type NaNObservation struct {
	WasPresent            bool // before the launch
	NewCount, FirstOffset uint64
}

// HostChange is a change in the host memory that a transfer reads.
type HostChange struct {
	IsUnmapped bool
	Offset     uint64
}

// varintReader gives zeros once its data is exhausted.
type varintReader []byte

func (r *varintReader) readNumber() (number uint64) {
	number, *r = uvarint(*r)
	return number
}

func (r *varintReader) readRange() ByteRange {
	start := r.readNumber()
	return ByteRange{start, max(start, start+r.readNumber())}
}

func parseObservation(data []byte, time int64) *Observation {
	reader := varintReader(data)
	kind := reader.readNumber()
	observation := &Observation{Time: time, Call: ID{uint32(reader.readNumber()), reader.readNumber()}}
	switch kind {
	case format.ObservationSource:
		observation.Source = string(reader)
	case format.ObservationLaunch:
		const maxMemoryCount = 4096
		for len(reader) > 0 && len(observation.Memory) < maxMemoryCount {
			observation.Memory = append(observation.Memory, parseMemoryObservation(&reader))
		}
	case format.ObservationReplacement:
		outcome := format.ReplacementOutcome(reader.readNumber())
		observation.Replacement = &Replacement{outcome, string(reader)}
	case format.ObservationHostMemory:
		observation.HostChange = &HostChange{reader.readNumber() != 0, reader.readNumber()}
	}
	return observation
}

func parseMemoryObservation(reader *varintReader) MemoryObservation {
	index, flags := reader.readNumber(), reader.readNumber()
	memory := MemoryObservation{
		ArgumentIndex: int(uint16(index)),
		IsConcurrent:  flags&format.MemoryConcurrent != 0,
		IsGuarded:     flags&format.MemoryGuarded != 0,
		IsCompared:    flags&format.MemoryCompared != 0,
	}
	if memory.IsGuarded {
		memory.LeadingGuard, memory.TrailingGuard = reader.readRange(), reader.readRange()
	}
	if memory.IsCompared {
		memory.Changed, memory.ChangedWordCount = reader.readRange(), reader.readNumber()
		for i := range memory.NaNs {
			memory.NaNs[i] = NaNObservation{reader.readNumber() != 0, reader.readNumber(), reader.readNumber()}
		}
	}
	return memory
}

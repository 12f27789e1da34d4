package format

// ExtensionObservation is the type of the OpExtension records that the instrumentation of cltap check writes. Each
// has a kind, the lane and the index of the call that it is about, and then the fields of that kind.
const ExtensionObservation = 16

// The kinds of observation.
const (
	// ObservationStart has no fields. It comes with the first kernel of an instrumented process.
	ObservationStart = 0
	// ObservationSource has the text that clCreateProgramWithSource was given.
	ObservationSource = 1
	// ObservationLaunch has, for each memory object or allocation of a launch, the index of its first argument and
	// flags. With MemoryGuarded, the offset and the size of what changed in each guard follow. With MemoryCompared,
	// the offset and the size of what changed in the contents follow, and the count of 4-byte words that changed; then
	// for half, float and double: 1 if there was a NaN before, the count of new NaNs, and the offset of the first.
	ObservationLaunch = 2
	// ObservationHostMemory says that the source of a transfer changed: 1 if it was unmapped, and the offset.
	ObservationHostMemory = 3
)

// The flags of ObservationLaunch.
const (
	MemoryGuarded    = 1
	MemoryCompared   = 2
	MemoryConcurrent = 4 // a launch on another queue may have used the memory between the snapshots
)

// GuardSize is the size of each guard, in bytes.
const GuardSize = 4096

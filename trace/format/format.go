// Package format declares the layout of trace files, for the recorder and the reader. docs/format.md describes it.
//
// A file belongs to one process. It starts with a header, a description of the process and a schema, so it needs
// nothing from the cltap that reads it. Chunks follow, in slots of one size. A chunk holds records of one lane, and
// a lane has one writing thread at a time.
//
// The library links this package, so it imports nothing that costs start-up time.
package format

import (
	"path/filepath"
	"strings"
)

const (
	// Version is the format that this cltap writes. It reads that and every earlier one.
	Version = 2
	// Extension ends the name of every trace file.
	Extension = ".cltap"
	// Magic starts every trace file. Its line ending shows a copy made in text mode.
	Magic = "CLTAP\r\n\x1a"
	// ChunkMark is in the header of every chunk.
	ChunkMark = 0x6b6e6863
	// MaxChunkSize is the size of a slot, unless a small size limit or a larger page calls for another.
	MaxChunkSize = 32 << 10
)

// FileHeader starts a trace file.
type FileHeader struct {
	Magic       [8]byte
	Version     uint32
	ChunkSize   uint32
	ProcessSize uint32 // the process description follows the header
	SchemaSize  uint32 // the schema follows that
	FirstSlot   uint64 // offset in the file
	ID          [16]byte
	Start       uint64
	PID         uint32
	ParentPID   uint32
	// The rest changes while the process runs.
	Slots     uint32
	Lanes     uint32
	Dropped   uint64 // calls that could not be written
	DropErrno uint32 // in format 1, Linux's number for the reason
	Finished  uint32 // set by a container's first process, which waits for its exporter
	// Format 1 ends here.
	FirstCallTime uint64   // when the first thread began to record
	PeakMemory    uint64   // the most bytes held at once in memory objects and SVM or USM allocations
	Unnamed       uint64   // objects whose label could not be written
	DropReason    [64]byte // text, padded with NULs
}

// Format1HeaderSize is the size of a FileHeader in format 1.
const Format1HeaderSize = 88

// ChunkHeader starts a chunk.
type ChunkHeader struct {
	Used         uint32 // bytes of whole records, with this header; 0 while the slot holds no chunk
	Mark         uint32
	Lane         uint32
	Thread       uint32
	Sequence     uint64 // counts the lane's chunks
	Calls        uint64 // begun in the lane before this chunk
	Ranges       uint64 // likewise
	Time         uint64 // what the first record's time is counted from
	Next         uint32 // 1 + the slot of the lane's next chunk; 0 while this is its last
	Continuation Continuation
}

// Continuation says how a chunk goes on from the one before it.
type Continuation uint32

// The continuations.
const (
	StartsRecord    Continuation = iota
	ContinuesRecord              // the first record goes on from parts in the chunk before
	FollowsGap                   // a write error lost the records between the two chunks
)

// Op is the kind of a record. A record is its op, the size of its payload and the nanoseconds since the lane's last
// record, each a varint, and then the payload.
type Op uint64

// The ops. OpEnter plus a function's index begins a call of that function.
const (
	OpExit Op = iota
	OpPart
	OpThread
	OpDiscovery
	OpFact
	OpCommand
	OpLabel
	OpNote
	OpParent
	OpRangeBegin
	OpRangeEnd
	// OpExtension starts with a varint type. A reader skips the types that it does not know.
	OpExtension
	OpEnter Op = 16
)

// The types of OpExtension records.
const (
	// ExtensionSnapshot lists the program's live objects. Each has a handle, the index of the function that created
	// it, and its bytes. A NULL handle ends the list, and the count and the bytes of those that did not fit follow.
	ExtensionSnapshot = 1
	// ExtensionModule defines the next module number: the file's size and modification time, the size of the build
	// id, the build id and the path.
	ExtensionModule = 2
	// ExtensionStack defines the next stack number. It starts with twice the count of native frames, plus 1 if the
	// stack is truncated. A native frame is a module number and an address. The rest is Python frames, each the
	// labels of its file and its function, and its line.
	ExtensionStack = 3
	// ExtensionCallStack has the stack number of the innermost open call, whose entry has none.
	ExtensionCallStack = 4
	// ExtensionCallbackEntry says that the driver has entered a callback of the program's. It has the lane, the index
	// and the function of the call that registered the callback.
	ExtensionCallbackEntry = 5
	// ExtensionCallbackExit has the same three numbers, and the callback's duration.
	ExtensionCallbackExit = 6
	// ExtensionFork has how many devices and contexts the parent had been given when it forked this process.
	ExtensionFork = 7
	// ExtensionSyncFailure follows the exit of an enqueue after which the recorder's own clFinish failed. It has the
	// negated status, and the handle of the kernel or NULL.
	ExtensionSyncFailure = 8
	// ExtensionCPUTime has the CPU time that the thread has used, in nanoseconds.
	ExtensionCPUTime = 9
	// ExtensionHeldBytes has the bytes held in memory objects and allocations, when the open call ran out of resources.
	ExtensionHeldBytes = 10
	// ExtensionImageFormats has the formats that the driver supports for the image that the open call failed to
	// create, each a channel order and a channel type.
	ExtensionImageFormats = 11
	// ExtensionKernelSignatures has a program's handle, and then a line "name(parameters)" for each kernel of its source.
	ExtensionKernelSignatures = 12
)

// The second number of an exit record is a timing, FreedBit, and the bytes from BytesShift up.
const (
	Timed      = 1
	Skipped    = 2
	FreedBit   = 4
	BytesShift = 3
)

// A handle is a varint: its kind, ReleasedBit, and its number from NumberShift up. Kind 0 is NULL. After RawKind
// comes an address, and after a kind with labels, the number of its label. A queue ends with its device's number.
const (
	KindMask    = 15
	RawKind     = 15
	ReleasedBit = 16
	NumberShift = 5
)

// What a pointer leads to starts with a varint tag. From TagData up, the tag less TagData is twice the size of
// what follows, plus 1 if that is encoded and not a copy of memory.
const (
	TagNull = iota
	TagAbsent
	TagData
)

// Abandoned is the status of a command whose completion the recorder could not observe.
const Abandoned = 1

// MakePathPrefix returns how the paths of a program's trace files begin. The process id, the first four bytes of
// the trace's id and Extension follow.
func MakePathPrefix(directory, program string) string {
	const maxNameLength = 64
	name := strings.Map(func(r rune) rune {
		if strings.ContainsRune("._+-", r) || r >= '0' && r <= '9' || r|0x20 >= 'a' && r|0x20 <= 'z' {
			return r
		}
		return '_'
	}, strings.TrimLeft(program, ".-"))
	return filepath.Join(directory, name[:min(len(name), maxNameLength)]+"-")
}

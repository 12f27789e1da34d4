// Package trace reads cltap's trace files: records in, calls and device commands out.
// Package trace/format declares their layout.
package trace

import (
	"encoding/binary"
	"errors"

	"cltap/trace/format"
)

const (
	// Version is the format that this cltap writes. It reads that and every earlier one.
	Version = format.Version
	// Extension ends the name of every trace file.
	Extension = format.Extension
)

// maxDepth is how many calls, and how many ranges, are kept open in one lane. Deeper ones are only counted.
const maxDepth = 10_000

// minRecursionDepth is the number of nested unfinished calls of one function from which they are one Call.
const minRecursionDepth = 16

// Limits past which a file counts as damaged.
const (
	maxDescription = 4 << 20  // bytes of process description or of schema
	maxRecord      = 1 << 30  // bytes of a record in parts
	maxLanes       = 1 << 20  // threads alive at once
	maxChunkSize   = 16 << 20 // bytes
)

var (
	fileHeaderSize  = binary.Size(format.FileHeader{})
	chunkHeaderSize = binary.Size(format.ChunkHeader{})
)

// Lanes that belong to no thread.
const (
	namesLane      = 0         // labels and notes; never retired
	annotationLane = 1<<32 - 1 // notes added once the process is gone
)

// ErrPending is what a following reader returns when the process may yet write more.
var ErrPending = errors.New("no more of the trace has been written yet")

// uvarint takes a number off the front of b. Past the end of b every number is 0, which lets
// the writer leave out trailing zeros and keeps damaged arguments from stopping a reader.
func uvarint(b []byte) (uint64, []byte) {
	var number, shift uint64
	for i, group := range b {
		number |= uint64(group&0x7f) << (shift % 64)
		if group < 0x80 {
			return number, b[i+1:]
		}
		shift += 7
	}
	return 0, nil
}

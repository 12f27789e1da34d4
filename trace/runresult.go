package trace

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"

	"cltap/trace/format"
)

// RunResult is what cltap run measured of its command and all of that command's descendants. One trace of a run has it.
type RunResult struct {
	// Exit is that of the command, which may be a script that has no trace of its own.
	Exit Exit `json:"exit"`
	// CPUTime is the user and system time, in nanoseconds.
	CPUTime int64 `json:"cpu_ns"`
	// CPUWait is how long the two most delayed threads were runnable without a CPU, or 0 if that is not known.
	CPUWait int64 `json:"cpu_wait_ns"`
}

// AppendRunResult adds a result to the trace of a process that has ended. It is not an Event.
func AppendRunResult(path string, result RunResult) (err error) {
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	if err := os.Chmod(path, 0o600); err != nil { // The library leaves the file read-only.
		return err
	}
	f, err := openFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	payload := append(binary.AppendUvarint(nil, format.ExtensionRunResult), encoded...)
	return errors.Join(f.appendChunk(format.OpExtension, payload, format.StartsRecord), f.Close())
}

// ReadRunResult returns nil if the trace has no readable result.
func ReadRunResult(path string) *RunResult {
	f, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer f.Close()
	// Annotations are the last chunks of a file, and each has one record.
	for slot := f.slots(); slot > 0; slot-- {
		header, err := f.readChunkHeader(slot - 1)
		if err != nil || header.Lane != annotationLane {
			return nil
		}
		record := make([]byte, int(header.Used)-chunkHeaderSize)
		if _, err := f.ReadAt(record, f.offset(slot-1)+int64(chunkHeaderSize)); err != nil {
			return nil
		}
		op, _, _, headSize := parseRecordHead(record)
		extensionType, encoded := uvarint(record[headSize:])
		var result RunResult
		if format.Op(op) == format.OpExtension && extensionType == format.ExtensionRunResult &&
			json.Unmarshal(encoded, &result) == nil {
			return &result
		}
	}
	return nil
}

package trace

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"cltap/trace/format"
)

// Create writes a trace with no calls, for a process that never loaded the library.
func Create(dir string, p Process) (path string, err error) {
	description, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	var schema bytes.Buffer
	compressor := gzip.NewWriter(&schema)
	if err := errors.Join(json.NewEncoder(compressor).Encode(struct{}{}), compressor.Close()); err != nil {
		return "", err
	}
	slotCount := (fileHeaderSize+len(description)+schema.Len())/format.MaxChunkSize + 1
	h := format.FileHeader{
		Magic: [8]byte([]byte(format.Magic)), Version: Version, ChunkSize: format.MaxChunkSize,
		ProcessSize: uint32(len(description)), SchemaSize: uint32(schema.Len()),
		FirstSlot: uint64(slotCount * format.MaxChunkSize),
		Start:     uint64(p.Start), PID: uint32(p.PID), ParentPID: uint32(p.ParentPID),
	}
	rand.Read(h.ID[:])
	header, err := binary.Append(nil, binary.LittleEndian, h)
	if err != nil {
		return "", err
	}
	path = fmt.Sprintf("%s%d-%x%s", format.MakePathPrefix(dir, p.Name), p.PID, h.ID[:4], Extension)
	return path, os.WriteFile(path, slices.Concat(header, description, schema.Bytes()), 0o600)
}

// Annotate adds notes to the trace of a process that has ended.
func Annotate(path string, notes ...Note) (err error) {
	// The library leaves the file read-only, so that nobody truncates it while it is mapped.
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	f, err := openFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for _, note := range notes {
		if err := f.annotate(note); err != nil {
			return err
		}
	}
	return nil
}

// Annotations returns the notes that Annotate has added to a trace.
func Annotations(path string) (notes []*Note, err error) {
	r, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := r.findLanes(); err != nil {
		return nil, err
	}
	r.queued = nil
	err = r.readNotes(r.lanes[annotationLane])
	for _, note := range r.queued {
		notes = append(notes, note.(*Note))
	}
	return notes, err
}

// annotate writes a note at the end of the file, in as many parts as the size of a chunk makes necessary.
func (f *file) annotate(note Note) error {
	payload, err := json.Marshal(note)
	if err != nil {
		return err
	}
	capacity := int(f.header.ChunkSize) - chunkHeaderSize - 3*binary.MaxVarintLen64
	continuation := format.StartsRecord
	for len(payload) > capacity {
		if err := f.appendChunk(format.OpPart, payload[:capacity], continuation); err != nil {
			return err
		}
		payload, continuation = payload[capacity:], format.ContinuesRecord
	}
	return f.appendChunk(format.OpNote, payload, continuation)
}

// appendChunk adds a chunk with one record to the lane of annotations.
func (f *file) appendChunk(op format.Op, payload []byte, continuation format.Continuation) error {
	record := append(binary.AppendUvarint([]byte{byte(op)}, uint64(len(payload))), 0)
	record = append(record, payload...)
	h := format.ChunkHeader{
		Used: uint32(chunkHeaderSize + len(record)), Mark: format.ChunkMark, Lane: annotationLane,
		Continuation: continuation,
	}
	slot := f.slots()
	before, err := f.readChunkHeader(max(slot, 1) - 1)
	if err != nil {
		return err
	}
	if before.Lane == annotationLane {
		h.Sequence, before.Next = before.Sequence+1, slot+1
	}
	if err := f.writeChunk(slot, h, record); err != nil || h.Sequence == 0 {
		return err
	}
	return f.writeChunk(slot-1, before, nil)
}

func (f *file) writeChunk(slot uint32, h format.ChunkHeader, records []byte) error {
	b, err := binary.Append(nil, binary.LittleEndian, h)
	if err != nil {
		return err
	}
	n, err := f.WriteAt(append(b, records...), f.offset(slot))
	f.size = max(f.size, f.offset(slot)+int64(n))
	return err
}

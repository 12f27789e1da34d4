package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unsafe"

	"cltap/internal/sys/sharedfile"
	"cltap/internal/text"
	"cltap/trace/format"
)

// file gives access to the headers and chunks of a trace, which may still be growing.
type file struct {
	*os.File
	header format.FileHeader
	size   int64
}

func (f *file) damaged(offset int64, message string, args ...any) error {
	return fmt.Errorf("%s is damaged at byte %d: %s", f.Name(), offset, fmt.Sprintf(message, args...))
}

func openFile(path string, flag int) (*file, error) {
	opened, err := sharedfile.Open(path, flag|sharedfile.NonBlocking, 0) // A FIFO is refused, not waited for.
	if err != nil {
		return nil, err
	}
	f := &file{File: opened}
	if err := f.readHeader(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *file) readHeader() error {
	info, err := f.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a cltap trace: it is not a regular file", f.Name())
	}
	b := make([]byte, fileHeaderSize)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	h := &f.header
	if _, err := binary.Decode(b, binary.LittleEndian, h); err != nil {
		return err
	}
	if h.Version == 1 {
		h.FirstCallTime, h.PeakMemory, h.Unnamed, h.DropReason = 0, 0, 0, [len(h.DropReason)]byte{}
	}
	f.size = info.Size()
	switch {
	case n == 0:
		return fmt.Errorf("%s is not a cltap trace: it is empty", f.Name())
	case n >= len(format.Magic) && string(h.Magic[:]) != format.Magic && bytes.HasPrefix(b, []byte(format.Magic[:5])):
		return f.damaged(5, "its line endings were changed, as by a copy in text mode")
	case !bytes.HasPrefix([]byte(format.Magic), b[:min(n, len(format.Magic))]):
		return fmt.Errorf("%s is not a cltap trace", f.Name())
	case h.Version > Version:
		return fmt.Errorf("%s has trace format %d, and this cltap reads up to %d: use a newer cltap", f.Name(), h.Version, Version)
	case int64(n) < f.getHeaderSize():
		return f.cutOffEarly()
	case h.Version == 0, h.ProcessSize > maxDescription, h.SchemaSize > maxDescription, h.FirstSlot > 4*maxDescription,
		h.FirstSlot < uint64(f.descriptionEnd()), h.ChunkSize < 4096, h.ChunkSize > maxChunkSize:
		return f.damaged(8, "its header gives impossible sizes")
	case f.size < f.descriptionEnd():
		return f.cutOffEarly()
	}
	return nil
}

func (f *file) cutOffEarly() error {
	return fmt.Errorf("%s is cut off after %d bytes, before its first call", f.Name(), f.size)
}

func (f *file) getHeaderSize() int64 {
	if f.header.Version == 1 {
		return format.Format1HeaderSize
	}
	return int64(fileHeaderSize)
}

// getDropReason returns why calls could not be written, in lower case as Go's errors are.
func (f *file) getDropReason() string {
	if f.header.Version == 1 {
		return describeLinuxErrno(f.header.DropErrno)
	}
	reason, _, _ := strings.Cut(string(f.header.DropReason[:]), "\x00")
	first := min(len(reason), 1)
	return text.Line(strings.ToLower(reason[:first]) + reason[first:])
}

func (f *file) descriptionEnd() int64 {
	return f.getHeaderSize() + int64(f.header.ProcessSize) + int64(f.header.SchemaSize)
}

func (f *file) readDescription() (p Process, s *Schema, err error) {
	h := &f.header
	b := make([]byte, h.ProcessSize+h.SchemaSize)
	if _, err := f.ReadAt(b, f.getHeaderSize()); err != nil {
		return p, nil, err
	}
	if err := json.Unmarshal(b[:h.ProcessSize], &p); err != nil {
		return p, nil, f.damaged(f.getHeaderSize(), "the process description: %v", err)
	}
	p.ID, p.PID, p.ParentPID, p.Start = hex.EncodeToString(h.ID[:]), int(h.PID), int(h.ParentPID), int64(h.Start)
	if s, err = parseSchema(b[h.ProcessSize:], h.Version > 1); err != nil {
		return p, nil, f.damaged(f.getHeaderSize()+int64(h.ProcessSize), "the schema: %v", err)
	}
	return p, s, nil
}

func (f *file) offset(slot uint32) int64 {
	return int64(f.header.FirstSlot) + int64(slot)*int64(f.header.ChunkSize)
}

// slots returns how many slots begin inside the file.
func (f *file) slots() uint32 {
	size := int64(f.header.ChunkSize)
	return uint32(max(0, f.size-int64(f.header.FirstSlot)+size-1) / size)
}

// readChunkHeader returns a zero header for a slot that holds no chunk or is not in the file.
func (f *file) readChunkHeader(slot uint32) (h format.ChunkHeader, err error) {
	// Every supported architecture is little-endian, and binary.Decode is slow for a step that every chunk takes.
	b := unsafe.Slice((*byte)(unsafe.Pointer(&h)), chunkHeaderSize)
	if _, err := f.ReadAt(b, f.offset(slot)); errors.Is(err, io.EOF) {
		return format.ChunkHeader{}, nil
	} else if err != nil || h.Used == 0 {
		return format.ChunkHeader{}, err
	}
	if h.Mark != format.ChunkMark || h.Used < uint32(chunkHeaderSize) || h.Used > f.header.ChunkSize ||
		h.Lane > maxLanes && h.Lane != annotationLane {
		return h, f.damaged(f.offset(slot), "no chunk starts there")
	}
	return h, nil
}

// Package tracetest writes synthetic traces, so that a reader's tests need no compiler or driver. A trace has the
// recorder's own schema, and runs on a virtual clock. Its functions panic on misuse.
package tracetest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"cltap/internal/tools/gen/calls"
	"cltap/trace"
	"cltap/trace/format"
)

// Start is when the process of every synthetic trace began.
const Start int64 = 1_700_000_000e9

var loadSchema = sync.OnceValues(func() ([]byte, *trace.Schema) {
	compressed, schema := calls.GenerateSchema(), new(trace.Schema)
	decompressor, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		err = json.UnmarshalRead(decompressor, schema)
	}
	if err != nil {
		panic(err)
	}
	return compressed, schema
})

// Writer builds one trace in memory.
type Writer struct {
	// Now is the time at which the next call begins. A test may advance it.
	Now int64
	// Summary goes into the file's header.
	Summary trace.Summary

	schema       *trace.Schema
	functions    map[string]int
	names        *lane
	lanes        []*lane
	labels       map[string]uint64
	objectCounts map[string]uint64
	modules      map[trace.Module]uint64
	stackCount   uint32
}

// NewWriter returns a trace with no calls.
func NewWriter() *Writer {
	_, schema := loadSchema()
	w := &Writer{
		Now: Start + 1e6, schema: schema,
		functions: map[string]int{}, labels: map[string]uint64{}, objectCounts: map[string]uint64{},
		modules: map[trace.Module]uint64{},
	}
	for i, function := range schema.Functions {
		w.functions[function.Name] = i
	}
	w.names = w.addLane()
	return w
}

func (w *Writer) addLane() *lane {
	w.lanes = append(w.lanes, &lane{id: uint32(len(w.lanes)), time: w.Now})
	return w.lanes[len(w.lanes)-1]
}

// NewObject returns the next object of a kind, without a call that creates it.
func (w *Writer) NewObject(kind, label string) trace.Object {
	w.objectCounts[kind]++
	return trace.Object{Kind: kind, Number: w.objectCounts[kind], Label: label}
}

// AddNote adds a note at the current time.
func (w *Writer) AddNote(note trace.Note) {
	note.Time = w.Now
	payload, err := json.Marshal(note)
	if err != nil {
		panic(err)
	}
	w.names.appendRecord(format.OpNote, w.Now, payload)
}

// WriteFile writes the trace into a temporary directory, and returns its path. The Writer can go on.
func (w *Writer) WriteFile(t testing.TB) string {
	t.Helper()
	schema, _ := loadSchema()
	description := []byte(`{"name":"synthetic"}`)
	header := format.FileHeader{
		Magic: [8]byte([]byte(format.Magic)), Version: format.Version, ChunkSize: format.MaxChunkSize,
		ProcessSize: uint32(len(description)), SchemaSize: uint32(len(schema)), Start: uint64(Start), PID: 1,
		FirstCallTime: uint64(w.Summary.FirstCallTime), PeakMemory: w.Summary.PeakMemory, Finished: 1,
	}
	header.FirstSlot = uint64(binary.Size(header) + len(description) + len(schema))
	var slots []byte
	for _, l := range w.lanes {
		for i, c := range l.chunks {
			header.Slots++
			if c.header.Used, c.header.Next = uint32(chunkHeaderSize+len(c.records)), 0; i+1 < len(l.chunks) {
				c.header.Next = header.Slots + 1
			}
			slots = append(appendStruct(slots, c.header), c.records...)
			slots = append(slots, make([]byte, format.MaxChunkSize-c.header.Used)...)
		}
	}
	path := filepath.Join(t.TempDir(), "synthetic"+trace.Extension)
	content := slices.Concat(appendStruct(nil, header), description, schema, slots)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func appendStruct(dst []byte, value any) []byte {
	dst, err := binary.Append(dst, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return dst
}

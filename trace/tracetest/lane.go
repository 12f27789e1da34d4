package tracetest

import (
	"encoding/binary"

	"cltap/trace/format"
)

const maxRecordHeadSize = 3 * binary.MaxVarintLen64

var (
	chunkHeaderSize = binary.Size(format.ChunkHeader{})
	maxPayloadSize  = format.MaxChunkSize - chunkHeaderSize - maxRecordHeadSize
)

type chunk struct {
	header  format.ChunkHeader
	records []byte
}

// lane packs records into chunks.
type lane struct {
	id                    uint32
	chunks                []*chunk
	chunkCount            uint64
	time                  int64
	callCount, rangeCount uint64
}

func (l *lane) getThreadID() uint32 { return 1000 + l.id }

func (l *lane) startChunk(continuation format.Continuation) {
	l.chunks = append(l.chunks, &chunk{header: format.ChunkHeader{
		Mark: format.ChunkMark, Lane: l.id, Thread: l.getThreadID(), Sequence: l.chunkCount,
		Calls: l.callCount, Ranges: l.rangeCount, Time: uint64(l.time), Continuation: continuation,
	}})
	l.chunkCount++
}

// appendRecord splits a payload that no chunk can hold into parts.
func (l *lane) appendRecord(op format.Op, time int64, payload []byte) {
	if time < l.time {
		panic("tracetest: a record is older than the one before it")
	}
	if len(l.chunks) == 0 || len(l.chunks[len(l.chunks)-1].records)+len(payload) > maxPayloadSize {
		l.startChunk(format.StartsRecord)
	}
	for ; len(payload) > maxPayloadSize; payload = payload[maxPayloadSize:] {
		l.appendToChunk(format.OpPart, time, payload[:maxPayloadSize])
		l.startChunk(format.ContinuesRecord)
	}
	l.appendToChunk(op, time, payload)
}

func (l *lane) appendToChunk(op format.Op, time int64, payload []byte) {
	c := l.chunks[len(l.chunks)-1]
	c.records = append(appendNumbers(c.records, uint64(op), uint64(len(payload)), uint64(time-l.time)), payload...)
	l.time = time
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

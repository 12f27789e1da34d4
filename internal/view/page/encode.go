package page

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"cltap/internal/text"
)

// Marks go into the page in chunks, each a pair of inert script elements that hold gzip in base64.
// The first has a run of varints for each of the columns below, and is unpacked as the page loads.
// The second has each mark's details, ended by a NUL, and is unpacked on a click.
const (
	rowColumn = iota
	labelColumn
	flagsColumn
	startColumn // signed, from the start of the row's previous mark, or from time zero
	durationColumn
	numberColumn // signed, from the number of the row's previous mark
	stackColumn  // an id in the stackTable
	mergedColumn // for merged marks only: the counts of events and of failures
	columnCount

	chunkMarks   = 1 << 14
	chunkDetails = 2 << 20
)

type chunk struct {
	columns [columnCount][]byte
	details []byte
	count   int
}

// encoder fills one chunk while the one before is compressed and written.
type encoder struct {
	w      io.Writer
	limits limits
	origin int64

	labels       []label
	labelIndexes map[label]int
	previous     map[int]*mark // of each row

	chunk

	marks          int
	detailBytes    int // compressed
	noDetailsCount int // marks whose details were left out
	noLabelCount   int // marks whose label was left out

	compression errgroup.Group // has the rest until it ends
	fullChunk   chunk
	compressor  *gzip.Writer
	compressed  bytes.Buffer
}

func newEncoder(w io.Writer, origin int64, limits limits) *encoder {
	return &encoder{w: w, limits: limits, origin: origin, labelIndexes: map[label]int{}, previous: map[int]*mark{}, compressor: gzip.NewWriter(nil)}
}

func (e *encoder) findLabelIndex(l label) int {
	index, ok := e.labelIndexes[l]
	if !ok && len(e.labels) >= e.limits.labels && (l.Role == "range" || l.Role == "kernel") {
		e.noLabelCount++
		l.Name, l.Key = "("+l.Role+")", ""
		index, ok = e.labelIndexes[l]
	}
	if !ok {
		index = len(e.labels)
		e.labelIndexes[l] = index
		e.labels = append(e.labels, label{text.Truncate(text.Line(l.Name), e.limits.label), l.Role, l.Key})
	}
	return index
}

func (e *encoder) appendUnsigned(column int, n uint64) {
	e.columns[column] = binary.AppendUvarint(e.columns[column], n)
}

func (e *encoder) appendSigned(column int, n int64) {
	e.columns[column] = binary.AppendVarint(e.columns[column], n)
}

func (e *encoder) add(b *block) error {
	previous := e.previous[b.row]
	if previous == nil {
		previous = &mark{start: e.origin}
		e.previous[b.row] = previous
	}
	e.appendUnsigned(rowColumn, uint64(b.row))
	e.appendUnsigned(labelColumn, uint64(e.findLabelIndex(b.label)))
	e.appendUnsigned(flagsColumn, b.flags)
	e.appendSigned(startColumn, b.start-previous.start)
	e.appendUnsigned(durationColumn, uint64(b.end-b.start))
	e.appendSigned(numberColumn, int64(b.number-previous.number))
	e.appendUnsigned(stackColumn, uint64(b.stackID))
	if b.flags&merged != 0 {
		e.appendUnsigned(mergedColumn, b.count)
		e.appendUnsigned(mergedColumn, b.failures)
	}
	*previous = b.mark
	// Failures may go on to twice the limit.
	if e.detailBytes < e.limits.details || b.isPinned && e.detailBytes < 2*e.limits.details {
		e.details = append(e.details, b.details...)
	} else {
		e.noDetailsCount++
	}
	e.details = append(e.details, 0)
	e.marks++
	if e.count++; e.count == chunkMarks || len(e.details) >= chunkDetails {
		return e.flush()
	}
	return nil
}

func (e *encoder) flush() error {
	if err := e.compression.Wait(); err != nil || e.count == 0 {
		return err
	}
	e.detailBytes += e.compressed.Len()
	e.chunk, e.fullChunk = e.fullChunk, e.chunk
	e.compression.Go(func() error {
		return cmp.Or(e.writeElement("marks", e.fullChunk.columns[:]...), e.writeElement("details", e.fullChunk.details))
	})
	for i := range e.columns {
		e.columns[i] = e.columns[i][:0]
	}
	e.details, e.count = e.details[:0], 0
	return nil
}

func (e *encoder) writeElement(class string, parts ...[]byte) error {
	// Writes to a bytes.Buffer do not fail.
	e.compressed.Reset()
	e.compressor.Reset(&e.compressed)
	for _, part := range parts {
		_, _ = e.compressor.Write(part)
		_ = e.compressor.Flush() // each column gets codes of its own
	}
	_ = e.compressor.Close()
	_, err := fmt.Fprintf(e.w, "<script type=\"application/gzip\" class=%q data-count=\"%d\">%s</script>\n",
		class, e.fullChunk.count, base64.StdEncoding.AppendEncode(nil, e.compressed.Bytes()))
	return err
}

package pipeline

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"

	"cltap/exporters/otlp"
	"cltap/exporters/spans"
	"cltap/internal/sys/sharedfile"
)

// An export under a budget delivers scattered spans, which a checkpoint could not hold in a bounded size. It appends
// them to a journal instead, one JSON line for each flush. Any other export to that destination reads the journal,
// and leaves those spans out.
//
// A span is in the journal only if the collector accepted it. Losing a line makes a later export send its spans again,
// with the same ids, and never makes it skip one.

const (
	// maxJournalSize is reached after about a day at the default rate. The older half is then dropped.
	maxJournalSize = 32 << 20
	// maxUnconfirmedCount is about the number of spans in one request.
	maxUnconfirmedCount = 2000
)

// readJournal returns nil if there is no journal. It skips a line that is damaged, or still being written. With
// mustBeUnlocked, it returns errLocked while an export is appending.
func readJournal(path string, mustBeUnlocked bool) (*spans.DeliveredSet, error) {
	file, err := sharedfile.Open(path, os.O_RDONLY|sharedfile.NoFollow|sharedfile.NonBlocking, 0)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	if mustBeUnlocked && sharedfile.IsLocked(file) {
		return nil, fmt.Errorf("checkpoint %s %w", path, errLocked)
	}
	delivered, lines := new(spans.DeliveredSet), bufio.NewScanner(file)
	for lines.Buffer(nil, maxJournalSize); lines.Scan(); {
		_ = delivered.MergeJSON(lines.Bytes())
	}
	return delivered, nil
}

// appendLine starts with the line break, which ends any line that an earlier export left incomplete.
func (c *checkpointFile) appendLine(line []byte, maxSize int64) error {
	if c == nil {
		return nil
	}
	size, err := c.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	data := append([]byte{'\n'}, line...)
	if size+int64(len(data)) > maxSize {
		newerHalf := make([]byte, min(size, maxSize/2))
		if _, err := c.file.ReadAt(newerHalf, size-int64(len(newerHalf))); err != nil {
			return err
		}
		_, wholeLines, _ := bytes.Cut(newerHalf, []byte{'\n'})
		if err := c.file.Truncate(0); err != nil {
			return err
		}
		data, size = append(wholeLines, data...), 0
	}
	c.saved = true
	_, err = c.file.WriteAt(data, size)
	return err
}

// markUndelivered is checkpointFile.MarkPending for a trace that no export has opened.
func markUndelivered(tracePath string) {
	(&checkpointFile{tracePath: tracePath}).MarkPending()
}

// journalWriter records the spans that pass through it, once a flush shows that none of them was left unsent.
type journalWriter struct {
	spanWriter
	tally   *otlp.Tally // of the writer at the end of the chain
	journal *checkpointFile
	warn    func(string)

	unconfirmed      spans.DeliveredSet
	unconfirmedCount int
	unsentCount      uint64 // at the last flush
}

func newJournalWriter(next spanWriter, tally *otlp.Tally, journal *checkpointFile, warn func(string)) *journalWriter {
	if journal != nil { // Close keeps what an earlier export wrote.
		info, err := journal.file.Stat()
		journal.saved = err == nil && info.Size() > 0
	}
	return &journalWriter{spanWriter: next, tally: tally, journal: journal, warn: warn}
}

func (w *journalWriter) Write(span *spans.Span) error {
	if err := w.spanWriter.Write(span); err != nil {
		return err
	}
	w.unconfirmed.Add(span)
	if w.unconfirmedCount++; w.unconfirmedCount == maxUnconfirmedCount {
		return w.Flush()
	}
	return nil
}

func (w *journalWriter) Flush() error {
	if err := w.spanWriter.Flush(); err != nil {
		return err
	}
	if w.unconfirmedCount > 0 && w.tally.Unsent == w.unsentCount {
		line, err := w.unconfirmed.MarshalJSON()
		if err == nil {
			err = w.journal.appendLine(line, maxJournalSize)
		}
		if err != nil {
			w.warn("cannot record what was sent: " + err.Error())
		}
	}
	w.unconfirmed, w.unconfirmedCount, w.unsentCount = spans.DeliveredSet{}, 0, w.tally.Unsent
	return nil
}

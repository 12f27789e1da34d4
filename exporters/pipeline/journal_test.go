package pipeline

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"cltap/exporters/otlp"
	"cltap/exporters/spans"
)

type discardingWriter struct{}

func (discardingWriter) Write(*spans.Span) error { return nil }
func (discardingWriter) Flush() error            { return nil }

func openTestJournal(t *testing.T) (journal *checkpointFile, path string) {
	tracePath := filepath.Join(t.TempDir(), "test.cltap")
	if err := os.WriteFile(tracePath, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	journal, err := lockCheckpoint(tracePath, "journal", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(journal.Close)
	return journal, getCheckpointPath(tracePath, "journal")
}

func TestJournalHasOnlyAcceptedSpans(t *testing.T) {
	journal, path := openTestJournal(t)
	var tally otlp.Tally
	writer := newJournalWriter(discardingWriter{}, &tally, journal, func(warning string) { t.Error(warning) })
	const refusedIndex, tornIndex = 1, 2
	for index := range uint64(4) {
		err := writer.Write(&spans.Span{Mark: spans.Mark{Index: index}})
		if index == refusedIndex {
			tally.Unsent++
		}
		if err = errors.Join(err, writer.Flush()); err == nil && index == tornIndex {
			info, _ := journal.file.Stat()
			err = journal.file.Truncate(info.Size() - 2)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	delivered, _ := readJournal(path, false)
	for index, expected := range []bool{true, false, false, true, false} {
		if delivered.Contains(spans.Mark{Index: uint64(index)}) != expected {
			t.Errorf("span %d is in the journal: %v, expected %v", index, !expected, expected)
		}
	}
	if _, err := readJournal(path, true); !errors.Is(err, errLocked) {
		t.Errorf("reading a locked journal returned %v, expected errLocked", err)
	}
}

func TestJournalKeepsItsNewestLines(t *testing.T) {
	const maxSize, lineCount = 1000, 500
	journal, path := openTestJournal(t)
	for index := range uint64(lineCount) {
		var set spans.DeliveredSet
		set.Add(&spans.Span{Mark: spans.Mark{Index: index}})
		line, err := set.MarshalJSON()
		if err := errors.Join(err, journal.appendLine(line, maxSize)); err != nil {
			t.Fatal(err)
		}
		if info, _ := os.Stat(path); info.Size() > maxSize {
			t.Fatalf("the journal has %d bytes, expected at most %d", info.Size(), maxSize)
		}
		delivered, _ := readJournal(path, false)
		if !delivered.Contains(spans.Mark{Index: index}) || !delivered.Contains(spans.Mark{Index: max(index, 5) - 5}) {
			t.Fatalf("the journal lacks span %d or one shortly before it", index)
		}
	}
}

package trace

import (
	"os"
	"strings"
	"testing"

	"cltap/trace/format"
)

func TestLongNoteFollowsUnknownExtension(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path, err := Create(t.TempDir(), Process{Name: "program"})
	check(err)
	f, err := openFile(path, os.O_RDWR)
	check(err)
	const unknownType = 99
	check(f.appendChunk(format.OpExtension, []byte{unknownType, 1, 2, 3}, format.StartsRecord))
	check(f.Close())

	cause := strings.Repeat("x", 3*format.MaxChunkSize)
	check(Annotate(path, Note{Diagnosis: &Diagnosis{Cause: cause}}))
	notes, err := Annotations(path)
	check(err)
	if len(notes) != 1 || notes[0].Diagnosis.Cause != cause {
		t.Errorf("got %d notes, expected one with a cause of %d bytes", len(notes), len(cause))
	}
}

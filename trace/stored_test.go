//go:build linux

package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

var update = flag.Bool("update", false, "rewrite the listings of the stored traces")

func stored(t testing.TB, name string) []byte {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", name+".cltap.gz"))
	if err != nil {
		t.Fatal(err)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(unpacker)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

type listing struct {
	lines  []string
	calls  int
	losses Losses
}

// list reads content as a trace file, and decodes all that there is to decode.
func list(dir string, content []byte) (l listing, err error) {
	path := filepath.Join(dir, "t.cltap")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return l, err
	}
	r, err := Open(path)
	if err != nil {
		return l, err
	}
	defer r.Close()
	l.lines = []string{fmt.Sprintf("%+v", r.Process)}
	for {
		event, err := r.Next()
		if l.losses = r.Losses(); errors.Is(err, io.EOF) {
			return l, nil
		} else if err != nil {
			return l, err
		}
		if _, ok := event.(*Call); ok {
			l.calls++
		}
		l.lines = append(l.lines, describe(event, r.Process.Start))
	}
}

func describe(event Event, zero int64) string {
	switch e := event.(type) {
	case *Call:
		line := fmt.Sprintf("%v thread %d %d+%d %s(", e.ID, e.Thread, e.Start-zero, e.End-e.Start, e.Function.Name)
		for i, v := range e.Args(nil) {
			line += fmt.Sprintf(" %s=%s", e.Function.Params[i].Name, checked(v))
			if v.String() != e.ArgAt(i).String() {
				panic("Args and ArgAt differ in " + line)
			}
		}
		line += fmt.Sprintf(" ) %s unfinished=%t discovery=%t timing=%d bytes=%d freed=%t blocking=%t parent=%q ranged=%t",
			e.StatusName(), e.Unfinished, e.Discovery, e.Timing, e.Bytes, e.Freed, e.Blocking(), e.Parent, e.Range != nil)
		for _, fact := range e.Facts() {
			line += fmt.Sprintf("\n  %s %s %s", fact.Of, fact.Query, checked(fact.Value))
			if limit := e.Fact(fact.Value.Object(), "CL_DEVICE_MAX_WORK_ITEM_SIZES"); limit.Form() != Absent {
				line += ", up to " + checked(limit)
			}
		}
		return line
	case *Command:
		return fmt.Sprintf("command %q of %v on %s of device %d: %d %d %d %d status=%d unfinished=%t", e.Name, e.Call.ID, e.Queue, e.Queue.Device,
			e.Queued-zero, e.Submitted-zero, e.Start-zero, e.End-zero, e.Status, e.Unfinished)
	case *Range:
		return fmt.Sprintf("range %v %q %d+%d unfinished=%t parent=%q", e.ID, e.Name, e.Start-zero, e.End-e.Start, e.Unfinished, e.Parent)
	}
	note, _ := json.Marshal(event)
	return string(note)
}

// checked prints a value, and panics if either of its printed forms is unsafe.
func checked(v Value) string {
	text := v.String()
	if !json.Valid(v.AppendJSON(nil)) || strings.ContainsFunc(text, unicode.IsControl) {
		panic(fmt.Sprintf("%q, as JSON %q", text, v.AppendJSON(nil)))
	}
	v.Uints(nil)
	v.Objects(nil)
	if len(text) > 200 {
		return fmt.Sprintf("%s... (%d bytes)", text[:20], len(text))
	}
	return text
}

// Every format that has been released has a trace here, which is never made again.
func TestStoredTracesReadAsTheyDid(t *testing.T) {
	for version := 1; version <= Version; version++ {
		name := fmt.Sprint("format-", version)
		l, err := list(t.TempDir(), stored(t, name))
		if err != nil || l.losses != (Losses{}) {
			t.Fatalf("%s: %v, %+v", name, err, l.losses)
		}
		got, golden := strings.Join(l.lines, "\n")+"\n", filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(golden); got != string(want) {
			t.Errorf("%s now reads as\n%s", name, got)
		}
	}
}

// forEachFormat runs a test on the stored trace of each format.
func forEachFormat(t *testing.T, test func(t *testing.T, good []byte)) {
	for version := 1; version <= Version; version++ {
		name := fmt.Sprint("format-", version)
		t.Run(name, func(t *testing.T) { test(t, stored(t, name)) })
	}
}

// getLayout returns the size of a trace's slots, and the offset of the first.
func getLayout(content []byte) (chunkSize, firstSlot int) {
	return int(binary.LittleEndian.Uint32(content[12:])), int(binary.LittleEndian.Uint64(content[24:]))
}

func TestBadFilesAreNamedForWhatTheyAre(t *testing.T) { forEachFormat(t, checkBadFiles) }

func checkBadFiles(t *testing.T, good []byte) {
	chunkSize, firstSlot := getLayout(good)
	secondSlot := firstSlot + chunkSize
	description := bytes.Index(good, []byte(`{"`))
	changed := func(at int, value uint32) []byte {
		content := bytes.Clone(good)
		binary.LittleEndian.PutUint32(content[at:], value)
		return content
	}
	for _, c := range []struct {
		content []byte
		want    string
	}{
		{nil, "it is empty"},
		{[]byte("{\"traceEvents\": []}"), "is not a cltap trace"},
		{append([]byte("\xef\xbb\xbf"), good...), "is not a cltap trace"},
		{bytes.ReplaceAll(good, []byte("\r\n"), []byte("\n")), "line endings were changed"},
		{good[:4], "is cut off after 4 bytes"},
		{good[:5000], "is cut off after 5000 bytes"},
		{changed(8, Version+1), "use a newer cltap"},
		{changed(20, 1<<31), "impossible sizes"},
		{changed(description, 0), "the process description"},
		{changed(5000, 0), "the schema"},
		{changed(secondSlot+4, 1), "no chunk starts there"},
		{changed(secondSlot+chunkHeaderSize, 15), "a record is of no known kind"},
		{changed(secondSlot+chunkHeaderSize, 0x7fffff20), "runs past the end of its chunk"},
	} {
		if _, err := list(t.TempDir(), c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestACutTraceIsReadUpToTheCut(t *testing.T) { forEachFormat(t, checkCutTraces) }

func checkCutTraces(t *testing.T, good []byte) {
	dir := t.TempDir()
	chunkSize, firstSlot := getLayout(good)
	whole, err := list(dir, good)
	if err != nil {
		t.Fatal(err)
	}
	before := 0
	for slot := firstSlot; slot < len(good); slot += chunkSize {
		for _, size := range []int{slot, slot + 20, slot + 100, slot + 300, slot + 900} {
			l, err := list(dir, good[:min(size, len(good))])
			if err != nil || l.calls < before || l.calls < whole.calls && !l.losses.CutOff {
				t.Fatalf("cut at %d: %v, %d calls after %d, %+v", size, err, l.calls, before, l.losses)
			}
			before = l.calls
		}
	}
	if before != whole.calls {
		t.Errorf("the longest cut has %d calls of %d", before, whole.calls)
	}
}

// damage overwrites bytes near the start of a slot, where the headers and most records are.
func damage(good []byte, slot uint8, at uint16, junk []byte) []byte {
	content := bytes.Clone(good)
	chunkSize, _ := getLayout(good)
	copy(content[min(int(slot)%(len(good)/chunkSize+1)*chunkSize+int(at)%2048, len(good)):], junk)
	return content
}

func readsOrExplains(t interface{ Fatal(...any) }, dir string, content []byte) {
	if _, err := list(dir, content); err != nil && !strings.Contains(err.Error(), "t.cltap") {
		t.Fatal("the error does not name the file: ", err)
	}
}

func TestDamageGivesAnErrorOrValuesThatAreSafeToPrint(t *testing.T) { forEachFormat(t, checkDamage) }

func checkDamage(t *testing.T, good []byte) {
	dir := t.TempDir()
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		readsOrExplains(t, dir, damage(good, rapid.Uint8().Draw(t, "slot"), rapid.Uint16().Draw(t, "at"),
			rapid.SliceOfN(rapid.Byte(), 1, 12).Draw(t, "junk")))
	})
}

func FuzzFile(f *testing.F) {
	good, dir := stored(f, fmt.Sprint("format-", Version)), f.TempDir()
	for slot := range uint8(8) {
		f.Add(slot, uint16(slot)*9, []byte{0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, slot uint8, at uint16, junk []byte) {
		readsOrExplains(t, dir, damage(good, slot, at, junk))
	})
}

func FuzzArguments(f *testing.F) {
	path := filepath.Join(f.TempDir(), "t.cltap")
	if err := os.WriteFile(path, stored(f, fmt.Sprint("format-", Version)), 0o600); err != nil {
		f.Fatal(err)
	}
	r, err := Open(path)
	if err != nil {
		f.Fatal(err)
	}
	defer r.Close()
	for event, err := r.Next(); err == nil; event, err = r.Next() {
		if c, ok := event.(*Call); ok && len(c.entry) < 1000 {
			c = c.Clone()
			f.Add(uint16(c.Function.Index), c.entry, c.exit, c.facts)
		}
	}
	f.Fuzz(func(t *testing.T, function uint16, entry, exit, facts []byte) {
		c := &Call{Function: r.Schema.Functions[int(function)%len(r.Schema.Functions)], entry: entry, exit: exit, facts: facts, names: r.names}
		if describe(c, 0) != describe(c.Clone(), 0) {
			t.Error("a clone differs")
		}
		for i := range c.Function.Params {
			if c.KeyAt(i) != c.ArgAt(i).Object().Key() {
				t.Errorf("KeyAt(%d) is %v", i, c.KeyAt(i))
			}
		}
	})
}

func FuzzSchema(f *testing.F) {
	f.Add(`{"kinds":[{"name":"mem","labelled":true}],"types":[{"name":"h","class":"handle","size":8},
		{"name":"p","class":"properties","size":8,"names":[{"n":"K","v":1,"t":"h","a":true}]},
		{"name":"s","class":"struct","size":8,"fields":[{"n":"f","t":"h"}]},{"name":"q","class":"enum","size":4,"names":[{"n":"Q","v":1,"t":"s","a":true}]}],
		"functions":[{"name":"f","params":[{"name":"a","type":"q"},{"name":"b","type":"p","pointer":true},{"name":"c","type":"h","pointer":true,"out":true,"query":"a"}]}]}`,
		[]byte{1, 9, 1, 33, 1, 0, 0})
	f.Fuzz(func(t *testing.T, text string, payload []byte) {
		if s, err := parseSchema([]byte(text), false); err == nil {
			for _, function := range s.Functions {
				describe(&Call{Function: function, entry: payload, exit: payload, facts: payload, names: newNames(s, Version)}, 0)
			}
		}
	})
}

package testenv

import (
	"errors"
	"io"
	"testing"

	"cltap/trace"
)

// Trace is what Read keeps of a trace file.
type Trace struct {
	Process    trace.Process
	Calls      map[string]int // the program's own, by function; without the loader's discovery calls
	Total      int            // of all calls, the loader's included
	Unfinished []string       // the functions that had not returned
	Statuses   map[int32]int  // of all calls
	Notes      []*trace.Note
	Losses     trace.Losses
}

// Read reads a trace to its end, and shows each event to the visitors.
func Read(t testing.TB, path string, visitors ...func(trace.Event)) Trace {
	t.Helper()
	reader, err := trace.Open(path)
	Must(t, err)
	defer reader.Close()
	read := Trace{Process: reader.Process, Calls: map[string]int{}, Statuses: map[int32]int{}}
	for {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			read.Losses = reader.Losses()
			return read
		} else if err != nil {
			t.Fatal(err)
		}
		switch event := event.(type) {
		case *trace.Note:
			read.Notes = append(read.Notes, event)
		case *trace.Call:
			read.Total++
			read.Statuses[event.Status]++
			if !event.Discovery {
				read.Calls[event.Function.Name]++
			}
			if event.Unfinished {
				read.Unfinished = append(read.Unfinished, event.Function.Name)
			}
		}
		for _, visit := range visitors {
			visit(event)
		}
	}
}

// Count adds up Trace.Calls over traces.
func Count(t testing.TB, paths ...string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, path := range paths {
		for function, n := range Read(t, path).Calls {
			counts[function] += n
		}
	}
	return counts
}

// Trace reads the program's trace, and fails the test unless it left exactly one.
func (r Result) Trace(t testing.TB, visitors ...func(trace.Event)) Trace {
	t.Helper()
	if len(r.Traces) != 1 {
		t.Fatalf("want one trace; got %v", r)
	}
	return Read(t, r.Traces[0], visitors...)
}

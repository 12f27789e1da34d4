//go:build linux

package trace_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
)

func TestEveryKindOfRecordSurvivesSIGKILL(t *testing.T) {
	program := testenv.Compile(t, "testdata/everything.c", "-I"+filepath.Join(testenv.Root(t), "include"), "-lOpenCL", "-lpthread", "-ldl")
	for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Layer} {
		var longest int
		var commands, ranges []string
		threads := map[int]bool{}
		got := testenv.Setup{Attach: attach}.Run(t, program).Trace(t, func(event trace.Event) {
			switch e := event.(type) {
			case *trace.Call:
				longest, threads[e.Thread] = max(longest, len(e.Arg("func_name").Bytes())), true
			case *trace.Command:
				commands = append(commands, e.Name+map[bool]string{true: "..."}[e.Unfinished])
			case *trace.Range:
				ranges = append(ranges, e.Name[:5]+map[bool]string{true: "..."}[e.Unfinished])
			}
		})
		if longest != 600000 || len(threads) != 3 || got.Calls["clGetDeviceInfo"] != 7 ||
			!slices.Equal(got.Unfinished, []string{"clReleaseMemObject"}) ||
			!slices.Equal(commands, []string{"bump", "ReadBuffer", "bump..."}) || !slices.Equal(ranges, []string{"frame", "endin..."}) {
			t.Errorf("%s: longest %d, threads %v, commands %v, ranges %v in %+v", attach, longest, threads, commands, ranges, got)
		}
	}
}

// Whether or not the writer laps the reader, each call is read once or counted as let go.
func TestFollowingAccountsForEveryCall(t *testing.T) {
	for _, limit := range []string{"0", "2MiB"} {
		p := testenv.Setup{Attach: testenv.Layer, Env: []string{"CLTAP_TRACE_LIMIT=" + limit}}.Command(t, testenv.Example(t, "callstorm"), "setarg", "400000", "3")
		testenv.Must(t, p.Start())
		var paths []string
		for deadline := time.Now().Add(time.Minute); paths == nil && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			paths, _ = trace.Find(p.TraceDir)
		}
		r, err := trace.Open(paths[0])
		testenv.Must(t, err)
		r.Follow()
		var calls uint64
		for {
			event, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if errors.Is(err, trace.ErrPending) {
				time.Sleep(5 * time.Millisecond)
				continue
			}
			testenv.Must(t, err)
			if c, ok := event.(*trace.Call); ok {
				if calls++; c.Unfinished {
					t.Fatalf("limit %s: %s is unfinished", limit, c.Function.Name)
				}
			}
		}
		testenv.Must(t, r.Close())
		after := p.Finish(t).Succeeded(t).Trace(t)
		total := uint64(after.Total) + after.Losses.Retired
		if losses := r.Losses(); calls+losses.Retired != total || total < 2400000 || losses.CutOff || (after.Losses.Retired > 0) != (limit != "0") {
			t.Errorf("limit %s: followed %d calls with %+v, and then read %d with %+v", limit, calls, losses, after.Total, after.Losses)
		}
	}
}

func TestNotesCanBeAddedToATraceWithNoCalls(t *testing.T) {
	dir := t.TempDir()
	if _, err := trace.Newest(dir); !errors.Is(err, trace.ErrNoTrace) {
		t.Errorf("an empty folder gives %v", err)
	}
	path, err := trace.Create(dir, trace.Process{Name: "../a b", PID: 7})
	testenv.Must(t, err)
	testenv.Must(t, trace.Annotate(path, trace.Note{Exit: &trace.Exit{Status: 3}}))
	testenv.Must(t, trace.Annotate(path, trace.Note{Diagnosis: &trace.Diagnosis{Code: "no-loader"}}))
	testenv.Must(t, os.Mkdir(filepath.Join(dir, "newer but empty"), 0o700))
	newest, err := trace.Newest(dir)
	testenv.Must(t, err)
	notes, err := trace.Annotations(newest)
	testenv.Must(t, err)
	if got := testenv.Read(t, path); newest != path || got.Process.PID != 7 || len(got.Notes) != 2 || len(notes) != 2 ||
		notes[0].Exit.Status != 3 || notes[1].Diagnosis.Code != "no-loader" {
		t.Errorf("%s has %+v and %+v", newest, got, notes)
	}
}

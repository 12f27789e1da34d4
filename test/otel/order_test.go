package otel_test

import (
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"cltap/exporters/spans"
	"cltap/internal/analysis/model"
	"cltap/internal/testenv"
	"cltap/trace"
)

// recording is a trace in memory, with each lane's events apart, so that they can be interleaved
// as a follower might find them.
type recording struct {
	reader *trace.Reader
	lanes  [][]trace.Event
}

// load stretches the trace's time by a factor.
func load(t *testing.T, path string, factor int64) recording {
	r, err := trace.Open(path)
	testenv.Must(t, err)
	defer r.Close()
	stretch := func(times ...*int64) {
		for _, at := range times {
			*at = r.Process.Start + (*at-r.Process.Start)*factor
		}
	}
	places, all := map[uint32]int{}, recording{reader: r}
	for {
		event, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		testenv.Must(t, err)
		var lane uint32
		switch e := event.(type) {
		case *trace.Call:
			call := e.Clone()
			stretch(&call.Start, &call.End)
			event, lane, e.UserData = call, e.Lane, call
		case *trace.Command:
			command := *e
			command.Call = e.Call.UserData.(*trace.Call)
			event, lane = &command, e.Call.Lane
		case *trace.Range:
			stretch(&e.Start, &e.End)
			lane = e.Lane
		}
		if _, ok := places[lane]; !ok {
			places[lane], all.lanes = len(all.lanes), append(all.lanes, nil)
		}
		all.lanes[places[lane]] = append(all.lanes[places[lane]], event)
	}
}

// convert takes the lanes in a random order, and stops after limit spans. It returns the export state as
// it was then. With clock, it also tells the converter how late it is.
func (r recording) convert(t *testing.T, random *rand.Rand, saved []byte, limit int, clock bool) (all spanList, after []byte) {
	exportState := new(spans.ExportState)
	testenv.Must(t, json.Unmarshal(saved, exportState))
	m := model.New(r.reader)
	c := spans.NewConverter(m, spans.Options{ExportState: exportState}, func(s *spans.Span) (err error) {
		if len(all) < limit {
			all = append(all, span{trace: s.Trace.String(), id: s.Span.String(), name: s.Name, start: s.Start, end: s.End})
			if s.Parent.IsValid() {
				all[len(all)-1].parent = s.Parent.String()
			}
			if len(all) == limit {
				after, err = json.Marshal(exportState)
			}
		}
		return err
	})
	for lanes := append([][]trace.Event(nil), r.lanes...); len(lanes) > 0; {
		i := random.IntN(len(lanes))
		n := min(1+random.IntN(500), len(lanes[i]))
		for _, event := range lanes[i][:n] {
			testenv.Must(t, c.Add(m.Apply(event)))
		}
		if lanes[i] = lanes[i][n:]; len(lanes[i]) == 0 {
			lanes = append(lanes[:i], lanes[i+1:]...)
		}
		if clock {
			testenv.Must(t, c.Idle(time.Unix(0, earliestEnd(lanes))))
		}
	}
	testenv.Must(t, c.Finish(trace.Losses{}))
	return all, after
}

// earliestEnd is a time before which none of the calls and ranges that are left ends.
func earliestEnd(lanes [][]trace.Event) (earliest int64) {
	earliest = 1 << 62
	for _, lane := range lanes {
		for _, event := range lane {
			if call, ok := event.(*trace.Call); ok {
				earliest = min(earliest, call.End)
				break
			} else if r, ok := event.(*trace.Range); ok {
				earliest = min(earliest, r.End)
				break
			} else if _, ok := event.(*trace.Note); ok {
				return 0
			}
		}
	}
	return earliest
}

func TestOrderAndInterruptionChangeNothing(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "wander=3x7000"))
	const all = 1 << 30
	var roots []int
	for _, factor := range []int64{1, 100000} { // the second makes traces end by their age
		r := load(t, path, factor)
		expected, _ := r.convert(t, rand.New(rand.NewPCG(0, 0)), []byte("{}"), all, false)
		roots = append(roots, len(expected.whole(t).named("OpenCL calls")))
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, 1))
			first, exportState := r.convert(t, random, []byte("{}"), 1+random.IntN(len(expected)), true)
			rest, _ := r.convert(t, random, exportState, all, false)
			append(first, rest...).outline().same(t, expected.outline())
		}
	}
	if roots[1] <= roots[0] {
		t.Errorf("a slow program has %d detail traces, and a fast one %d", roots[1], roots[0])
	}
}

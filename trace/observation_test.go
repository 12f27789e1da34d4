package trace

import (
	"reflect"
	"testing"

	"cltap/trace/format"
)

var launchPayload = []byte{
	format.ObservationLaunch, 1, 9,
	2, format.MemoryGuarded | format.MemoryCompared, 0, 0, 4, 8, 16, 32, 8, 0, 0, 0, 1, 3, 20, 0, 0, 0,
	5, format.MemoryConcurrent,
}

func TestParseLaunchObservation(t *testing.T) {
	expected := &Observation{Time: 7, Call: ID{1, 9}, Memory: []MemoryObservation{
		{
			ArgumentIndex: 2, IsGuarded: true, TrailingGuard: ByteRange{4, 12}, IsCompared: true, Changed: ByteRange{16, 48},
			ChangedWordCount: 8, NaNs: [3]NaNObservation{1: {true, 3, 20}},
		},
		{ArgumentIndex: 5, IsConcurrent: true},
	}}
	if actual := parseObservation(launchPayload, 7); !reflect.DeepEqual(actual, expected) {
		t.Errorf("observation %+v, expected %+v", actual, expected)
	}
}

func FuzzParseObservation(f *testing.F) {
	f.Add(launchPayload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, memory := range parseObservation(payload, 0).Memory {
			for _, r := range []ByteRange{memory.LeadingGuard, memory.TrailingGuard, memory.Changed} {
				if r.End < r.Start {
					t.Errorf("range %v ends before it starts", r)
				}
			}
		}
	})
}

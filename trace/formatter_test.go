//go:build linux

package trace

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func readCalls(t *testing.T, content []byte) (calls []*Call) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.cltap")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for event := range reader.Events() {
		if call, isCall := event.(*Call); isCall {
			calls = append(calls, call.Clone())
		}
	}
	return calls
}

// mutateInputs returns a copy of call whose inputs are unchanged, cut off, or different in one byte.
func mutateInputs(random *rand.Rand, call *Call) *Call {
	mutant := call.Clone()
	if len(mutant.entry) == 0 {
		return mutant
	}
	switch offset := random.IntN(len(mutant.entry)); random.IntN(3) {
	case 0:
		mutant.entry = mutant.entry[:offset]
	case 1:
		mutant.entry[offset] = byte(random.Uint32())
	}
	return mutant
}

func TestCachedArgumentsEqualUncached(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	forEachFormat(t, func(t *testing.T, content []byte) {
		var formatter ArgumentFormatter
		var encoder ArgumentEncoder
		for _, original := range readCalls(t, content) {
			prefixes := slices.Repeat([]string{"|"}, len(original.Function.Params))
			for range 60 {
				call := mutateInputs(random, original)
				var expected []byte
				for _, value := range call.Args(nil) {
					expected = value.AppendText(append(expected, '|'))
				}
				if actual := formatter.AppendText([]byte("x"), call, prefixes); string(actual) != "x"+string(expected) {
					t.Fatalf("%s with inputs %x:\n%s\nexpected:\nx%s", call.Function.Name, call.entry, actual, expected)
				}
				expected = new(ArgumentEncoder).Append(nil, call)
				if actual := encoder.Append(nil, call); string(actual) != string(expected) {
					t.Fatalf("%s with inputs %x:\n%s\nexpected:\n%s", call.Function.Name, call.entry, actual, expected)
				}
			}
		}
	})
}

func TestObjectNumbersEqualThoseOfObjects(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	forEachFormat(t, func(t *testing.T, content []byte) {
		numberCount := 0
		for _, original := range readCalls(t, content) {
			index := original.Function.FindParam("event_wait_list", "event_list")
			for i := 0; index >= 0 && i < 200; i++ {
				call := mutateInputs(random, original)
				var expected []uint64
				for _, object := range call.ArgAt(index).Objects(nil) {
					if object.Kind == "event" {
						expected = append(expected, object.Number)
					}
				}
				actual := call.AppendObjectNumbers(nil, "event", index, len(call.InputsBefore(index)))
				if !slices.Equal(actual, expected) {
					t.Fatalf("%s with inputs %x: %v, expected %v", call.Function.Name, call.entry, actual, expected)
				}
				numberCount += len(actual)
			}
		}
		if numberCount == 0 {
			t.Error("the trace has no wait list")
		}
	})
}

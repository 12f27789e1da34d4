package spans

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"unicode/utf8"
)

func TestExportStateIsASet(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		exportState, isWritten := new(ExportState), map[Mark]bool{}
		for range 300 {
			m := Mark{Lane: random.Uint32N(2), Index: random.Uint64N(40)}
			switch random.IntN(10) {
			case 0:
				exportState.AddPending(m)
				delete(isWritten, m)
			case 1:
				saved, err := json.Marshal(exportState)
				if exportState = new(ExportState); err != nil || json.Unmarshal(saved, exportState) != nil {
					t.Fatalf("seed %d: cannot restore %s: %v", seed, saved, err)
				}
			default:
				if status := exportState.markWritten(m); (status == statusWritten) != isWritten[m] {
					t.Fatalf("seed %d: %v has status %d, but was written: %v", seed, m, status, isWritten[m])
				}
				isWritten[m] = true
			}
		}
	}
}

func TestExportStateStaysSmall(t *testing.T) {
	var exportState ExportState
	for outer := uint64(0); outer < 100000; outer += 10 { // a range ends after the calls in it
		for i := range uint64(10) {
			exportState.markWritten(Mark{Index: outer + (i+1)%10})
		}
	}
	if saved, _ := json.Marshal(&exportState); len(saved) > 100 {
		t.Errorf("the state is %s", saved)
	}
}

func TestManyPendingCommandsTakeUnderAByteEach(t *testing.T) {
	const commandCount = 100_000
	var exportState ExportState
	for index := range uint64(commandCount) {
		exportState.AddPending(Mark{Index: index, Part: CommandPart})
	}
	if saved, err := json.Marshal(&exportState); err != nil || len(saved) > commandCount {
		t.Errorf("the state takes %d bytes, with error %v", len(saved), err)
	}
}

func TestStateOfTheFirstReleaseLoads(t *testing.T) {
	var exportState ExportState
	if err := json.Unmarshal([]byte(`{"seen":{"1":[[0,80]]},"owed":[[1,70,1]]}`), &exportState); err != nil {
		t.Fatal(err)
	}
	for mark, expected := range map[Mark]deliveryStatus{
		{1, 70, Own}: statusWritten, {1, 70, CommandPart}: statusPending, {1, 71, CommandPart}: statusWritten, {1, 80, Own}: statusNew,
	} {
		if got := exportState.markWritten(mark); got != expected {
			t.Errorf("%v has status %d, expected %d", mark, got, expected)
		}
	}
}

func FuzzExportState(f *testing.F) {
	f.Add([]byte(`{"seen":{"0":[[0,5],[7,9]],"1":null},"owed":[[0,2,1]]}`), uint64(6))
	f.Fuzz(func(t *testing.T, saved []byte, index uint64) {
		var exportState ExportState
		if json.Unmarshal(saved, &exportState) != nil || index > 1<<62 {
			return
		}
		for lane := range uint32(2) {
			m := Mark{Lane: lane, Index: index}
			if exportState.markWritten(m); exportState.markWritten(m) != statusWritten {
				t.Errorf("%v is written twice", m)
			}
		}
	})
}

func FuzzClean(f *testing.F) {
	f.Add("naïve \xff\xfe text", uint8(3))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		clean := Clean(text, int(limit))
		fits := utf8.ValidString(text) && utf8.RuneCountInString(text) <= int(limit)
		if !utf8.ValidString(clean) || utf8.RuneCountInString(clean) > int(limit) || fits && clean != text {
			t.Errorf("Clean(%q, %d) = %q", text, limit, clean)
		}
	})
}

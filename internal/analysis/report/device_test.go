package report

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBusyTimeCountsOverlapsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	const commands = 5 * maxIntervals
	d := deviceTotals{deviceSpan: deviceSpan{first: 1}}
	covered := make([]bool, commands*10+1100)
	for i := range int64(commands) {
		start := 1 + i*10 + random.Int64N(1000)
		end := start + random.Int64N(12)
		d.addInterval(start, end)
		for ; start < end; start++ {
			covered[start] = true
		}
	}
	expected := int64(len(slices.DeleteFunc(covered, func(c bool) bool { return !c })))
	if got := d.getBusyTime(); got != expected {
		t.Errorf("busy for %d ns, expected %d", got, expected)
	}
}

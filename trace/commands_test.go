package trace

import (
	"math/rand/v2"
	"testing"
)

// A device's clock starts anywhere and runs a little fast or slow. Over an hour, commands must stay
// where they were to within the length of a call.
func TestCommandsFollowADriftingClock(t *testing.T) {
	function := &Function{kernel: -1, queue: -1}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		origin, drift := 1+random.Int64N(1<<50), (random.Float64()-0.5)*200e-6
		device := func(host int64) int64 { return origin + host + int64(drift*float64(host)) }
		cs := commands{clocks: map[uint64]*deviceClock{}}
		for now := int64(0); now < 3600e9; now += random.Int64N(2e9) {
			c := &Call{Function: function, Start: now, End: now + 5000}
			queued, start := now+random.Int64N(5000), now+20_000
			s := stamps{queued: device(queued), submitted: device(queued), start: device(start), end: device(start) + 777, seen: now + 1e6}
			got := cs.join(c, s)
			if got.Queued < c.Start || got.Queued > c.End || got.End-got.Start != 777 || got.Start < start-5100 || got.Start > start+5100 {
				t.Fatalf("seed %d: a command that started at %d is %+v", seed, start, got)
			}
		}
	}
}

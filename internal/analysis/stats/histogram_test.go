package stats

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHistogramPercentiles(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var halves [2]Histogram
		var all []int64
		var total int64
		for range 1 + random.IntN(500) {
			ns, weight := random.Int64N(2<<random.IntN(45)), 1+random.IntN(3)
			halves[random.IntN(2)].Add(ns, uint64(weight))
			all, total = append(all, slices.Repeat([]int64{ns}, weight)...), total+ns*int64(weight)
		}
		slices.Sort(all)
		halves[0].Merge(&halves[1])
		l := halves[0].GetDetailedLatency()
		if l.Total != total || l.Min != all[0] || l.Max != all[len(all)-1] {
			t.Errorf("seed %d: %+v, expected a total of %d from %d to %d", seed, l, total, all[0], all[len(all)-1])
		}
		for p, got := range map[int]int64{50: l.P50, 90: l.P90, 99: l.P99} {
			if expected := all[(len(all)*p+99)/100-1]; max(got-expected, expected-got) > expected/50 {
				t.Errorf("seed %d: p%d is %d, not %d", seed, p, got, expected)
			}
		}
		counted := 0
		for _, b := range l.Histogram {
			low, _ := slices.BinarySearch(all, b.Low)
			high, _ := slices.BinarySearch(all, b.High)
			if b.Count != uint64(high-low) {
				t.Errorf("seed %d: bucket %+v, expected a count of %d", seed, b, high-low)
			}
			counted += high - low
		}
		if counted != len(all) {
			t.Errorf("seed %d: %d durations are in buckets, expected %d", seed, counted, len(all))
		}
	}
}

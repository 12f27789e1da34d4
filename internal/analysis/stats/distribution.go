package stats

import (
	"maps"
	"math"
	"slices"
)

// weightedMean accumulates times in nanoseconds.
type weightedMean struct {
	count       int
	weight, sum float64
}

func (m *weightedMean) add(ns int64, weight float64) {
	m.count++
	m.weight += weight
	m.sum += weight * float64(ns)
}

func (m weightedMean) getMean() float64 { return m.sum / m.weight }

// weightedHistogram groups times that differ by less than 1/64. Its key is the exponent and the
// leading mantissa bits of the time as a float64, so the keys sort as the times do.
type weightedHistogram map[uint64]*weightedMean

func (h *weightedHistogram) add(ns int64, weight float64) {
	const mantissaBits, keptBits = 52, 6
	if *h == nil {
		*h = weightedHistogram{}
	}
	ns = max(ns, 0)
	key := math.Float64bits(float64(ns)) >> (mantissaBits - keptBits)
	bin := (*h)[key]
	if bin == nil {
		bin = new(weightedMean)
		(*h)[key] = bin
	}
	bin.add(ns, weight)
}

// Distribution is the estimated times of some commands, in nanoseconds.
type Distribution struct {
	Total int64
	// Bins is in rising order of Time, and its counts add up to the number of commands. The counts
	// are rounded, so Total is more accurate than a sum over Bins.
	Bins []Bin
}

// Bin is a number of commands that took about the same time.
type Bin struct {
	Time  int64
	Count uint64
}

// scaleTo returns the distribution of commandCount commands that resemble the samples.
func (h weightedHistogram) scaleTo(commandCount uint64) Distribution {
	keys := slices.Sorted(maps.Keys(h))
	weights := make([]float64, len(keys))
	var all weightedMean
	for i, key := range keys {
		weights[i] = h[key].weight
		all.weight += h[key].weight
		all.sum += h[key].sum
	}
	distribution := Distribution{Total: roundToInt64(all.getMean() * float64(commandCount))}
	for i, count := range Apportion(int64(commandCount), weights) {
		if count > 0 {
			distribution.Bins = append(distribution.Bins, Bin{roundToInt64(h[keys[i]].getMean()), uint64(count)})
		}
	}
	return distribution
}

// Apportion splits total into integers in proportion to weights. They add up to total exactly,
// unless all weights are 0, in which case they are all 0. Neither argument may be negative.
func Apportion(total int64, weights []float64) []int64 {
	var totalWeight float64
	for _, weight := range weights {
		totalWeight += weight
	}
	shares := make([]int64, len(weights))
	if totalWeight == 0 {
		return shares
	}
	var cumulativeWeight float64
	var assigned int64
	for i, weight := range weights {
		cumulativeWeight += weight
		cumulativeShare := total
		if cumulativeWeight < totalWeight {
			cumulativeShare = min(roundToInt64(float64(total)*cumulativeWeight/totalWeight), total)
		}
		shares[i] = cumulativeShare - assigned
		assigned = cumulativeShare
	}
	return shares
}

// roundToInt64 rounds a value that is not negative. It saturates, since a damaged trace may hold any time.
func roundToInt64(value float64) int64 {
	if value >= math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(math.Round(value))
}

// Ratio returns part divided by whole, or 0 unless whole is positive.
func Ratio(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

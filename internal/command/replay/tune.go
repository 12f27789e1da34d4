package replay

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// maxTunedSizeCount bounds the local sizes that --tune selects, since some drivers compile the kernel for each.
const maxTunedSizeCount = 48

func countItems(size []uint64) uint64 {
	count := uint64(1)
	for _, length := range size {
		count *= length
	}
	return count
}

// listLocalSizes returns every local size that divides globalSize and is within the limits.
func listLocalSizes(globalSize, maxItemSizes []uint64, maxGroupSize uint64) (sizes [][]uint64) {
	if len(globalSize) == 0 {
		return [][]uint64{nil}
	}
	for length := uint64(1); length <= min(globalSize[0], maxItemSizes[0], maxGroupSize); length++ {
		if globalSize[0]%length != 0 {
			continue
		}
		for _, rest := range listLocalSizes(globalSize[1:], maxItemSizes[1:], maxGroupSize/length) {
			sizes = append(sizes, append([]uint64{length}, rest...))
		}
	}
	return sizes
}

// selectLocalSizes keeps up to maxTunedSizeCount sizes. It prefers powers of two, and then groups of about 128 items.
func selectLocalSizes(sizes [][]uint64) [][]uint64 {
	const typicalItemCount = 128
	countOddFactors := func(size []uint64) int { return min(bits.OnesCount64(countItems(size))-1, 1) }
	getDistance := func(size []uint64) float64 { return math.Abs(math.Log2(float64(countItems(size)) / typicalItemCount)) }
	ranked := slices.SortedStableFunc(slices.Values(sizes), func(a, b []uint64) int {
		return cmp.Or(countOddFactors(a)-countOddFactors(b), cmp.Compare(getDistance(a), getDistance(b)))
	})
	return ranked[:min(len(ranked), maxTunedSizeCount)]
}

// rankTrials puts the timed trials first, fastest first.
func rankTrials(trials []*Trial) {
	getMedian := func(trial *Trial) int64 {
		if trial.Timing == nil || trial.Verdict != Equal {
			return math.MaxInt64
		}
		return trial.Timing.Median
	}
	slices.SortStableFunc(trials, func(a, b *Trial) int {
		return cmp.Or(cmp.Compare(getMedian(a), getMedian(b)), slices.Compare(a.LocalSize, b.LocalSize))
	})
}

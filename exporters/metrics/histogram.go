package metrics

import (
	"slices"

	"cltap/internal/analysis/stats"
)

// bounds are the inclusive upper bounds of the histograms' buckets, in nanoseconds.
var bounds = [...]int64{1e2, 3e2, 1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6, 1e7, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10, 3e10}

const bucketCount = len(bounds) + 1

// histogram holds durations in nanoseconds. Its JSON form is part of a checkpoint.
type histogram struct {
	Buckets [bucketCount]uint64 `json:"buckets"`
	Count   uint64              `json:"count"`
	Sum     int64               `json:"sum"`
	Min     int64               `json:"min"`
	Max     int64               `json:"max"`
}

func findBucket(duration int64) int {
	index, _ := slices.BinarySearch(bounds[:], duration)
	return index
}

func (h *histogram) add(duration int64, count uint64) {
	if h.Count == 0 {
		h.Min, h.Max = duration, duration
	}
	h.Buckets[findBucket(duration)] += count
	h.Count += count
	h.Sum += duration * int64(count)
	h.Min, h.Max = min(h.Min, duration), max(h.Max, duration)
}

func (h *histogram) addDistribution(distribution stats.Distribution) {
	sum := h.Sum + distribution.Total // which is more precise than its bins
	for _, bin := range distribution.Bins {
		h.add(bin.Time, bin.Count)
	}
	h.Sum = sum
}

// subtract removes an earlier state of the same histogram. Min and Max still cover both.
func (h *histogram) subtract(earlier histogram) {
	for i, count := range earlier.Buckets {
		h.Buckets[i] -= count
	}
	h.Count -= earlier.Count
	h.Sum -= earlier.Sum
}

// scaleDown returns a histogram of the same distribution with at most count durations.
func (h histogram) scaleDown(count uint64) histogram {
	if count >= h.Count {
		return h
	}
	scaled := histogram{Sum: int64(float64(h.Sum) * float64(count) / float64(h.Count)), Min: h.Min, Max: h.Max}
	scaled.fillBuckets(count, h)
	return scaled
}

// advanceTo raises h to the count of target without lowering its sum or any bucket.
func (h *histogram) advanceTo(target histogram) {
	if h.Count == 0 {
		*h = target
		return
	}
	h.Sum = max(h.Sum, target.Sum)
	if target.Count > h.Count {
		h.fillBuckets(target.Count-h.Count, target)
		h.Min, h.Max = min(h.Min, target.Min), max(h.Max, target.Max)
	}
}

// fillBuckets divides count among the buckets in which h has fewer durations than target.
func (h *histogram) fillBuckets(count uint64, target histogram) {
	var deficits [bucketCount]float64
	for i, targetCount := range target.Buckets {
		deficits[i] = max(float64(targetCount)-float64(h.Buckets[i]), 0)
	}
	for i, share := range stats.Apportion(int64(count), deficits[:]) {
		h.Buckets[i] += uint64(share)
	}
	h.Count += count
}

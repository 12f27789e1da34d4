package stats

import (
	"math"
	"math/bits"
	"slices"
)

// A histogram has 1<<precision buckets to each doubling, so the middle of a bucket is within 1.6%
// of all that falls in it. Finding a bucket takes two shifts, where a sketch takes a logarithm.
const precision = 5

// Histogram counts durations. It holds only the buckets between the least and the greatest.
type Histogram struct {
	Count    uint64
	Total    int64
	min, max int64
	first    int
	buckets  []uint64
}

func getBucket(ns int64) int {
	shift := max(bits.Len64(uint64(ns))-precision-1, 0)
	return shift<<precision + int(ns>>shift)
}

// getBucketFloor returns the least duration in a bucket.
func getBucketFloor(bucket int) int64 {
	shift := max(bucket>>precision-1, 0)
	return int64(min(uint64(bucket-shift<<precision)<<shift, math.MaxInt64))
}

// Add counts a duration as many times as its weight.
func (h *Histogram) Add(ns int64, weight uint64) {
	if ns = max(ns, 0); ns < h.min || ns > h.max || h.Count == 0 {
		h.widen(ns)
	}
	h.Count += weight
	h.Total += ns * int64(weight)
	h.buckets[getBucket(ns)-h.first] += weight
}

// AddDistribution counts the durations of an estimate.
func (h *Histogram) AddDistribution(distribution Distribution) {
	total := h.Total + distribution.Total
	for _, bin := range distribution.Bins {
		h.Add(bin.Time, bin.Count)
	}
	h.Total = total
}

func (h *Histogram) widen(ns int64) {
	bucket := getBucket(ns)
	if h.buckets == nil {
		h.min, h.max, h.first = ns, ns, bucket
	}
	h.min, h.max = min(h.min, ns), max(h.max, ns)
	if bucket < h.first {
		h.buckets, h.first = slices.Concat(make([]uint64, h.first-bucket), h.buckets), bucket
	}
	if more := bucket - h.first + 1 - len(h.buckets); more > 0 {
		h.buckets = append(h.buckets, make([]uint64, more)...)
	}
}

// Merge adds the durations of other.
func (h *Histogram) Merge(other *Histogram) {
	if other.Count == 0 {
		return
	}
	h.widen(other.min)
	h.widen(other.max)
	h.Count += other.Count
	h.Total += other.Total
	for i, n := range other.buckets {
		h.buckets[other.first+i-h.first] += n
	}
}

// GetPercentile returns the least duration that p percent of them do not exceed.
func (h *Histogram) GetPercentile(p uint64) int64 {
	rank, seen := (h.Count*p+99)/100, uint64(0)
	if rank == h.Count {
		return h.max
	}
	for i, n := range h.buckets {
		if seen += n; seen >= rank {
			low, high := getBucketFloor(h.first+i), getBucketFloor(h.first+i+1)
			return min(max(low+(high-low)/2, h.min), h.max)
		}
	}
	return h.max
}

// GetLatency summarizes the durations, without their buckets.
func (h *Histogram) GetLatency() Latency {
	return Latency{
		Total: h.Total, Min: h.min, Max: h.max,
		P50: h.GetPercentile(50), P90: h.GetPercentile(90), P99: h.GetPercentile(99),
	}
}

// GetDetailedLatency is GetLatency with its Histogram.
func (h *Histogram) GetDetailedLatency() Latency {
	const joined = 1 << precision / 4
	l := h.GetLatency()
	for i, n := range h.buckets {
		if n == 0 {
			continue
		}
		from := (h.first + i) / joined * joined
		if last := len(l.Histogram) - 1; last < 0 || l.Histogram[last].Low != getBucketFloor(from) {
			l.Histogram = append(l.Histogram, Bucket{Low: getBucketFloor(from), High: getBucketFloor(from + joined)})
		}
		l.Histogram[len(l.Histogram)-1].Count += n
	}
	return l
}

// Latency describes a set of durations. Percentiles are within 2% of the true value.
type Latency struct {
	Total int64 `json:"total_ns"`
	Min   int64 `json:"min_ns"`
	P50   int64 `json:"p50_ns"`
	P90   int64 `json:"p90_ns"`
	P99   int64 `json:"p99_ns"`
	Max   int64 `json:"max_ns"`
	// Histogram has four buckets to each doubling, in rising order. Empty ones are left out.
	Histogram []Bucket `json:"histogram,omitempty"`
}

// Bucket counts the durations d with Low <= d < High.
type Bucket struct {
	Low   int64  `json:"low_ns"`
	High  int64  `json:"high_ns"`
	Count uint64 `json:"count"`
}

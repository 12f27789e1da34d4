package page

import (
	"cmp"
	"maps"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
)

// maxListedKernels is how many kernels the details of a range name.
const maxListedKernels = 10

// appendLaunchCounts appends a line that lists the most launched kernels, if there are any.
func appendLaunchCounts(dst []byte, counts map[*model.Operation]uint64, limits limits) []byte {
	kernels := slices.SortedFunc(maps.Keys(counts), func(a, b *model.Operation) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a.Index, b.Index))
	})
	separator := "\nKernels launched: "
	for _, kernel := range kernels[:min(len(kernels), maxListedKernels)] {
		label := text.Truncate(text.Line(kernel.GetLabel()), limits.label)
		dst = append(dst, separator+label+" × "+text.Count(counts[kernel])...)
		separator = ", "
	}
	if len(kernels) > maxListedKernels {
		dst = append(dst, ", and "+text.Count(len(kernels)-maxListedKernels)+" more"...)
	}
	return dst
}

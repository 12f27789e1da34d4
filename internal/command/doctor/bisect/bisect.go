//go:build linux

// Package bisect finds the drivers, layers or libraries that are responsible for a failure. A
// failure may be a hang, so the tests of each round run concurrently.
package bisect

import (
	"slices"

	"cltap/internal/command/doctor/discovery"
)

// Minimize returns a subset of items, in their order, for which fails is true and from which no
// single item can be removed. fails must be true for items, and is called concurrently.
func Minimize[T any](items []T, fails func(subset []T) bool) []T {
	const maxChunkCount = 8
	for chunkCount := maxChunkCount; len(items) > 1; {
		chunkSize := (len(items) + chunkCount - 1) / chunkCount
		subset := findFailing(slices.Collect(slices.Chunk(items, chunkSize)), fails)
		if subset == nil && len(items) > 2 {
			subset = findFailing(listComplements(items, chunkSize), fails)
		}
		switch {
		case subset != nil:
			items, chunkCount = subset, maxChunkCount
		case chunkSize == 1:
			return items
		default:
			chunkCount *= 2
		}
	}
	return items
}

func listComplements[T any](items []T, chunkSize int) (complements [][]T) {
	for start := 0; start < len(items); start += chunkSize {
		complements = append(complements, slices.Concat(items[:start], items[min(start+chunkSize, len(items)):]))
	}
	return complements
}

func findFailing[T any](subsets [][]T, fails func([]T) bool) []T {
	if index := slices.Index(discovery.MapConcurrently(subsets, fails), true); index >= 0 {
		return subsets[index]
	}
	return nil
}

package model

import (
	"iter"

	"cltap/internal/analysis/stats"
	"cltap/internal/container"
	"cltap/trace"
)

// Attribution divides the device time of one trace among owners of a reader's choice, such as stacks or ranges.
// AddEnqueue and AddOutcome use Command.UserData. Its zero value is ready for use.
type Attribution[Owner any] struct {
	skippedByShape []skippedCommands[Owner]
}

// skippedCommands counts the skipped commands of one shape for each owner.
type skippedCommands[Owner any] struct {
	indexes     map[*Owner]int // into owners and counts
	owners      []*Owner
	counts      []float64
	latestIndex int
}

// CountSkipped changes an owner's number of skipped commands. It serves a reader that finds a command's owner from
// its call, and leaves Command.UserData alone.
func (a *Attribution[Owner]) CountSkipped(shape *Shape, owner *Owner, change float64) {
	skipped := container.GrowTo(&a.skippedByShape, shape.GetIndex())
	if latest := skipped.latestIndex; latest < len(skipped.owners) && skipped.owners[latest] == owner {
		skipped.counts[latest] += change
		return
	}
	index, isKnown := skipped.indexes[owner]
	if !isKnown {
		if skipped.indexes == nil {
			skipped.indexes = map[*Owner]int{}
		}
		index = len(skipped.owners)
		skipped.indexes[owner] = index
		skipped.owners = append(skipped.owners, owner)
		skipped.counts = append(skipped.counts, 0)
	}
	skipped.counts[index] += change
	skipped.latestIndex = index
}

// AddEnqueue gives an owner the command of Effects.Command.
func (a *Attribution[Owner]) AddEnqueue(command *Command, call *trace.Call, owner *Owner) {
	command.UserData = owner
	if call.Timing == trace.Skipped && command.Shape != nil {
		a.CountSkipped(command.Shape, owner, 1)
	}
}

// AddOutcome takes a command that the model has yielded, and returns its owner or nil.
func (a *Attribution[Owner]) AddOutcome(command *Command) *Owner {
	owner, _ := command.UserData.(*Owner)
	if owner != nil && command.Call.Timing == trace.Skipped { // It was cancelled.
		a.CountSkipped(command.Shape, owner, -1)
	}
	return owner
}

// DivideEstimates is Divide for the model's current estimates.
func (a *Attribution[Owner]) DivideEstimates(m *Model) iter.Seq2[*Owner, int64] {
	if len(a.skippedByShape) == 0 {
		return a.Divide(nil)
	}
	return a.Divide(m.ComputeEstimates())
}

// Divide yields each owner's part of each shape's estimate, in proportion to its number of skipped commands.
// Skipped commands that were given no owner keep their part.
func (a *Attribution[Owner]) Divide(estimates []stats.Estimate) iter.Seq2[*Owner, int64] {
	return func(yield func(*Owner, int64) bool) {
		if len(a.skippedByShape) == 0 {
			return
		}
		for _, estimate := range estimates {
			for _, share := range estimate.Shares {
				skipped := container.GrowTo(&a.skippedByShape, share.Shape.Index)
				unownedCount := float64(share.Count)
				for _, count := range skipped.counts {
					unownedCount -= count
				}
				durations := stats.Apportion(share.Duration, append(skipped.counts, max(unownedCount, 0)))
				for i, owner := range skipped.owners {
					if skipped.counts[i] > 0 && !yield(owner, durations[i]) {
						return
					}
				}
			}
		}
	}
}

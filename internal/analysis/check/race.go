package check

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxPendingAccessCount bounds the accesses of one allocation that later ones are compared with.
	maxPendingAccessCount = 128
	maxDeferredCount      = 4096
)

type raceDetector struct {
	deferred       []*command // that wait for an unset user event, and so are not known to be unordered
	undecidedCount uint64
}

func (c *checker) checkRacesOrDefer(command *command) {
	switch {
	case len(command.accesses) == 0:
	case command.clock.resolveGates():
		c.checkRaces(command)
	case len(command.clock.gates) <= maxGateCount && len(c.races.deferred) < maxDeferredCount:
		c.races.deferred = append(c.races.deferred, command)
	default:
		c.order.hasOverflowed = true
	}
}

// checkDeferredRaces comes when a user event has been set.
func (c *checker) checkDeferredRaces() {
	c.races.deferred = slices.DeleteFunc(c.races.deferred, func(command *command) bool {
		isReady := command.clock.resolveGates()
		if isReady {
			c.checkRaces(command)
		}
		return isReady
	})
}

func (c *checker) checkRaces(command *command) {
	if c.order.hasFailures { // A cancelled command touches nothing.
		return
	}
	for _, later := range command.accesses {
		for _, earlier := range later.view.allocation.pending {
			if !command.clock.contains(earlier.command) && !earlier.command.clock.contains(command) {
				c.checkPair(earlier, later)
			}
		}
	}
	for _, later := range command.accesses {
		pending := &later.view.allocation.pending
		*pending = slices.DeleteFunc(*pending, func(earlier *access) bool {
			return c.order.known.contains(earlier.command) || later.supersedes(earlier)
		})
		if len(*pending) == maxPendingAccessCount {
			*pending = slices.Delete(*pending, 0, 1)
		}
		*pending = append(*pending, later)
	}
}

// supersedes reports whether any later command that races with the other access races with this one too.
func (a *access) supersedes(other *access) bool {
	return a.command != other.command && a.command.clock.contains(other.command) && a.extent == other.extent &&
		a.changed == other.changed && a.mayWrite == other.mayWrite && a.writes == other.writes &&
		a.isAtomic == other.isAtomic
}

// intersectCertainly returns bytes within which two extents certainly have one in common.
func intersectCertainly(a, b extent) (common span, isCertain bool) {
	isCertain = a.isExact && (b.isExact || a.contains(b.span)) || b.isExact && b.contains(a.span)
	return a.intersect(b.span), isCertain && a.overlaps(b.span)
}

// checkPair takes accesses to one allocation that nothing orders.
func (c *checker) checkPair(earlier, later *access) {
	allocation := later.view.allocation
	if earlier.mayWrite && later.mayWrite {
		areLaunches := earlier.argument != nil && later.argument != nil
		areTransfers := earlier.argument == nil && later.argument == nil
		allocation.hasUnorderedLaunch = allocation.hasUnorderedLaunch || areLaunches
		allocation.hasUnorderedTransfer = allocation.hasUnorderedTransfer || !areLaunches && !areTransfers
	}
	if !earlier.mayWrite && !later.mayWrite || !earlier.overlaps(later.span) || earlier.isAtomic && later.isAtomic {
		return
	}
	for _, pair := range [][2]*access{{earlier, later}, {later, earlier}} {
		if common, isCertain := intersectCertainly(pair[0].extent, pair[1].extent); isCertain && pair[0].writes {
			c.addFinding(newRace(pair[0], pair[1], common, later))
			return
		}
	}
	for _, pair := range [][2]*access{{earlier, later}, {later, earlier}} {
		writer, other := pair[0], pair[1]
		if common, isCertain := intersectCertainly(writer.changed, other.extent); isCertain {
			c.addLateFinding(newRace(writer, other, common, later), writer.isObservationValid)
			return
		}
	}
	if common, isCertain := intersectCertainly(earlier.changed, later.changed); isCertain {
		c.addLateFinding(newRace(earlier, later, common, later), func() bool {
			return earlier.isObservationValid() && later.isObservationValid()
		})
		return
	}
	c.races.undecidedCount++
}

// isObservationValid reports whether only the launch can have changed the memory between its snapshots.
func (a *access) isObservationValid() bool {
	allocation := a.view.allocation
	return !allocation.hasUnorderedTransfer && (!allocation.hasUnorderedLaunch || !a.observation.IsConcurrent)
}

func newRace(writer, other *access, common span, later *access) *Finding {
	verb, role := "uses", "use"
	if other.writes || other.changed.getSize() > 0 && other.isObservationValid() {
		verb, role = "writes", "write"
	} else if !other.mayWrite {
		verb, role = "reads", "read"
	}
	finding := writer.newFinding(Race, "write")
	finding.Calls = append(finding.Calls, other.command.describe(role))
	if writer.argument == nil {
		finding.Kernel, finding.Argument = other.command.kernel, other.argument
	}
	queues := fmt.Sprintf("They are on queue#%d and queue#%d", writer.command.queueNumber, other.command.queueNumber)
	if writer.command.queueNumber == other.command.queueNumber {
		queues = fmt.Sprintf("They are on queue#%d, which is out of order", writer.command.queueNumber)
	}
	finding.Message = fmt.Sprintf("%s writes %s%s, and %s %s it%s. %s, and no event, barrier or wait orders them.",
		capitalize(writer.describeCommand()), writer.view.describeSpan(common), writer.describeArgument(),
		other.describeCommand(), verb, other.describeArgument(), queues)
	earlier := writer
	if later == writer {
		earlier = other
	}
	finding.Fix = fmt.Sprintf("Put the event of %s in the wait list of %s, or wait for it first.",
		earlier.command.getName(), later.command.getName())
	return finding
}

// capitalize leaves the name of a function as it is.
func capitalize(subject string) string {
	if rest, isKernel := strings.CutPrefix(subject, "kernel "); isKernel {
		return "Kernel " + rest
	}
	return subject
}

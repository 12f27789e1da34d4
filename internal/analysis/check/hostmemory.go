package check

import (
	"fmt"
	"slices"

	"cltap/internal/text"
	"cltap/trace"
)

// upload is a non-blocking transfer from host memory, whose source the instrumentation will find changed.
type upload struct {
	source, destination *access
	// isTainted is set if a command may have made the change.
	isTainted bool
}

// trackTransfer takes a command that launches no kernel.
func (c *checker) trackTransfer(call *trace.Call, command *command) {
	accesses := command.accesses
	if call.Blocking() || len(accesses) == 0 || !command.clock.resolveGates() {
		return
	}
	first, last := accesses[0], accesses[len(accesses)-1]
	if first.isMapping && !first.writes {
		c.latestMap = command
	}
	if first.view == c.memory.host && !first.writes && c.evidence.hostChanges[call.ID] {
		c.uploads[call.ID] = &upload{source: first, destination: last, isTainted: c.mayDeviceWrite(first.span)}
	}
	if last.view == c.memory.host && last.writes {
		if len(c.pendingReads) == cap(c.pendingReads) {
			c.dropAwaitedReads()
		}
		c.pendingReads = append(c.pendingReads, last)
	}
}

// mayDeviceWrite reports whether a command that has been enqueued may still write host memory.
func (c *checker) mayDeviceWrite(source span) bool {
	isPendingWrite := func(a *access) bool { return a.overlaps(source) && !c.order.known.contains(a.command) }
	hasPendingMap := c.latestMap != nil && !c.order.known.contains(c.latestMap)
	if len(c.races.deferred) > 0 || hasPendingMap || slices.ContainsFunc(c.pendingReads, isPendingWrite) {
		return true
	}
	for user := range c.memory.hostUsers {
		if user.hostRange.overlaps(source) {
			return true
		}
	}
	return false
}

func (c *checker) taintUploads(command *command) {
	for _, a := range command.accesses {
		if a.view != c.memory.host || !a.writes {
			continue
		}
		for _, u := range c.uploads {
			u.isTainted = u.isTainted || a.overlaps(u.source.span)
		}
	}
}

func (c *checker) checkHostMemory(observation *trace.Observation) {
	u, change := c.uploads[observation.Call], observation.HostChange
	if u == nil || change == nil {
		return
	}
	delete(c.uploads, observation.Call)
	if c.order.known.contains(u.source.command) || u.isTainted && !change.IsUnmapped {
		return
	}
	action := "changed or freed"
	if change.IsUnmapped {
		action = "freed"
	}
	finding := u.source.newFinding(HostMemoryChanged, "transfer")
	finding.Offset = new(int64(change.Offset))
	finding.Message = fmt.Sprintf("The host %s the source of a non-blocking %s before it had waited for that transfer: "+
		"%s, first at offset %s.", action, u.source.command.function, u.source.view.describeSpan(u.source.span),
		text.Count(change.Offset))
	if u.destination != u.source {
		finding.Message += " The destination is " + u.destination.view.describe() + "."
	}
	finding.Fix = "Make the transfer blocking, or wait for its event before the memory is reused or freed."
	c.addFinding(finding)
}

func (c *checker) dropAwaitedReads() {
	c.pendingReads = slices.DeleteFunc(c.pendingReads, func(a *access) bool { return c.order.known.contains(a.command) })
	c.pendingReads = slices.Grow(c.pendingReads, len(c.pendingReads))
}

// checkUnawaitedReads is silent about a process that may have been stopped before it could wait.
func (c *checker) checkUnawaitedReads() {
	if exit := c.model.Exit; exit == nil || exit.Status != 0 || c.order.hasFailures {
		return
	}
	c.dropAwaitedReads()
	for _, read := range c.pendingReads {
		finding := read.newFinding(UnawaitedRead, "transfer")
		finding.Message = fmt.Sprintf("The program never waited for a non-blocking %s into %s. So it could not know at "+
			"any time that the data had arrived.", read.command.function, read.view.describeSpan(read.span))
		finding.Fix = "Make the transfer blocking, or wait for its event or its queue before the data is used."
		c.addFinding(finding)
	}
}

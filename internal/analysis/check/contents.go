package check

import (
	"fmt"
	"slices"
)

// This file checks the state that a command finds its memory in.

func (c *checker) checkUnwritten(command *command) {
	// A command that waits for a user event may run after writers that are enqueued later.
	isDecidable := command.clock.resolveGates() && !c.memory.hasHiddenWriters
	for _, a := range command.accesses {
		allocation := a.view.allocation
		isOwnWriter := func(other *access) bool {
			return other != a && other.argument != nil && other.mayWrite && other.view.allocation == allocation
		}
		if !isDecidable || !a.readsInput || a.getSize() == 0 || !allocation.isUnwritten(a.span) ||
			slices.ContainsFunc(command.accesses, isOwnWriter) {
			continue
		}
		finding := a.newFinding(Unwritten, "read")
		finding.Calls = append(finding.Calls, a.view.creation.describe("creation"))
		finding.Message = fmt.Sprintf("%s reads %s%s, which nothing has written. Its contents are undefined.",
			capitalize(a.describeCommand()), a.view.describeSpan(a.span), a.describeArgument())
		finding.Fix = "Write or fill it first, or create it with CL_MEM_COPY_HOST_PTR."
		c.addFinding(finding)
	}
	for _, a := range command.accesses {
		if a.mayWrite {
			a.view.allocation.markWritten(a.span)
		}
	}
}

func (c *checker) checkMapped(command *command) {
	if !command.clock.resolveGates() { // It may begin after an unmap that is enqueued later.
		return
	}
	for _, a := range command.accesses {
		for _, m := range a.view.allocation.mappings {
			_, isCertain := intersectCertainly(a.extent, m.extent)
			isKernelUse := a.argument != nil && !a.isExact && a.overlaps(m.span) // OpenCL forbids it the whole object.
			if a.isMapping || !isCertain && !isKernelUse || !m.isWritable && !a.writes || !m.command.clock.resolveGates() {
				continue
			}
			verb, purpose := "uses", "writing"
			if !m.isWritable {
				verb, purpose = "writes", "reading"
			}
			finding := a.newFinding(Mapped, "use")
			finding.Calls = append(finding.Calls, m.command.describe("map"))
			finding.Message = fmt.Sprintf("%s %s %s%s while it is mapped for %s. The host and the device may see "+
				"different contents.", capitalize(a.describeCommand()), verb, a.view.describe(), a.describeArgument(), purpose)
			finding.Fix = "Unmap it before this command, and map it again afterwards."
			c.addFinding(finding)
			break
		}
	}
}

package check

import (
	"fmt"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
	"cltap/trace/format"
)

func (c *checker) checkOverruns(l *launch) {
	var checkedViews []*view
	for _, a := range l.memory {
		if a.observation == nil || !a.mayWrite || slices.Contains(checkedViews, a.view) {
			continue
		}
		checkedViews = append(checkedViews, a.view)
		size := int64(a.view.bounds.getSize())
		c.checkGuard(l, a, a.observation.LeadingGuard, -format.GuardSize)
		c.checkGuard(l, a, a.observation.TrailingGuard, size)
	}
}

// checkGuard takes the bytes that changed in the guard at guardOffset.
func (c *checker) checkGuard(l *launch, a *access, changed trace.ByteRange, guardOffset int64) {
	if changed.End == changed.Start || changed.End > format.GuardSize {
		return
	}
	start, end := guardOffset+int64(changed.Start), guardOffset+int64(changed.End)
	element := parseType(l.parameters[a.argument.Index].TypeName)
	if size := int64(element.scalarSize); size > 0 && guardOffset%size == 0 {
		// A byte that the kernel wrote may equal the guard's.
		start, end = start-int64(changed.Start)%size, end+(size-int64(changed.End)%size)%size
	}
	side, reachesLimit := "past the end", changed.End == format.GuardSize
	if guardOffset < 0 {
		side, reachesLimit = "before the start", changed.Start == 0
	}
	finding := a.newFinding(Overrun, "launch")
	finding.Calls = append(finding.Calls, a.view.creation.describe("creation"))
	finding.Offset = &start
	finding.Message = fmt.Sprintf("Kernel %s wrote %s of %s, which has %s, through %s: at offsets %s to %s",
		l.command.kernel, side, a.view.name, text.Plural(a.view.bounds.getSize(), "byte"), a.argument, text.Count(start),
		text.Count(end-1))
	if size := int64(element.size); size > 1 && start%size == 0 && end%size == 0 {
		finding.Message += fmt.Sprintf(", which are elements %s to %s", text.Count(start/size), text.Count(end/size-1))
	}
	finding.Message += "."
	if reachesLimit {
		finding.Message += " The guard bytes end there, so it may have written further."
	}
	finding.Fix = "Check the index against the element count in the kernel, or correct the global size or the size of the allocation."
	if a.view.isSubBuffer { // What surrounds it is memory that other commands may write.
		if !l.hasOtherWriter(a) {
			c.addLateFinding(finding, a.isObservationValid)
		}
		return
	}
	if a.observation.IsConcurrent {
		finding.Message += " Another launch had the same memory at the same time, and may be the writer."
	}
	c.addFinding(finding)
}

// checkRefusedImage takes a call that failed. rusticl cannot use an image of a buffer that has guard bytes. launch may be nil.
func (c *checker) checkRefusedImage(call *trace.Call, launch *model.Launch) {
	const invalidOperation, invalidMemoryObject, outOfHostMemory, outOfResources = -59, -38, -6, -5
	if !c.evidence.isInstrumented || !slices.Contains(c.codes, Overrun) || c.hasRefusedImage ||
		!slices.Contains([]int32{invalidOperation, invalidMemoryObject, outOfHostMemory, outOfResources}, call.Status) {
		return
	}
	c.hasRefusedImage = call.Arg("image_desc").Field("mem_object").Object().Kind == "mem"
	for i := 0; launch != nil && i < len(launch.Arguments); i++ {
		v := c.memory.findArgument(&launch.Arguments[i])
		c.hasRefusedImage = c.hasRefusedImage || v != nil && v.isImage && !v.isPixelSpace
	}
	if c.hasRefusedImage {
		c.report.Errors = append(c.report.Errors, fmt.Sprintf("%s: %s failed with %s for an image of a buffer, which the "+
			"guard bytes may have caused; --skip overrun runs without them", c.title, call.Function.Name, call.StatusName()))
	}
}

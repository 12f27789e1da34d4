package check

import (
	"fmt"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	// maxLiveObjectCount bounds the objects that are followed, and maxReleaseCount the releases that are remembered.
	maxLiveObjectCount = 1 << 21
	maxReleaseCount    = 1 << 16
)

// objectTable follows where objects are created, used and released.
type objectTable struct {
	live   map[trace.Key]*liveObject
	groups map[groupKey]*objectGroup
	// When releases is full it replaces olderReleases.
	releases, olderReleases map[trace.Key]*release
	// epoch counts the commands and the releases. Objects that are created one after another share one.
	epoch   uint64
	values  []trace.Value  // of the latest call
	handles []trace.Object // a buffer
}

type liveObject struct {
	group                   *objectGroup
	bytes                   uint64
	creationEpoch, useEpoch uint64
	// mayOutliveRelease is set if the driver is bound to keep the object for the program after its last release.
	mayOutliveRelease bool
}

type release struct {
	origin
	isAlive bool // perhaps
}

func newObjectTable() objectTable {
	return objectTable{
		live: map[trace.Key]*liveObject{}, groups: map[groupKey]*objectGroup{}, releases: map[trace.Key]*release{},
	}
}

func (t *objectTable) findRelease(key trace.Key) *release {
	if found := t.releases[key]; found != nil {
		return found
	}
	return t.olderReleases[key]
}

// trackObjects takes a call that has succeeded.
func (c *checker) trackObjects(call *trace.Call) {
	t, role := &c.objects, call.Function.Role
	if c.model.Effects.Command != nil || role == trace.RoleRelease || role == trace.RoleFree {
		t.epoch++
	}
	for i := range t.values {
		if !call.Function.Params[i].Out {
			continue
		}
		for _, object := range t.listObjects(i) {
			if role != trace.RoleQuery {
				t.addObject(call, object.Key(), object.Label, c.model)
			} else if found := t.findRelease(object.Key()); found != nil {
				found.isAlive = true // The driver has handed it out again.
			}
		}
	}
	switch name := call.Function.Name; {
	case role == trace.RoleAlloc && call.Arg("result").Uint() != 0:
		t.addObject(call, trace.Key{Kind: model.AllocationKind, Number: call.Arg("result").Uint()}, "", c.model)
	case role == trace.RoleRelease && call.Freed:
		t.removeObject(call, call.KeyAt(0))
	case name == "clSetEventCallback" || name == "clCreateSubBuffer":
		t.keepAlive(call.KeyAt(0))
	case role == trace.RoleCreate:
		t.keepAlive(call.Arg("image_desc").Field("mem_object").Object().Key())
	default:
		for _, address := range call.FreedAddresses(nil) {
			delete(t.live, trace.Key{Kind: model.AllocationKind, Number: address})
		}
	}
}

// listObjects returns the objects in one of values, in a slice that is valid until the next call.
func (t *objectTable) listObjects(index int) []trace.Object {
	if form := t.values[index].Form(); form != trace.Handle && form != trace.Handles {
		return nil
	}
	t.handles = t.values[index].Objects(t.handles[:0])
	return t.handles
}

func (t *objectTable) keepAlive(key trace.Key) {
	if object := t.live[key]; object != nil {
		object.mayOutliveRelease = true
	}
}

func (t *objectTable) markUsed(key trace.Key) {
	if object := t.live[key]; object != nil {
		object.useEpoch = t.epoch
	}
}

func (t *objectTable) removeObject(call *trace.Call, key trace.Key) {
	if len(t.releases) >= maxReleaseCount {
		t.releases, t.olderReleases = map[trace.Key]*release{}, t.releases
	}
	// A context or a program lives for as long as anything that was made from it.
	object := t.live[key]
	isAlive := object == nil || object.mayOutliveRelease || key.Kind == "context" || key.Kind == "program" ||
		key.Kind == "device"
	t.releases[key] = &release{newOrigin(call), isAlive}
	delete(t.live, key)
}

// checkReleased takes every call, and notes its use of each object among its inputs.
func (c *checker) checkReleased(call *trace.Call) {
	t := &c.objects
	t.values = call.Args(t.values[:0])
	for i := range t.values {
		parameter := &call.Function.Params[i]
		if parameter.Out {
			continue
		}
		for _, object := range t.listObjects(i) {
			if t.markUsed(object.Key()); !object.Released {
				continue
			}
			found := t.findRelease(object.Key())
			if found == nil || found.isAlive && !call.Unfinished && !isInvalidObjectStatus(call.Status) {
				continue
			}
			finding := &Finding{
				Code: Released, Object: object.String(), Calls: []Call{newOrigin(call).describe("use"), found.describe("release")},
				Message: fmt.Sprintf("%s was given %s as %s, after %s had given up the program's last reference to it.",
					call.Function.Name, object, parameter.Name, found.function),
				Fix: "Release the object after its last use, or retain it for each owner.",
			}
			if argument := c.model.FindArgument(call); argument != nil && i > 0 {
				finding.Kernel, finding.Argument = call.ObjectAt(0).Label, c.kernels.describeArgument(c.model.FindKernel(call), argument)
			}
			c.addFinding(finding)
		}
	}
}

// isInvalidObjectStatus reports whether a status is CL_INVALID_CONTEXT, CL_INVALID_PROGRAM or the like.
func isInvalidObjectStatus(status int32) bool {
	const context, queue, memory, program, kernel, waitList, event = -34, -36, -38, -44, -48, -57, -58
	return slices.Contains([]int32{context, queue, memory, program, kernel, waitList, event}, status)
}

// checkBoundObjects takes a launch, whether it succeeded or not.
func (c *checker) checkBoundObjects(call *trace.Call, launch *model.Launch) {
	for i := range launch.Arguments {
		argument := &launch.Arguments[i]
		if argument.Kind != model.ObjectArgument {
			continue
		}
		c.objects.markUsed(argument.Object)
		// An object that was released before it was bound has been reported then.
		found := c.objects.findRelease(argument.Object)
		if found == nil || found.isAlive || found.number < argument.CallNumber {
			continue
		}
		use := newOrigin(call)
		use.kernel = text.Truncate(call.CommandName(), model.MaxNameLength)
		finding := &Finding{
			Code: Released, Kernel: use.kernel, Argument: c.kernels.describeArgument(launch, argument),
			Object: fmt.Sprintf("%s#%d", argument.Object.Kind, argument.Object.Number),
			Calls:  []Call{use.describe("launch"), found.describe("release")},
			Fix:    "Release the object after the launch has been enqueued, or set the argument again.",
		}
		finding.Message = fmt.Sprintf("Kernel %s was launched with %s as %s, after %s had given up the program's last "+
			"reference to it. A kernel does not retain its arguments.", use.kernel, finding.Object, finding.Argument,
			found.function)
		c.addFinding(finding)
	}
}

package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/container"
	"cltap/internal/text"
	"cltap/trace"
)

// minLeakCount is how many times a call site must have abandoned an object for its objects to count as accumulating.
const minLeakCount = 16

// groupKey identifies the objects of one call site. Programs and kernels of different code are a cache, and no leak.
type groupKey struct {
	kind, function, label, options string
	stack                          *trace.Stack
	flags, bytes, codeHash         uint64
}

type objectGroup struct {
	groupKey
	first             origin
	createdCount      uint64
	lastCreationEpoch uint64
}

func (t *objectTable) addObject(call *trace.Call, key trace.Key, label string, m *model.Model) {
	if key.Kind == "" || key.Kind == "device" || key.Kind == "platform" || key.Kind == "mutable_command" ||
		len(t.live) >= maxLiveObjectCount {
		return
	}
	identity := groupKey{kind: key.Kind, function: call.Function.Name, stack: call.GetStack()}
	if identity.stack == nil { // Without call sites, what differs in its flags or its size counts as from another.
		identity.flags, identity.bytes = call.Arg("flags").Uint(), call.Bytes
	}
	switch key.Kind {
	case "event":
		if call.Function.Role == trace.RoleLaunch {
			identity.label = call.CommandName()
		}
	case "kernel":
		if identity.label = label; m.Effects.Program != nil {
			identity.codeHash = m.Effects.Program.Hash
			identity.options = m.Effects.Program.Options
		}
	case "program":
		identity.codeHash = m.FindProgram(trace.Object{Kind: key.Kind, Number: key.Number}).Hash
	}
	group := container.FindOrCreate(t.groups, identity)
	if group.createdCount++; group.createdCount == 1 {
		group.groupKey, group.first = identity, newOrigin(call)
		group.first.kernel = text.Truncate(identity.label, model.MaxNameLength)
	}
	group.lastCreationEpoch = t.epoch
	object := &liveObject{group: group, creationEpoch: t.epoch, useEpoch: t.epoch}
	if key.Kind != "event" {
		object.bytes = call.Bytes
	}
	t.live[key] = object
}

// groupTotal describes the objects of a group that are live at the end.
type groupTotal struct {
	count, bytes uint64
	// abandonedEpochs has the epochs that created an object which was not used once the group's last had been created.
	abandonedEpochs map[uint64]bool
}

func (c *checker) checkLeaks() {
	totals := map[*objectGroup]*groupTotal{}
	options := map[*objectGroup]map[string]bool{} // of the builds of programs
	for key, object := range c.objects.live {
		total := container.FindOrCreate(totals, object.group)
		total.count++
		total.bytes += object.bytes
		if key.Kind == "program" {
			buildOptions := c.model.FindProgram(trace.Object{Kind: key.Kind, Number: key.Number}).Options
			if options[object.group] == nil {
				options[object.group] = map[string]bool{}
			}
			if !options[object.group][buildOptions] { // The first with these options is a cache's.
				options[object.group][buildOptions] = true
				continue
			}
		}
		// Kernels may reach an allocation through a pointer in another, and a buffer through its sub-buffers.
		isUseHidden := key.Kind == model.AllocationKind && c.memory.hasHiddenWriters || key.Kind == "mem" && object.mayOutliveRelease
		if !isUseHidden && object.useEpoch < object.group.lastCreationEpoch && len(total.abandonedEpochs) < minLeakCount {
			if total.abandonedEpochs == nil {
				total.abandonedEpochs = map[uint64]bool{}
			}
			total.abandonedEpochs[object.creationEpoch] = true
		}
	}
	unreleasedCounts := map[string]uint64{}
	byFirstCall := func(a, b *objectGroup) int { return cmp.Compare(a.first.number, b.first.number) }
	for _, group := range slices.SortedFunc(maps.Keys(totals), byFirstCall) {
		if total := totals[group]; len(total.abandonedEpochs) >= minLeakCount {
			c.addFinding(newLeak(group, total))
		} else {
			unreleasedCounts[getNoun(group.kind)] += total.count
		}
	}
	if len(unreleasedCounts) > 0 && slices.Contains(c.codes, Leak) && !c.model.Reader.Running() &&
		(c.model.Exit == nil || c.model.Exit.Signal == "") {
		var counts []string
		for _, noun := range slices.Sorted(maps.Keys(unreleasedCounts)) {
			counts = append(counts, text.Plural(unreleasedCounts[noun], noun))
		}
		c.addNote("not released at exit, which is no finding: " + strings.Join(counts, ", "))
	}
}

func getNoun(kind string) string {
	if kind == "mem" {
		return "memory object"
	}
	return strings.ReplaceAll(kind, "_", " ")
}

var releaseFunctions = map[string]string{
	"mem": "clReleaseMemObject", "event": "clReleaseEvent", "kernel": "clReleaseKernel", "program": "clReleaseProgram",
	"queue": "clReleaseCommandQueue", "context": "clReleaseContext", "sampler": "clReleaseSampler",
	model.AllocationKind: "clSVMFree",
}

func newLeak(group *objectGroup, total *groupTotal) *Finding {
	subject := text.Plural(total.count, getNoun(group.kind))
	if total.bytes > 0 {
		subject += " (" + text.Bytes(total.bytes) + ")"
	}
	creator := group.function
	if group.first.kernel != "" && group.kind == "event" {
		creator = "launches of " + group.first.kernel
	}
	fix := "Release each one after its last use"
	if function := releaseFunctions[group.kind]; function != "" {
		fix += ", with " + function
	}
	if group.kind == "event" {
		fix += ", or pass NULL for an event that is not needed"
	}
	return &Finding{
		Code: Leak, Kernel: group.first.kernel, Count: total.count, Calls: []Call{group.first.describe("creation")},
		Message: fmt.Sprintf("%s from %s are still held, of the %s that this call site created. It went on creating them "+
			"after the earlier ones had last been used.", subject, creator, text.Count(group.createdCount)),
		Fix: fix + ".",
	}
}

package model

import (
	"cmp"
	"slices"

	"cltap/trace"
)

// This file keeps the failures that later ones may follow from.

// The statuses with which drivers report a command's fault at a later call.
const (
	statusOutOfResources = -5
	statusInvalidQueue   = -36
	// StatusIllegalAccess is NVIDIA's, and has no name.
	StatusIllegalAccess = -9999
)

// Fault is a failure that may be the late report of a kernel's fault.
type Fault struct {
	Origin   // of the first call that failed, or with IsExact of the enqueue
	Function *trace.Function
	Status   int32
	// IsExact says that CLTAP_SYNC waited for this one command, which is Kernel unless that is NULL.
	IsExact bool
	Kernel  trace.Object
	// Candidates has the first launch of each kernel that no successful wait had covered, oldest first.
	Candidates []PendingCommand

	time        int64
	hasFollower bool
}

// endedLaunch is a timed command whose record has come.
type endedLaunch struct {
	callEnd     int64
	callNumber  uint64
	stackNumber uint32
}

// Namesake is another kernel object of the same name, with the call that set one of its arguments.
type Namesake struct {
	Origin
	Kernel trace.Object
}

type argumentKey struct{ kernelNumber, index uint64 }

type failureStore struct {
	// revision changes whenever a repeat of a failed call may have another explanation.
	revision     uint64
	fault        *Fault
	heldBytes    *trace.HeldBytes
	imageFormats map[uint32]*trace.ImageFormats // by lane
	creations    map[string]*trace.Call         // by the type of the result
	arguments    map[argumentKey]*trace.Call
	builds       map[uint64]*trace.Call // by the program's number
	// builtPrograms has a program that was built from each code, whose Options are empty.
	builtPrograms map[Build]trace.Object
	// unlaunchedKernels has, by name, the latest kernel that was released with arguments and without a launch.
	unlaunchedKernels map[string]*Launch
}

func (s *failureStore) setHeldBytes(held *trace.HeldBytes) {
	if s.heldBytes == nil || *s.heldBytes != *held {
		s.heldBytes = held
		s.revision++
	}
}

// storeFailure keeps the first of a series of like failures, so that what follows from them has one explanation.
func storeFailure[K comparable](s *failureStore, table *map[K]*trace.Call, key K, call *trace.Call) {
	first := (*table)[key]
	if first == nil || first.Function != call.Function || first.Status != call.Status ||
		first.StackNumber != call.StackNumber {
		storeBounded(table, key, call.Clone())
		s.revision++
	}
}

// recordUnsuccessfulCall takes a call that has failed, or that never returned.
func (m *Model) recordUnsuccessfulCall(h *handler, call *trace.Call) {
	s, f := &m.evidence.failures, call.Function
	if f.Role == trace.RoleQuery || len(f.Params) == 0 {
		return
	}
	if call.Unfinished || f.Role == trace.RoleWait {
		for q := range m.getFlushedQueues(call) {
			q.flushedUntil = max(q.flushedUntil, call.Start)
		}
	}
	switch {
	case call.Unfinished && isSetUserEventStatus(f):
		m.recordUserEventStatus(h, call)
	case call.Unfinished:
		if callback := m.evidence.callbacks[call.ID]; callback != nil {
			callback.Origin = getOrigin(call)
		}
	case f.Role == trace.RoleCreate && h.created >= 0:
		storeFailure(s, &s.creations, f.Params[h.created].TypeName, call)
	case f.Role == trace.RoleSetArg:
		storeFailure(s, &s.arguments, argumentKey{call.KeyAt(0).Number, call.UintAt(1)}, call)
	case mayReportFault(call):
		m.recordFault(call)
	}
}

func (m *Model) recordBuild(h *handler, call *trace.Call) {
	if m.evidence.callbacks[call.ID] != nil || !call.Unfinished && call.Arg("pfn_notify").Uint() != 0 {
		m.recordRegistration(h, call)
	}
	s, program := &m.evidence.failures, call.ObjectAt(0)
	switch {
	case program.Kind != "program" || call.Unfinished:
	case call.Status != 0:
		storeFailure(s, &s.builds, program.Number, call)
	default:
		delete(s.builds, program.Number)
		storeBounded(&s.builtPrograms, m.getCode(program), program)
	}
}

func (m *Model) getCode(program trace.Object) Build {
	code := m.FindProgram(program).Build
	code.Options = ""
	return code
}

func mayReportFault(call *trace.Call) bool {
	isOnQueue := call.Function.Enqueues() || call.Function.Role == trace.RoleWait || call.Function.Name == "clFlush"
	switch call.Status {
	case statusOutOfResources, StatusIllegalAccess, statusCancelled:
		return isOnQueue
	case statusInvalidQueue:
		queue := call.Queue()
		return isOnQueue && queue.Kind == "queue" && !queue.Released
	}
	return false
}

// GetFault returns the fault that no successful wait has followed, or nil.
func (m *Model) GetFault() *Fault {
	if fault := m.evidence.failures.fault; fault != nil && fault.time >= m.evidence.latestWaitStart {
		return fault
	}
	return nil
}

func (m *Model) recordFault(call *trace.Call) {
	s := &m.evidence.failures
	if fault := m.GetFault(); fault != nil {
		if !fault.hasFollower {
			fault.hasFollower = true
			s.revision++
		}
		return
	}
	// A launch may be refused for its own needs, and a wait list may have a failed user event.
	if call.Function.Role == trace.RoleLaunch && call.Status == statusOutOfResources ||
		call.Status == statusCancelled && m.waitsForCancelledEvent(call) {
		return
	}
	s.fault = &Fault{
		Origin: getOrigin(call), Function: call.Function, Status: call.Status, Candidates: m.ListUnawaitedKernels(),
		time: call.End,
	}
	s.revision++
}

// waitsForCancelledEvent reports whether a call names a failed user event, or an event that one has cancelled.
func (m *Model) waitsForCancelledEvent(call *trace.Call) bool {
	_, eventNumbers := m.getWaitTargets(call)
	return slices.ContainsFunc(eventNumbers, func(number uint64) bool {
		event := m.events.find(number)
		if event == nil || event.failedEvent == 0 {
			return false
		}
		failed := m.events.find(event.failedEvent)
		return failed == nil || failed.position.queue == nil
	})
}

func (m *Model) recordSyncFailure(failure *trace.SyncFailure) {
	// The enqueue has succeeded, and if it was blocking it has counted as a successful wait.
	if fault := m.evidence.failures.fault; fault != nil && fault.IsExact && m.GetFault() != nil {
		return
	}
	m.evidence.failures.fault = &Fault{
		Origin: Origin{failure.CallNumber, m.Reader.FindStack(failure.StackNumber)}, Function: failure.Function,
		Status: failure.Status, IsExact: true, Kernel: failure.Kernel, time: failure.Time,
	}
	m.evidence.failures.revision++
}

// ListUnawaitedKernels returns a launch of each kernel that is pending, or was enqueued after the latest successful
// wait began, oldest first. A driver may report a kernel as complete although it has faulted.
func (m *Model) ListUnawaitedKernels() (launches []PendingCommand) {
	for _, group := range m.ListPending() {
		origin := Origin{group.All.FirstCall, m.Reader.FindStack(group.All.FirstStackNumber)}
		launches = append(launches, PendingCommand{Origin: origin, Queue: group.Queue, Shape: group.Shape})
	}
	for _, shape := range m.Shapes {
		if ended := shape.latestEnded; ended.callEnd > m.evidence.latestWaitStart {
			origin := Origin{ended.callNumber, m.Reader.FindStack(ended.stackNumber)}
			launches = append(launches, PendingCommand{Origin: origin, Shape: shape})
		}
	}
	slices.SortFunc(launches, func(a, b PendingCommand) int { return cmp.Compare(a.CallNumber, b.CallNumber) })
	isListed := map[*Operation]bool{}
	return slices.DeleteFunc(launches, func(launch PendingCommand) bool {
		isDuplicate := isListed[launch.Shape.Operation]
		isListed[launch.Shape.Operation] = true
		return isDuplicate || !launch.Shape.IsKernel()
	})
}

// GetFailureRevision returns a number that changes whenever a repeat of a failed call may have another explanation.
func (m *Model) GetFailureRevision() uint64 { return m.evidence.failures.revision }

// GetHeldBytesAtFailure returns the size of the live memory objects and allocations when the latest call ran out of
// resources. It needs no TrackObjects.
func (m *Model) GetHeldBytesAtFailure() (bytes uint64, isKnown bool) {
	if held := m.evidence.failures.heldBytes; held != nil {
		return held.Bytes, true
	}
	return 0, false
}

// FindImageFormats returns the formats that the driver supports for the image that a call failed to create, or nil.
func (m *Model) FindImageFormats(call *trace.Call) []trace.ImageFormat {
	if record := m.evidence.failures.imageFormats[call.Lane]; record != nil && record.Call == call.ID {
		return record.Formats
	}
	return nil
}

// FindFailedCreation returns the first of the latest like calls that failed to create a handle of a C type, or nil.
func (m *Model) FindFailedCreation(typeName string) *trace.Call {
	return m.evidence.failures.creations[typeName]
}

// FindFailedArgument returns a call that failed to set an argument of a kernel, or nil.
func (m *Model) FindFailedArgument(kernel trace.Object, index uint64) *trace.Call {
	return m.evidence.failures.arguments[argumentKey{kernel.Number, index}]
}

// FindFailedBuild returns the call that failed to build a program which no later call has built, or nil.
func (m *Model) FindFailedBuild(program trace.Object) *trace.Call {
	return m.evidence.failures.builds[program.Number]
}

// FindBuiltDuplicate returns another program object that has the same code and was built.
func (m *Model) FindBuiltDuplicate(program trace.Object) (duplicate trace.Object, exists bool) {
	duplicate, exists = m.evidence.failures.builtPrograms[m.getCode(program)]
	return duplicate, exists && duplicate.Number != program.Number
}

func (m *Model) recordKernelRelease(_ *handler, call *trace.Call) {
	if !m.tracksArguments || !call.Freed {
		return
	}
	if kernel := m.programs.kernels[call.KeyAt(0).Number]; kernel != nil && kernel.isUnlaunched() {
		storeBounded(&m.evidence.failures.unlaunchedKernels, kernel.launch.Kernel.Label, kernel.launch.clone())
	}
}

// isUnlaunched reports whether the kernel has been given an argument, and has not been launched.
func (k *kernelObject) isUnlaunched() bool { return k.operation == nil && k.latestSetTime != 0 }

// FindNamesake returns another object of the kernel of the latest call, which was given the argument with that index
// and was never launched. Of several, it returns the latest.
func (m *Model) FindNamesake(call *trace.Call, kernel trace.Object, index int) (namesake Namesake, exists bool) {
	if !m.tracksArguments {
		if replica := m.advanceReplica(call); replica != nil {
			return replica.FindNamesake(call, kernel, index)
		}
		return namesake, false
	}
	consider := func(launch *Launch) {
		if launch == nil || launch.Kernel.Label != kernel.Label || launch.Kernel.Number == kernel.Number ||
			index >= len(launch.Arguments) {
			return
		}
		if argument := &launch.Arguments[index]; argument.CallNumber > namesake.CallNumber {
			namesake = Namesake{Origin{argument.CallNumber, m.Reader.FindStack(argument.StackNumber)}, launch.Kernel}
		}
	}
	consider(m.evidence.failures.unlaunchedKernels[kernel.Label])
	for _, other := range m.programs.kernels {
		if other.isUnlaunched() {
			consider(&other.launch)
		}
	}
	return namesake, kernel.Label != "" && namesake.CallNumber != 0
}

// HasReleasedMemory reports whether the program has released any memory object.
func (m *Model) HasReleasedMemory() bool { return len(m.objects.findTable("mem").releases) > 0 }

// ReplayLaunches returns the arguments of earlier launches by their call numbers, for which it reads the trace again
// up to the last of them. It leaves out the calls that the trace no longer has.
func (m *Model) ReplayLaunches(callNumbers []uint64) map[uint64]*Launch {
	reader, err := m.Reader.Reopen()
	if err != nil || len(callNumbers) == 0 {
		return nil
	}
	replay, launches := New(reader), map[uint64]*Launch{}
	replay.TrackArguments()
	remaining := slices.Sorted(slices.Values(callNumbers))
	for event := range replay.Events() {
		call, isCall := event.(*trace.Call)
		for ; isCall && len(remaining) > 0 && remaining[0] <= call.Number; remaining = remaining[1:] {
			if launch := replay.FindLaunch(call); launch != nil && remaining[0] == call.Number {
				launches[call.Number] = launch.Keep()
			}
		}
		if len(remaining) == 0 {
			break
		}
	}
	return launches
}

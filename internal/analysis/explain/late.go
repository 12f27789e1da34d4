package explain

import (
	"fmt"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// This file explains the failures whose cause lies in an earlier call.

// maxListedKernels bounds the candidates that a sentence names.
const maxListedKernels = 8

func describeFailedCall(call *trace.Call) string {
	origin := model.Origin{CallNumber: call.Number, Stack: call.GetStack()}
	return fmt.Sprintf("%s%s, which failed with %s", call.Function.Name, formatOrigin("", origin), call.StatusName())
}

// describeFailedCreation returns the end of a sentence about a NULL handle of a kind, or "".
func (f failure) describeFailedCreation(kind string) string {
	if creation := f.history.Model.FindFailedCreation(handleTypes[kind]); creation != nil && creation.Number < f.Number {
		return "; earlier, a NULL " + handleTypes[kind] + " came from " + describeFailedCall(creation)
	}
	return ""
}

// explainForkedChild covers any status, since a driver whose state a child has inherited fails in any way.
func explainForkedChild(f failure) string {
	if f.history.Model.GetFork() == nil || f.Function.Role == trace.RoleQuery && !f.isCallOf("clGetDeviceIDs") {
		return ""
	}
	return Meaning(f.status) + "; " + describeFork(f.history.Model)
}

// DescribeSyncFailure says what a failure of the wait that CLTAP_SYNC adds to an enqueue shows.
func DescribeSyncFailure(m *model.Model, failure *trace.SyncFailure) string {
	fault := m.GetFault()
	if fault != nil && fault.CallNumber != failure.CallNumber {
		return "this follows from " + describeFault(m, fault)
	}
	return formatCommandOf(failure.Function, failure.Kernel) + " faulted: the wait that --sync added after it failed, " +
		"and every earlier wait had succeeded"
}

func formatCommandOf(function *trace.Function, kernel trace.Object) string {
	if kernel.Kind == "kernel" {
		return "kernel " + formatName(kernel)
	}
	return "the command of " + function.Name
}

func describeFault(m *model.Model, fault *model.Fault) string {
	status := m.Reader.Schema.StatusName(fault.Status)
	if fault.IsExact {
		return fmt.Sprintf("the fault of %s%s, after which the wait of --sync failed with %s",
			formatCommandOf(fault.Function, fault.Kernel), formatOrigin("", fault.Origin), status)
	}
	return fmt.Sprintf("%s%s, which failed with %s after %s", fault.Function.Name, formatOrigin("", fault.Origin), status,
		listKernels(fault.Candidates))
}

func listKernels(launches []model.PendingCommand) string {
	var names []string
	for _, launch := range launches[:min(len(launches), maxListedKernels)] {
		names = append(names, "`"+launch.Shape.Name+"`"+formatOrigin("", launch.Origin))
	}
	if len(launches) > len(names) {
		names = append(names, text.Count(len(launches)-len(names))+" more")
	}
	return formatList(names)
}

// explainFault covers the statuses with which a driver reports, at a later call, that a kernel has faulted.
func explainFault(f failure) string {
	const preamble = "a driver reports a kernel's fault, such as an access out of bounds or a timeout, at a later call; "
	fault := f.history.Model.GetFault()
	switch {
	case fault == nil || !fault.IsExact && len(fault.Candidates) == 0:
		return ""
	case fault.CallNumber != f.Number:
		return "this follows from " + describeFault(f.history.Model, fault)
	case len(fault.Candidates) == 1:
		return preamble + "the only kernel that no successful wait had covered is " + listKernels(fault.Candidates)
	}
	return preamble + "the kernels that no successful wait had covered are " + listKernels(fault.Candidates) +
		"; cltap run --sync names the one"
}

// explainFaultedEvent adds the candidates to a wait for an event that has failed on the device.
func explainFaultedEvent(f failure) string {
	fault := explainFault(f)
	if event := explainFailedEvent(f); fault != "" && event != "" {
		return event + "; " + fault
	}
	return fault
}

// explainRefusedLaunch gives both meanings of CL_OUT_OF_RESOURCES at a launch.
func explainRefusedLaunch(f failure) string {
	if f.Function.Role != trace.RoleLaunch {
		return ""
	}
	if overLimit := explainGroupOverLimit(f); overLimit != "" {
		return overLimit
	}
	if released := explainReleasedArgument(f); released != "" {
		return released
	}
	if candidates := f.history.Model.ListUnawaitedKernels(); len(candidates) > 0 {
		return "either this launch needs more registers or memory than the device has, or an earlier kernel has " +
			"faulted; no successful wait had covered " + listKernels(candidates)
	}
	return ""
}

// memoryUse is the memory that a program needed when a call failed.
type memoryUse struct{ heldBytes, requestedBytes, deviceBytes uint64 }

func (f failure) findMemoryUse() (use memoryUse, isKnown bool) {
	use.heldBytes, isKnown = f.history.Model.GetHeldBytesAtFailure()
	if f.Function.Role == trace.RoleCreate || f.Function.Role == trace.RoleAlloc {
		use.requestedBytes = f.findArgument("size").Uint()
	}
	use.deviceBytes, _ = f.findDeviceLimit("CL_DEVICE_GLOBAL_MEM_SIZE")
	return use, isKnown && use.deviceBytes != 0
}

func (use memoryUse) describe() string {
	sentence := "the program holds " + text.Bytes(use.heldBytes) + " in buffers, images and allocations"
	if use.requestedBytes != 0 {
		sentence += " and asks for " + text.Bytes(use.requestedBytes) + " more"
	}
	return sentence + ", and the device has " + text.Bytes(use.deviceBytes) + " of global memory"
}

func (f failure) describeDeferredAllocation() string {
	if !f.Function.Enqueues() && f.Function.Role != trace.RoleWait {
		return ""
	}
	return "; drivers defer a buffer's allocation to its first use, so its creation succeeded and this call failed"
}

func explainExceededMemory(f failure) string {
	use, isKnown := f.findMemoryUse()
	if !isKnown || !isOutOfBounds(use.heldBytes, use.requestedBytes, use.deviceBytes) {
		return ""
	}
	return use.describe() + f.describeDeferredAllocation()
}

func explainHeldMemory(f failure) string {
	if use, isKnown := f.findMemoryUse(); isKnown {
		return use.describe() + ", which other processes and the driver use too" + f.describeDeferredAllocation()
	}
	return ""
}

// Package explain says why an OpenCL call failed, with the numbers that show it.
//
// A cause is given only when the driver's status agrees with what the call's arguments, and the
// facts gathered at the failure, show to be wrong. Otherwise the answer is the status's meaning.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// Explainer explains the failed calls of one trace.
type Explainer struct {
	// Model is the trace's. A call must be explained while it is the model's latest.
	Model *model.Model

	args []trace.Value
	// recent spares the work for a loop that fails in the same ways again and again.
	recent [8]cachedExplanation
	oldest int
	// revision is the model's failure revision for which recent holds.
	revision uint64
}

type cachedExplanation struct {
	call        *trace.Call
	explanation string
}

// Explain returns why the call failed, or "" if it did not. The first line is a sentence with
// neither capital nor full stop; any others are a compiler's log. The text may hold whatever the
// traced program put in a name, so it must be escaped for display.
func (e *Explainer) Explain(c *trace.Call) string {
	if c.Status == 0 {
		return ""
	}
	if revision := e.Model.GetFailureRevision(); revision != e.revision {
		e.revision = revision
		clear(e.recent[:])
	}
	for _, known := range e.recent {
		if known.call != nil && c.Repeats(known.call) {
			return known.explanation
		}
	}
	e.args = c.Args(e.args[:0])
	explanation := failure{Call: c, status: c.StatusName(), args: e.args, history: e}.findCause()
	e.recent[e.oldest], e.oldest = cachedExplanation{c.Clone(), explanation}, (e.oldest+1)%len(e.recent)
	return explanation
}

// DescribeFailure says why a command is model.Failed or model.Cancelled, in words that follow its name. Drivers put
// codes of their own in an event's status, so the code's usual meaning is not given.
func DescribeFailure(command *model.Command) string {
	switch {
	case command.Outcome == model.Failed:
		return "failed on the device with " + command.StatusName
	case command.FailedEvent != 0:
		return fmt.Sprintf("was cancelled, because it depended on `event#%d`, which failed", command.FailedEvent)
	}
	return "was cancelled, because it depended on an event that failed"
}

func (f failure) findCause() string {
	for _, cause := range causes[f.status] {
		if explanation := cause(f); explanation != "" {
			return explanation
		}
	}
	return cmp.Or(explainWrongKind(f), explainReleasedArgument(f), explainForkedChild(f), Meaning(f.status))
}

// causes lists, for each status, the checks that can account for it. The first to answer wins.
var causes = map[string][]func(failure) string{
	"CL_INVALID_PLATFORM":        {explainBadObject("platform")},
	"CL_INVALID_DEVICE":          {explainBadObject("device"), explainForeignDevice},
	"CL_INVALID_CONTEXT":         {explainBadObject("context"), explainMixedContexts},
	"CL_INVALID_COMMAND_QUEUE":   {explainBadObject("queue"), explainFault},
	"CL_INVALID_MEM_OBJECT":      {explainBadObject("mem"), explainArgumentValue},
	"CL_INVALID_SAMPLER":         {explainBadObject("sampler")},
	"CL_INVALID_PROGRAM":         {explainBadObject("program")},
	"CL_INVALID_KERNEL":          {explainBadObject("kernel")},
	"CL_INVALID_EVENT":           {explainBadObject("event"), explainNotUserEvent},
	"CL_INVALID_EVENT_WAIT_LIST": {explainWaitListCount, explainBadObject("event")},
	"CL_DEVICE_NOT_FOUND":        {explainNoDeviceOfType},

	"CL_INVALID_WORK_GROUP_SIZE":  {explainRequiredGroup, explainGroupOverLimit, explainItemsOverLimit, explainUnevenGroups},
	"CL_INVALID_WORK_ITEM_SIZE":   {explainItemsOverLimit},
	"CL_INVALID_WORK_DIMENSION":   {explainWorkDimensions},
	"CL_INVALID_GLOBAL_WORK_SIZE": {explainEmptyRange},
	"CL_OUT_OF_RESOURCES":         {explainLocalMemory, explainExceededMemory, explainFault, explainRefusedLaunch},
	"-9999":                       {explainFault},
	"CL_INVALID_KERNEL_ARGS":      {explainUnsetArguments},
	"CL_INVALID_ARG_INDEX":        {explainArgumentIndex},
	"CL_INVALID_ARG_SIZE":         {explainArgumentSize},
	"CL_INVALID_ARG_VALUE":        {explainArgumentValue},

	"CL_MEM_OBJECT_ALLOCATION_FAILURE": {explainExceededMemory, explainHeldMemory},
	"CL_OUT_OF_HOST_MEMORY":            {explainExceededMemory},

	"CL_INVALID_BUFFER_SIZE":          {explainBufferSize, explainImageSize},
	"CL_INVALID_HOST_PTR":             {explainHostPointer},
	"CL_MISALIGNED_SUB_BUFFER_OFFSET": {explainMisalignedSubBuffer},
	"CL_MEM_COPY_OVERLAP":             {explainCopyOverlap},

	"CL_INVALID_IMAGE_SIZE":              {explainImageSize},
	"CL_INVALID_IMAGE_DESCRIPTOR":        {explainImageSize},
	"CL_IMAGE_FORMAT_NOT_SUPPORTED":      {explainForbiddenFormat, explainUnlistedFormat, explainUnsupportedFormat},
	"CL_INVALID_IMAGE_FORMAT_DESCRIPTOR": {explainForbiddenFormat, explainUnlistedFormat, explainInvalidFormat},
	"CL_IMAGE_FORMAT_MISMATCH":           {explainFormatMismatch},

	"CL_INVALID_BINARY":             {explainForeignBinary},
	"CL_BUILD_PROGRAM_FAILURE":      {explainForeignBinary, explainBuildLog},
	"CL_COMPILE_PROGRAM_FAILURE":    {explainBuildLog},
	"CL_LINK_PROGRAM_FAILURE":       {explainBuildLog},
	"CL_INVALID_BUILD_OPTIONS":      {explainBuildOptions},
	"CL_INVALID_COMPILER_OPTIONS":   {explainBuildOptions},
	"CL_INVALID_LINKER_OPTIONS":     {explainBuildOptions},
	"CL_INVALID_KERNEL_NAME":        {explainKernelName},
	"CL_INVALID_PROGRAM_EXECUTABLE": {explainNotBuilt},

	"CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": {explainFaultedEvent, explainFailedEvent},
	"CL_PROFILING_INFO_NOT_AVAILABLE":              {explainNoProfile},

	"CL_INVALID_OPERATION": {explainHostAccess, explainImageSize, explainStatusSetTwice, explainForbiddenFormat, explainUnlistedFormat},
	"CL_INVALID_VALUE": {
		explainBufferRange, explainRectangleRange, explainSubBufferRange, explainImageRange, explainFillPattern, explainNullPointer,
		explainConflictingFlags, explainEmptyList, explainUserEventStatus, explainRefusedQuery, explainRefusedSetting,
		explainForbiddenFormat, explainUnlistedFormat,
	},
}

// failure is a failed call with its arguments decoded.
type failure struct {
	*trace.Call
	status  string
	args    []trace.Value
	history *Explainer
	// isEarlier marks a call that is not the model's latest. Its explanation is quoted in that of a later call.
	isEarlier bool
}

// findArgument returns the argument with the first of the names that the function has.
func (f failure) findArgument(names ...string) trace.Value {
	for _, name := range names {
		for i := range f.args {
			if f.Function.Params[i].Name == name {
				return f.args[i]
			}
		}
	}
	return trace.Value{}
}

func (f failure) findObject(names ...string) trace.Object { return f.findArgument(names...).Object() }

// isCallOf reports whether the function is one of those named.
func (f failure) isCallOf(functions ...string) bool {
	return slices.Contains(functions, f.Function.Name)
}

// findNumber returns a numeric fact, and whether it was gathered.
func (f failure) findNumber(of trace.Object, query string) (uint64, bool) {
	v := f.Fact(of, query)
	return v.Uint(), v.Form() == trace.Number || v.Form() == trace.Numbers
}

// listDevices returns those that the call concerns: its queue's, or else all of its context's.
func (f failure) listDevices() []trace.Object {
	if queue := f.findObject("command_queue"); queue.Kind != "" {
		return f.Fact(queue, "CL_QUEUE_DEVICE").Objects(nil)
	}
	context := f.findObject("context")
	if context.Kind == "" {
		context = f.findContext(f.findObject("buffer", "program"))
	}
	return f.Fact(context, "CL_CONTEXT_DEVICES").Objects(nil)
}

// findDeviceLimit returns the most that any of the call's devices allows, and whether all of them said.
func (f failure) findDeviceLimit(query string) (limit uint64, known bool) {
	for _, device := range f.listDevices() {
		n, ok := f.findNumber(device, query)
		if !ok {
			return 0, false
		}
		limit, known = max(limit, n), true
	}
	return limit, known
}

// formatName quotes an object for a sentence. A kernel goes by the name that it has in the source.
func formatName(o trace.Object) string {
	if o.Kind == "kernel" {
		return "`" + cmp.Or(o.Label, o.String()) + "`"
	}
	return "`" + o.String() + "`"
}

// Extent prints a size of one or more dimensions: "1920×1080".
func Extent(size []uint64) string {
	parts := make([]string, len(size))
	for i, n := range size {
		parts[i] = strconv.FormatUint(n, 10)
	}
	return strings.Join(parts, "×")
}

// formatList joins words as a sentence does: "a, b and c".
func formatList[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

// isNull reports whether a pointer argument, of any sort, was NULL.
func isNull(v trace.Value) bool {
	return v.Form() == trace.Null || v.Form() == trace.Number && v.Uint() == 0 ||
		v.Form() == trace.Handle && v.Object().Kind == "" && v.Object().Number == 0
}

// hasFlag reports whether a bit field holds the named flag.
func hasFlag(flags trace.Value, flag string) bool {
	return slices.Contains(strings.Split(flags.String(), "|"), flag)
}

// isOutOfBounds reports whether offset+size is over limit, without overflowing.
func isOutOfBounds(offset, size, limit uint64) bool { return offset > limit || size > limit-offset }

package explain

import (
	"fmt"

	"cltap/trace"
)

const (
	executionStatus = "CL_EVENT_COMMAND_EXECUTION_STATUS"
	complete        = 0 // CL_COMPLETE; failures are below it, and the earlier states above
)

func explainWaitListCount(f failure) string {
	count, events := f.findArgument("num_events_in_wait_list"), f.findArgument("event_wait_list")
	switch {
	case count.Form() != trace.Number:
	case count.Uint() > 0 && isNull(events):
		return fmt.Sprintf("num_events_in_wait_list is %d, but event_wait_list is NULL", count.Uint())
	case count.Uint() == 0 && !isNull(events):
		return "num_events_in_wait_list is 0, so event_wait_list must be NULL, and is not"
	}
	return ""
}

func explainFailedEvent(f failure) string {
	for _, event := range f.findArgument("event_wait_list", "event_list").Objects(nil) {
		if status := int32(f.Fact(event, executionStatus).Int()); status < complete {
			return fmt.Sprintf("%s in the wait list ended with error %d", formatName(event), status)
		}
	}
	return ""
}

// isUserEvent reports whether the event is a user event, and whether that is known.
func (f failure) isUserEvent(event trace.Object) (is, known bool) {
	command := f.Fact(event, "CL_EVENT_COMMAND_TYPE")
	return command.String() == "CL_COMMAND_USER", command.Form() == trace.Number
}

func explainNoProfile(f failure) string {
	event := f.findObject("event")
	if user, _ := f.isUserEvent(event); user {
		return formatName(event) + " is a user event, which has no times"
	}
	queue := f.Fact(event, "CL_EVENT_COMMAND_QUEUE").Object()
	properties := f.Fact(queue, "CL_QUEUE_PROPERTIES")
	if properties.Form() != trace.Number {
		return ""
	}
	if !hasFlag(properties, "CL_QUEUE_PROFILING_ENABLE") {
		return formatName(queue) + " was made without CL_QUEUE_PROFILING_ENABLE"
	}
	// The recorder does not ask for the status, since that flushes the queue in some drivers.
	return formatName(event) + " had not completed yet, or had failed"
}

func explainNotUserEvent(f failure) string {
	event := f.findObject("event")
	if user, known := f.isUserEvent(event); f.isCallOf("clSetUserEventStatus") && known && !user {
		return formatName(event) + " belongs to a command, and is not a user event"
	}
	return ""
}

func explainStatusSetTwice(f failure) string {
	event := f.findObject("event")
	if status, known := f.findNumber(event, executionStatus); f.isCallOf("clSetUserEventStatus") && known && int32(status) <= complete {
		return "the status of " + formatName(event) + " was set already, and can be set only once"
	}
	return ""
}

func explainUserEventStatus(f failure) string {
	if status := f.findArgument("execution_status").Int(); f.isCallOf("clSetUserEventStatus") && status > complete {
		return fmt.Sprintf("a user event can be set to CL_COMPLETE or to a negative error, not to %d", status)
	}
	return ""
}

package tracetest

import (
	"hash/fnv"

	"cltap/trace"
)

// This file has shorthands for the calls that most tests need.

// DeviceName is the label of the device of CreateQueue.
const DeviceName = "synthetic device"

// CreateQueue creates a queue on device#1.
func (t *Thread) CreateQueue(isOutOfOrder bool) trace.Object {
	queue := t.NewObject("queue", DeviceName)
	queue.Device = 1
	args := Args{"result": queue}
	if isOutOfOrder {
		args["properties"] = 1 // CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
	}
	t.AddCall(Call{Function: "clCreateCommandQueue", Args: args})
	return queue
}

// BuildProgram creates a program from source, and builds it.
func (t *Thread) BuildProgram(source, options string) trace.Object {
	program, hash := t.NewObject("program", ""), fnv.New64a()
	hash.Write([]byte(source))
	code := []uint64{uint64(len(source)), hash.Sum64()}
	t.AddCall(Call{Function: "clCreateProgramWithSource", Args: Args{"count": 1, "strings": code, "result": program}})
	t.AddCall(Call{Function: "clBuildProgram", Args: Args{"program": program, "options": options}})
	return program
}

// CreateKernel creates a kernel of a program.
func (t *Thread) CreateKernel(program trace.Object, name string) trace.Object {
	kernel := t.NewObject("kernel", name)
	t.AddCall(Call{Function: "clCreateKernel", Args: Args{"program": program, "kernel_name": name, "result": kernel}})
	return kernel
}

// CreateBuffer creates a buffer.
func (t *Thread) CreateBuffer(size uint64) trace.Object {
	buffer := t.NewObject("mem", "")
	t.AddCall(Call{Function: "clCreateBuffer", Args: Args{"size": size, "result": buffer}, Bytes: size})
	return buffer
}

// CreateUserEvent creates a user event.
func (t *Thread) CreateUserEvent() trace.Object {
	event := t.NewObject("event", "")
	t.AddCall(Call{Function: "clCreateUserEvent", Args: Args{"result": event}})
	return event
}

var releaseByKind = map[string]string{
	"mem": "clReleaseMemObject", "event": "clReleaseEvent", "kernel": "clReleaseKernel", "program": "clReleaseProgram",
}

// Release gives up the last reference to a buffer, an event, a kernel or a program.
func (t *Thread) Release(object trace.Object) {
	name := releaseByKind[object.Kind]
	param := t.schema.Functions[t.functions[name]].Params[0].Name
	t.AddCall(Call{Function: name, Args: Args{param: object}, Freed: true})
}

// Finish calls clFinish.
func (t *Thread) Finish(queue trace.Object) {
	t.AddCall(Call{Function: "clFinish", Args: Args{"command_queue": queue}})
}

// WaitForEvents calls clWaitForEvents.
func (t *Thread) WaitForEvents(events ...trace.Object) {
	t.AddCall(Call{Function: "clWaitForEvents", Args: Args{"num_events": len(events), "event_list": events}})
}

// NewLaunch describes a launch of one dimension.
func NewLaunch(queue, kernel trace.Object, globalSize uint64) Call {
	return Call{Function: "clEnqueueNDRangeKernel", Args: Args{
		"command_queue": queue, "kernel": kernel, "work_dim": 1, "global_work_size": []uint64{globalSize},
	}}
}

// NewWrite describes a write to a buffer that does not block.
func NewWrite(queue trace.Object, size uint64) Call {
	return Call{Function: "clEnqueueWriteBuffer", Args: Args{"command_queue": queue, "size": size}, Bytes: size}
}

// NewSetUserEventStatus describes a call of clSetUserEventStatus.
func NewSetUserEventStatus(event trace.Object, status int) Call {
	return Call{Function: "clSetUserEventStatus", Args: Args{"event": event, "execution_status": status}}
}

// Enqueue adds a call that enqueues a command with a wait list, and returns the command's event too.
func (t *Thread) Enqueue(call Call, timing trace.Timing, waitList ...trace.Object) (trace.ID, trace.Object) {
	event := t.NewObject("event", "")
	call.Timing, call.Args["event"] = timing, event
	call.Args["num_events_in_wait_list"], call.Args["event_wait_list"] = len(waitList), waitList
	return t.AddCall(call), event
}

// RunTimed adds a Timed call whose command starts at once, and the command's record after duration.
func (t *Thread) RunTimed(call Call, duration int64) {
	call.Timing = trace.Timed
	id := t.AddCall(call)
	start := t.Now
	t.Now += duration
	t.AddCompletion(id, Completion{Queued: start - 1, Start: start, End: t.Now})
}

package model

import (
	"slices"
	"strings"

	"cltap/trace"
)

// handler is what the model does for the successful calls of one function, and for all calls that build.
type handler struct {
	apply     func(*Model, *handler, *trace.Call) // nil if the function changes nothing
	operation *Operation                          // of the calls that name no kernel
	targets   targetCache
	// These are indexes of parameters, or -1.
	event, waitList, kernel, created      int
	isBarrier, isMarker, createsUserEvent bool
	launchesKernel                        bool // or records a launch in a command buffer
}

func (m *Model) addHandler(call *trace.Call) *handler {
	if m.firstCallTime == 0 || call.Start < m.firstCallTime {
		m.firstCallTime = call.Start
	}
	f := call.Function
	h := &handler{
		event: f.FindParam("event"), waitList: f.FindParam("event_wait_list", "event_list"),
		kernel: f.FindParam("kernel"), created: f.FindParam("result"),
		isBarrier:        strings.HasPrefix(f.Name, "clEnqueueBarrier") || f.Name == "clEnqueueWaitForEvents",
		createsUserEvent: f.Name == "clCreateUserEvent",
		isMarker:         strings.HasPrefix(f.Name, "clEnqueueMarker"),
	}
	h.launchesKernel = h.kernel >= 0 && (f.Role == trace.RoleLaunch || strings.HasPrefix(f.Name, "clCommandNDRange"))
	if h.created < 0 { // the new objects are in an array that the call fills in
		h.created = slices.IndexFunc(f.Params, func(p trace.Param) bool { return p.Out && p.Array })
	}
	switch {
	case len(f.Params) == 0:
	case f.Enqueues():
		h.apply = (*Model).enqueueCommand
	case f.Role == trace.RoleBuild:
		h.apply = (*Model).buildProgram
	case f.Role == trace.RoleCreate:
		h.apply = (*Model).createObjects
	case f.Role == trace.RoleRelease:
		h.apply = (*Model).releaseObject
	case f.Role == trace.RoleAlloc:
		h.apply = (*Model).allocateMemory
	case f.Role == trace.RoleFree:
		h.apply = (*Model).freeMemory
	case f.Role == trace.RoleSetArg && m.tracksArguments:
		h.apply = (*Model).bindArgument
	case f.Name == "clFinish":
		h.apply = (*Model).waitForQueue
	case f.Name == "clWaitForEvents":
		h.apply = (*Model).waitForEvents
	case f.Name == "clGetEventInfo" && len(f.Params) >= 4:
		h.apply = (*Model).queryEvent
	case isSetUserEventStatus(f):
		h.apply = (*Model).setUserEvent
	}
	addEvidenceHandler(h, f)
	m.handlers[f.Index], m.isInert[f.Index] = h, h.apply == nil
	return h
}

func (m *Model) createObjects(h *handler, call *trace.Call) {
	// The kinds that are made by the million need no more than their numbers.
	switch key := call.KeyAt(h.created); key.Kind {
	case "event":
		m.events.add(key.Number).isUnsetUserEvent = h.createsUserEvent
		fallthrough
	case "mem":
		m.objects.add(key, call, call.Bytes, nil)
		return
	}
	for _, object := range call.ArgAt(h.created).Objects(nil) {
		switch object.Kind {
		case "":
			continue
		case "queue":
			m.findQueue(object).isOutOfOrder = strings.Contains(call.Arg("properties").String(), "OUT_OF_ORDER")
		case "context":
			m.programs.addContext(object, call)
		case "program":
			m.programs.addProgram(object, call)
		case "kernel":
			m.Effects.Program = m.programs.addKernel(object, call)
		}
		m.objects.add(object.Key(), call, call.Bytes, nil)
	}
}

func (m *Model) releaseObject(_ *handler, call *trace.Call) {
	if !call.Freed {
		return
	}
	key := call.KeyAt(0)
	if key.Kind == "" {
		return
	}
	m.Effects.FreedBytes = m.objects.remove(key, call)
	switch key.Kind {
	case "event":
		m.events.release(key.Number)
	case "queue":
		m.graph.releaseQueue(key.Number)
	case "context":
		delete(m.programs.devicesByContext, key.Number)
	case "program":
		delete(m.programs.programs, key.Number)
	case "kernel":
		m.programs.removeKernel(key.Number)
	}
}

func (m *Model) allocateMemory(h *handler, call *trace.Call) {
	if address := call.ArgAt(h.created).Uint(); address != 0 {
		m.objects.add(trace.Key{Kind: AllocationKind, Number: address}, call, call.Bytes, nil)
	}
}

func (m *Model) freeMemory(_ *handler, call *trace.Call) {
	for _, address := range call.FreedAddresses(nil) {
		if address != 0 {
			m.Effects.FreedBytes += m.objects.remove(trace.Key{Kind: AllocationKind, Number: address}, call)
		}
	}
}

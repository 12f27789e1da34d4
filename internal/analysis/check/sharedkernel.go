package check

import (
	"fmt"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// setterTable has, for each kernel's number, the arguments that each thread has set since its last launch.
type setterTable map[uint64]*kernelSetters

type kernelSetters struct {
	latest   map[int]*setting         // by the argument's index
	byThread map[int]map[int]*setting // by thread, and then by index
}

type setting struct {
	origin
	value     argumentValue
	startTime int64
	endTime   int64
}

type argumentValue struct {
	kind          model.ArgumentKind
	object        trace.Key
	address, size uint64
	bytes         string
}

func (c *checker) recordSetter(call *trace.Call) {
	argument, number := c.model.FindArgument(call), call.KeyAt(0).Number
	if argument == nil {
		return
	}
	setters := c.setters[number]
	if setters == nil {
		setters = &kernelSetters{map[int]*setting{}, map[int]map[int]*setting{}}
		c.setters[number] = setters
	}
	if setters.byThread[call.Thread] == nil {
		setters.byThread[call.Thread] = map[int]*setting{}
	}
	value := argumentValue{argument.Kind, argument.Object, argument.Address, argument.Size, string(argument.Bytes)}
	latest := &setting{newOrigin(call), value, call.Start, call.End}
	setters.latest[argument.Index], setters.byThread[call.Thread][argument.Index] = latest, latest
}

func (c *checker) checkSharedKernel(call *trace.Call, l *launch) {
	setters := c.setters[l.Kernel.Number]
	if setters == nil {
		return
	}
	ownSettings := setters.byThread[call.Thread]
	for index := range l.Arguments {
		own, used := ownSettings[index], setters.latest[index]
		if own == nil || own.value == used.value {
			continue
		}
		argument := &Argument{index, l.parameters[index].Name}
		timing := "in between"
		if used.endTime > call.Start || used.startTime < own.endTime {
			timing = "at the same time"
		}
		c.addFinding(&Finding{
			Code: SharedKernel, Kernel: l.command.kernel, Argument: argument, Object: l.Kernel.String(),
			Message: fmt.Sprintf("Thread %d set %s of kernel %s and launched it, but thread %d set that argument of the same "+
				"kernel object to another value %s.", call.Thread, argument, l.command.kernel, used.thread, timing),
			Fix: "Give each thread a kernel object of its own, or hold one lock from the first clSetKernelArg to the launch.",
			Calls: []Call{
				l.command.describe("launch"), used.describe("set by the other thread"), own.describe("set by this thread"),
			},
		})
	}
	if clear(ownSettings); len(setters.byThread) > 1 {
		delete(setters.byThread, call.Thread)
	}
}

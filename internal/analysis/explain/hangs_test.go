package explain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cltap/internal/analysis/model"
	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// program is a synthetic trace with a main thread and a thread of the driver's.
type program struct {
	*tracetest.Thread
	driver        *tracetest.Thread
	queue, source trace.Object
}

func newProgram(isOutOfOrder bool) *program {
	writer := tracetest.NewWriter()
	p := &program{Thread: writer.NewThread(), driver: writer.NewThread()}
	p.queue, p.source = p.CreateQueue(isOutOfOrder), p.BuildProgram("source", "")
	return p
}

func (p *program) launch(queue trace.Object, name string, timing trace.Timing, waitList ...trace.Object) (
	trace.ID, trace.Object,
) {
	return p.Enqueue(tracetest.NewLaunch(queue, p.CreateKernel(p.source, name), 64), timing, waitList...)
}

func (p *program) complete(id trace.ID) {
	p.Now += 10
	p.driver.AddCompletion(id, tracetest.Completion{Queued: p.Now - 3, Start: p.Now - 2, End: p.Now - 1})
}

func (p *program) flush(queue trace.Object) {
	p.AddCall(tracetest.Call{Function: "clFlush", Args: tracetest.Args{"command_queue": queue}})
}

func newFinish(queue trace.Object) tracetest.Call {
	return tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": queue}}
}

func newWait(event trace.Object) tracetest.Call {
	return tracetest.Call{
		Function: "clWaitForEvents", Args: tracetest.Args{"num_events": 1, "event_list": []trace.Object{event}},
	}
}

// killInCall returns the cause of a call in which the process is killed after duration, or a zero Cause.
func (p *program) killInCall(t *testing.T, call tracetest.Call, duration time.Duration, signal string) (cause Cause) {
	t.Helper()
	id := p.BeginCall(call)
	p.Now += int64(duration)
	p.AddNote(trace.Note{Exit: &trace.Exit{Signal: signal}})
	testenv.Must(t, model.ReadFile(p.WriteFile(t), nil, func(m *model.Model) {
		for event := range m.Events() {
			if blocked, isCall := event.(*trace.Call); isCall && blocked.ID == id {
				if found := FindCause(m, blocked, p.Now); found != nil {
					cause = *found
				}
			}
		}
	}))
	return cause
}

func TestFindCause(t *testing.T) {
	for name, test := range map[string]struct {
		isOutOfOrder   bool
		run            func(*program) tracetest.Call
		code, evidence string
	}{
		"skipped commands may have ended": {false, func(p *program) tracetest.Call {
			p.launch(p.queue, "skipped", trace.Skipped)
			p.launch(p.queue, "timed", trace.Timed)
			p.launch(p.queue, "later", trace.Timed)
			return newFinish(p.queue)
		}, CandidatesCause, "`skipped` on `queue#1` (call 5) and kernel `timed` on `queue#1` (call 7)."},
		"an out-of-order wait ignores other commands": {true, func(p *program) tracetest.Call {
			p.launch(p.queue, "gated", trace.Timed, p.CreateUserEvent())
			_, event := p.launch(p.queue, "awaited", trace.Timed)
			return newWait(event)
		}, RunningCause, "Kernel `awaited`"},
		"a user event behind a long queue": {false, func(p *program) tracetest.Call {
			p.launch(p.queue, "gated", trace.Skipped, p.CreateUserEvent())
			launch := tracetest.NewLaunch(p.queue, p.CreateKernel(p.source, "later"), 64)
			for range 40_000 {
				p.AddCall(launch)
			}
			return newFinish(p.queue)
		}, UserEventCause, "kernel `gated`"},
		"another thread's wait has flushed the queue": {false, func(p *program) tracetest.Call {
			other := p.CreateQueue(false)
			_, event := p.launch(other, "producer", trace.Timed)
			p.launch(p.queue, "consumer", trace.Timed, event)
			p.driver.BeginCall(newFinish(other))
			return newFinish(p.queue)
		}, RunningCause, "Kernel `producer`"},
		"the driver needs no flush": {false, func(p *program) tracetest.Call {
			other := p.CreateQueue(false)
			first, _ := p.launch(other, "first", trace.Timed)
			p.complete(first)
			_, event := p.launch(other, "producer", trace.Timed)
			p.launch(p.queue, "consumer", trace.Timed, event)
			return newFinish(p.queue)
		}, RunningCause, "`first` (call 6) is complete"},
		"a flush precedes the enqueue": {false, func(p *program) tracetest.Call {
			other := p.CreateQueue(false)
			p.flush(other)
			_, event := p.launch(other, "producer", trace.Timed)
			p.launch(p.queue, "consumer", trace.Timed, event)
			return newFinish(p.queue)
		}, UnflushedCause, "`queue#2` has not been flushed"},
		"the user event is being set": {false, func(p *program) tracetest.Call {
			gate := p.CreateUserEvent()
			p.driver.BeginCall(tracetest.NewSetUserEventStatus(gate, 0))
			return newWait(gate)
		}, "", ""},
		"a retired call may have set the user event": {false, func(p *program) tracetest.Call {
			gate := p.CreateUserEvent()
			p.driver.AddCall(tracetest.NewSetUserEventStatus(gate, 0))
			p.driver.RetireRecords()
			p.driver.CreateBuffer(1)
			return newWait(gate)
		}, "", ""},
		"a callback has not returned": {false, func(p *program) tracetest.Call {
			_, event := p.launch(p.queue, "first", trace.Timed)
			p.driver.EnterCallback(p.RegisterCallback(event))
			return newFinish(p.queue)
		}, CallbackCause, "the callback of `event#1` (registered at call 6)"},
		"a callback has returned": {false, func(p *program) tracetest.Call {
			first, event := p.launch(p.queue, "first", trace.Timed)
			registration := p.RegisterCallback(event)
			p.complete(first)
			p.driver.EnterCallback(registration)
			p.driver.LeaveCallback(registration, 0)
			return newFinish(p.queue)
		}, "", ""},
	} {
		p := newProgram(test.isOutOfOrder)
		cause := p.killInCall(t, test.run(p), time.Minute, "SIGINT")
		if cause.Code != test.code || !strings.Contains(cause.Evidence, test.evidence) {
			t.Errorf("%s: got %+v, expected code %q with %q", name, cause, test.code, test.evidence)
		}
	}
}

func TestOnlyAStalledWaitGetsAFix(t *testing.T) {
	for _, test := range []struct {
		duration time.Duration
		signal   string
		hasFix   bool
	}{{time.Minute, "SIGINT", true}, {time.Millisecond, "SIGINT", false}, {time.Minute, "SIGSEGV", false}} {
		p := newProgram(false)
		cause := p.killInCall(t, newWait(p.CreateUserEvent()), test.duration, test.signal)
		if cause.Code != UserEventCause || (cause.Fix != "") != test.hasFix {
			t.Errorf("%+v: got %+v", test, cause)
		}
	}
}

// The cause is a user event exactly if the awaited command depends on one, by wait lists and by the order of queues.
func TestUserEventIsFoundInRandomGraphs(t *testing.T) {
	type command struct {
		event trace.Object
		gates []uint64 // the unset user events that it depends on
	}
	gatedCount := 0
	for seed := range uint64(200) {
		random, p := rand.New(rand.NewPCG(seed, 0)), newProgram(false)
		queues := []trace.Object{p.queue, p.CreateQueue(false), p.CreateQueue(true)}
		var commands []command
		latestGates := make([][]uint64, len(queues))
		for range 1 + random.IntN(20) {
			queueIndex := random.IntN(len(queues))
			gates := slices.Clone(latestGates[queueIndex])
			var waitList []trace.Object
			if random.IntN(4) == 0 {
				if waitList = append(waitList, p.CreateUserEvent()); random.IntN(2) == 0 {
					p.AddCall(tracetest.NewSetUserEventStatus(waitList[0], 0))
				} else {
					gates = append(gates, waitList[0].Number)
				}
			}
			for range min(len(commands), random.IntN(3)) {
				awaited := commands[random.IntN(len(commands))]
				waitList, gates = append(waitList, awaited.event), append(gates, awaited.gates...)
			}
			_, event := p.launch(queues[queueIndex], "work", trace.Timing(random.IntN(3)), waitList...)
			if commands = append(commands, command{event, gates}); queueIndex != 2 {
				latestGates[queueIndex] = gates
			}
		}
		awaited := commands[random.IntN(len(commands))]
		cause := p.killInCall(t, newWait(awaited.event), time.Minute, "SIGINT")
		namesGate := slices.ContainsFunc(awaited.gates, func(number uint64) bool {
			return strings.Contains(cause.Evidence, fmt.Sprintf("user event `event#%d`", number))
		})
		if isGated := len(awaited.gates) > 0; isGated != (cause.Code == UserEventCause) || isGated != namesGate {
			t.Errorf("seed %d: got %+v, expected one of the user events %v", seed, cause, awaited.gates)
		} else if isGated {
			gatedCount++
		}
	}
	if gatedCount < 40 || gatedCount > 160 {
		t.Errorf("%d of 200 waits were gated, expected about half", gatedCount)
	}
}

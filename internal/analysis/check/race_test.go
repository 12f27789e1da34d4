package check

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"cltap/trace"
	"cltap/trace/tracetest"
)

// referenceCommand is a fill or a copy, with everything that finishes before it.
type referenceCommand struct {
	queueIndex, line int
	event            trace.Object
	written, read    span
	predecessors     map[*referenceCommand]bool
	isBarrier        bool
}

func addWithPredecessors(set map[*referenceCommand]bool, command *referenceCommand) {
	set[command] = true
	maps.Copy(set, command.predecessors)
}

// randomProgram writes a trace, and works out its order with sets in place of clocks.
type randomProgram struct {
	thread       *tracetest.Thread
	buffer       trace.Object
	queues       []trace.Object
	isOutOfOrder []bool
	commands     []*referenceCommand
	known        map[*referenceCommand]bool
}

const blockSize, blockCount = 16, 6

func (p *randomProgram) enqueueCommand(t *rapid.T, kind string) {
	command := &referenceCommand{
		queueIndex: rapid.IntRange(0, len(p.queues)-1).Draw(t, "queue"), line: len(p.commands) + 1,
		predecessors: maps.Clone(p.known), isBarrier: kind == "barrier",
	}
	var waitList []trace.Object
	if len(p.commands) > 0 {
		for _, other := range rapid.SliceOfN(rapid.SampledFrom(p.commands), 0, 2).Draw(t, "wait list") {
			waitList = append(waitList, other.event)
			addWithPredecessors(command.predecessors, other)
		}
	}
	followsQueue := !p.isOutOfOrder[command.queueIndex] || len(waitList) == 0 && (kind == "barrier" || kind == "marker")
	for _, other := range p.commands {
		if other.queueIndex == command.queueIndex && (followsQueue || other.isBarrier) {
			addWithPredecessors(command.predecessors, other)
		}
	}
	drawBlock := func() span { return newSpan(rapid.Uint64Range(0, blockCount-1).Draw(t, "block")*blockSize, blockSize) }
	call := tracetest.Call{Bytes: blockSize, StackNumber: p.thread.AddCallSite("main", "/program.c", command.line)}
	switch kind {
	case "fill":
		command.written = drawBlock()
		call.Function, call.Args = "clEnqueueFillBuffer", tracetest.Args{"buffer": p.buffer, "offset": command.written.start}
	case "copy":
		command.written, command.read = drawBlock(), drawBlock()
		call.Function, call.Args = "clEnqueueCopyBuffer", tracetest.Args{
			"src_buffer": p.buffer, "dst_buffer": p.buffer, "src_offset": command.read.start, "dst_offset": command.written.start,
		}
	case "barrier":
		call.Function, call.Args = "clEnqueueBarrierWithWaitList", tracetest.Args{}
	default:
		call.Function, call.Args = "clEnqueueMarkerWithWaitList", tracetest.Args{}
	}
	call.Args["command_queue"] = p.queues[command.queueIndex]
	_, command.event = p.thread.Enqueue(call, trace.Untimed, waitList...)
	p.commands = append(p.commands, command)
}

func (p *randomProgram) addStep(t *rapid.T) {
	switch kind := rapid.SampledFrom([]string{"fill", "copy", "copy", "barrier", "marker", "wait", "finish"}).Draw(t, "kind"); {
	case kind == "finish":
		index := rapid.IntRange(0, len(p.queues)-1).Draw(t, "queue")
		p.thread.Finish(p.queues[index])
		for _, command := range p.commands {
			if command.queueIndex == index {
				addWithPredecessors(p.known, command)
			}
		}
	case kind != "wait":
		p.enqueueCommand(t, kind)
	case len(p.commands) > 0:
		command := rapid.SampledFrom(p.commands).Draw(t, "command")
		p.thread.WaitForEvents(command.event)
		addWithPredecessors(p.known, command)
	}
}

// listRaces returns the lines of each racing pair, the earlier first.
func (p *randomProgram) listRaces() (races [][2]int) {
	for i, later := range p.commands {
		for _, earlier := range p.commands[:i] {
			conflicts := earlier.written.overlaps(later.written) || earlier.written.overlaps(later.read) ||
				earlier.read.overlaps(later.written)
			if conflicts && !later.predecessors[earlier] {
				races = append(races, [2]int{earlier.line, later.line})
			}
		}
	}
	return races
}

func TestRacesAgreeWithReachability(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		writer := tracetest.NewWriter()
		p := &randomProgram{thread: writer.NewThread(), known: map[*referenceCommand]bool{}}
		p.buffer = p.thread.CreateBuffer(blockSize * blockCount)
		p.isOutOfOrder = rapid.SliceOfN(rapid.Bool(), 1, 3).Draw(t, "queues")
		for _, isOutOfOrder := range p.isOutOfOrder {
			p.queues = append(p.queues, p.thread.CreateQueue(isOutOfOrder))
		}
		for range rapid.IntRange(1, 25).Draw(t, "step count") {
			p.addStep(t)
		}
		report, expected := Check([]string{writer.WriteFile(outer)}, []Code{Race}, nil), p.listRaces()
		reportedLines := map[int]bool{}
		for _, finding := range report.Findings {
			first, second := finding.Calls[0].CallSite.Line, finding.Calls[1].CallSite.Line
			if reportedLines[max(first, second)] = true; !slices.Contains(expected, [2]int{min(first, second), max(first, second)}) {
				t.Fatalf("lines %d and %d are reported, expected only %v", first, second, expected)
			}
		}
		// A command is reported with the latest of several ordered commands that it races with in the same way.
		for _, race := range expected {
			if !reportedLines[race[1]] {
				t.Fatalf("line %d is not reported, expected its race with line %d", race[1], race[0])
			}
		}
	})
}

func TestRepeatsAreGrouped(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	buffer, queues := thread.CreateBuffer(blockSize), []trace.Object{thread.CreateQueue(false), thread.CreateQueue(false)}
	sites := []uint32{writer.AddCallSite("first", "/program.c", 1), writer.AddCallSite("second", "/program.c", 2)}
	const commandCount = 50_000
	for i := range commandCount {
		thread.AddCall(tracetest.Call{
			Function: "clEnqueueFillBuffer", Args: tracetest.Args{"command_queue": queues[i%2], "buffer": buffer},
			Bytes: blockSize, StackNumber: sites[i%2],
		})
	}
	report := Check([]string{writer.WriteFile(t)}, Codes, nil)
	if len(report.Findings) != 1 || report.Findings[0].Count != commandCount-1 {
		t.Errorf("findings %+v, expected one with a count of %d", report.Findings, commandCount-1)
	}
}

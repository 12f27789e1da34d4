package report_test

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/stats"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const (
	simulatedCallTime    = 2_000  // ns
	simulatedWakeLatency = 30_000 // ns from a command's end to the return of a wait for it
	certainCommandCount  = 6      // of each size class, which are always timed
	sizeCount            = 1000
)

// simulation runs a program with one in-order queue on a virtual clock, and samples it as the
// recorder does. Unlike a real run it is deterministic, and it knows the times of skipped commands.
type simulation struct {
	*tracetest.Thread
	callbacks     *tracetest.Thread
	queue, kernel trace.Object
	random        *rand.Rand
	// period is the mean sample period. That of each command is from a half to one and a half of it.
	period uint64

	deviceEnd    int64
	countByClass map[int]int
	running      []runningCommand
	// durations and waits hold the true times of all commands.
	durations, waits stats.Histogram
}

type runningCommand struct {
	id trace.ID
	tracetest.Completion
}

func newSimulation(seed, period uint64) *simulation {
	w := tracetest.NewWriter()
	s := &simulation{
		Thread: w.NewThread(), callbacks: w.NewThread(), random: rand.New(rand.NewPCG(seed, 0)), period: period,
		countByClass: map[int]int{},
	}
	s.queue, s.kernel = s.CreateQueue(false), s.CreateKernel(s.BuildProgram("source", ""), "bump")
	return s
}

// advanceClock records the timed commands that end before the given time.
func (s *simulation) advanceClock(until int64) {
	for len(s.running) > 0 && s.running[0].End <= until {
		s.Now = s.running[0].End
		s.callbacks.AddCompletion(s.running[0].id, s.running[0].Completion)
		s.running = s.running[1:]
	}
	s.Now = until
}

func (s *simulation) addCall(call tracetest.Call, end int64) trace.ID {
	id := s.BeginCall(call)
	s.advanceClock(end - 1)
	call.Duration = 1
	s.EndCall(call)
	return id
}

// launch enqueues a kernel of 4*(sizeIndex+1) work items, which runs for meanDuration ±10%.
func (s *simulation) launch(sizeIndex int, meanDuration float64) {
	size := uint64(4 * (sizeIndex + 1))
	s.enqueue(tracetest.NewLaunch(s.queue, s.kernel, size), bits.Len64(size), meanDuration)
}

func (s *simulation) enqueue(call tracetest.Call, sizeClass int, meanDuration float64) {
	times := tracetest.Completion{Queued: s.Now, Start: max(s.Now+simulatedCallTime, s.deviceEnd)}
	times.End = times.Start + int64(meanDuration*(0.9+0.2*s.random.Float64()))
	s.deviceEnd = times.End
	s.durations.Add(times.End-times.Start, 1)
	s.waits.Add(times.Start-times.Queued, 1)

	period := uint64(1)
	if s.countByClass[sizeClass]++; s.countByClass[sizeClass] > certainCommandCount {
		period = max(s.period/2+s.random.Uint64N(s.period), 1)
	}
	call.Timing = trace.Skipped
	if s.random.Uint64N(period) == 0 {
		call.Timing, call.SamplePeriod = trace.Timed, period
	}
	if id := s.addCall(call, s.Now+simulatedCallTime); call.Timing == trace.Timed {
		s.running = append(s.running, runningCommand{id, times})
	}
}

// wait makes a call that returns when the queue is empty.
func (s *simulation) wait(call tracetest.Call) {
	s.addCall(call, max(s.Now+simulatedCallTime, s.deviceEnd+simulatedWakeLatency))
}

func (s *simulation) finishQueue() {
	s.wait(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": s.queue}})
}

func (s *simulation) buildReport(t *testing.T) *report.Report { return buildReport(t, s.WriteFile(t)) }

// runManySizes makes 50,000 launches over all sizes, whose times grow with size and drift by 30%.
func (s *simulation) runManySizes() {
	const launchCount = 50_000
	for i := range launchCount {
		sizeIndex := i % sizeCount
		s.launch(sizeIndex, (20_000+20*float64(sizeIndex))*(1+0.3*float64(i)/launchCount))
		if i%50 == 49 {
			s.finishQueue()
		}
	}
}

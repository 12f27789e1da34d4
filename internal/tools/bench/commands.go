package main

// This file checks the device records of a trace against the commands that the program enqueued.

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// The values of config.EnvDeviceTime.
const (
	deviceTimeSample = "sample"
	deviceTimeAll    = "all"
	deviceTimeOff    = "off"
)

// A commandCheck fails unless the trace in directory has the device records that are expected for
// enqueuedCount commands. It returns the number of commands that were timed.
type commandCheck func(directory string, enqueuedCount int) (timedCount int, err error)

// commandCounts summarizes the commands of a cltap trace.
type commandCounts struct {
	enqueued int // successful calls that enqueue a command
	timed    int // calls marked trace.Timed
	finished int // command records with timestamps; the reader yields at most one for a timed call
}

func countCltapCommands(directory string) (commandCounts, error) {
	var counts commandCounts
	files, err := trace.Find(directory)
	if err != nil {
		return counts, err
	}
	_, err = model.ReadFiles(files, nil, func(m *model.Model) error {
		for event := range m.Reader.Events() {
			counts.addEvent(event)
		}
		return nil
	})
	return counts, err
}

func (c *commandCounts) addEvent(event trace.Event) {
	switch event := event.(type) {
	case *trace.Call:
		if event.Function.Enqueues() && event.Status == 0 && !event.Unfinished {
			c.enqueued++
		}
		if event.Timing == trace.Timed {
			c.timed++
		}
	case *trace.Command:
		if event.Status == 0 && !event.Unfinished {
			c.finished++
		}
	}
}

// checkConsistency compares the counts with the program's, and with what deviceTime promises.
func (c *commandCounts) checkConsistency(deviceTime string, enqueuedCount int) error {
	switch {
	case c.enqueued != enqueuedCount:
		return fmt.Errorf("the trace has %d commands, expected %d", c.enqueued, enqueuedCount)
	case c.finished != c.timed:
		return fmt.Errorf("the trace has %d finished command records for %d timed calls", c.finished, c.timed)
	case deviceTime == deviceTimeAll && c.timed != enqueuedCount:
		return fmt.Errorf("device time all: %d commands are timed, expected %d", c.timed, enqueuedCount)
	case deviceTime == deviceTimeOff && c.timed != 0:
		return fmt.Errorf("device time off: %d commands are timed, expected 0", c.timed)
	case deviceTime == deviceTimeSample && c.timed == 0:
		return fmt.Errorf("device time sample: 0 of %d commands are timed, expected at least 1", enqueuedCount)
	}
	return nil
}

func newCltapCommandCheck(deviceTime string) commandCheck {
	return func(directory string, enqueuedCount int) (int, error) {
		counts, err := countCltapCommands(directory)
		if err != nil {
			return 0, err
		}
		return counts.timed, counts.checkConsistency(deviceTime, enqueuedCount)
	}
}

// CLIntercept puts the commands of queue N on the track "N.1", and calls on a track with an integer id.
var clinterceptCommandPattern = regexp.MustCompile(`^\{"ph":"X","pid":\d+,"tid":\d+\.1,`)

func checkCLInterceptCommands(directory string, enqueuedCount int) (int, error) {
	timeline, err := os.Open(filepath.Join(directory, "clintercept_trace.json"))
	if err != nil {
		return 0, err
	}
	defer timeline.Close()
	timedCount, err := countLines(timeline, clinterceptCommandPattern.Match)
	if err != nil {
		return 0, err
	}
	return timedCount, checkPeerCommandCount(timedCount, enqueuedCount)
}

// isTHAPICommand matches babeltrace2's line for a command whose end time THAPI could read.
func isTHAPICommand(line []byte) bool {
	return bytes.Contains(line, []byte("lttng_ust_opencl_profiling:event_profiling_results:")) &&
		bytes.Contains(line, []byte("end_status = 0,"))
}

func (b *bench) checkTHAPICommands(directory string, enqueuedCount int) (int, error) {
	var stderr bytes.Buffer
	printer := b.command("babeltrace2", "--clock-cycles", "--no-delta", directory)
	printer.Stderr = &stderr
	lines, err := printer.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := printer.Start(); err != nil {
		return 0, err
	}
	timedCount, readErr := countLines(lines, isTHAPICommand)
	lines.Close() // After a read error, this keeps babeltrace2 from blocking on the pipe.
	if err := errors.Join(readErr, printer.Wait()); err != nil {
		return 0, fmt.Errorf("babeltrace2: %w\n%s", err, &stderr)
	}
	return timedCount, checkPeerCommandCount(timedCount, enqueuedCount)
}

// checkPeerCommandCount accepts a peer that misses some records, since the tables show the share that
// it timed: neither has any for clEnqueueMapBuffer. No record at all means that its timing was off.
func checkPeerCommandCount(timedCount, enqueuedCount int) error {
	if timedCount < 1 || timedCount > enqueuedCount {
		return fmt.Errorf("the trace has %d device records, expected 1 to %d", timedCount, enqueuedCount)
	}
	return nil
}

func countLines(input io.Reader, matches func(line []byte) bool) (int, error) {
	const maxLineSize = 16 << 20
	scanner := bufio.NewScanner(input)
	scanner.Buffer(make([]byte, bufio.MaxScanTokenSize), maxLineSize)
	count := 0
	for scanner.Scan() {
		if matches(scanner.Bytes()) {
			count++
		}
	}
	return count, scanner.Err()
}

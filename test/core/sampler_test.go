package core

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"cltap/internal/testenv"
)

const timingCost = 25 * time.Microsecond

type command struct {
	interval time.Duration // since the command before
	kernel   int
	size     int
	duration time.Duration
}

// simulateSampling returns each command's sample period, and the elapsed time. The start time seeds the sampler.
func simulateSampling(t *testing.T, count int, getCommand func(index int) command) (periods []int, elapsed time.Duration) {
	t.Helper()
	const startTime = 1_800_000_000 * time.Second
	var input strings.Builder
	for index := range count {
		c := getCommand(index)
		elapsed += c.interval
		fmt.Fprintf(&input, "%d %d %d %d %d\n", startTime+elapsed, c.kernel, c.size, c.duration, timingCost)
	}
	for _, line := range runModule(t, "sampler", input.String()) {
		period, err := strconv.Atoi(line)
		testenv.Must(t, err)
		periods = append(periods, period)
	}
	if len(periods) != count {
		t.Fatalf("got %d periods for %d commands", len(periods), count)
	}
	return periods, elapsed
}

func makeTinyCommand(kernel, size int) command {
	return command{7 * time.Microsecond, kernel, size, 3 * time.Microsecond}
}

func TestSamplingStaysInBudgetAndIsUnbiased(t *testing.T) {
	const count = 400_000
	for name, getCommand := range map[string]func(int) command{
		"one kernel":  func(int) command { return makeTinyCommand(1, 64) },
		"1,000 sizes": func(index int) command { return makeTinyCommand(1, 1+index*7919%1000) },
		"50 kernels":  func(index int) command { return makeTinyCommand(1+index%50, 64) },
		"bursts": func(index int) command {
			c := makeTinyCommand(1, 64)
			if index%100 == 0 {
				c.interval = 15 * time.Millisecond
			}
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			periods, elapsed := simulateSampling(t, count, getCommand)
			var sampleCount, estimatedCount, variance float64
			for _, period := range periods {
				if period > 0 {
					sampleCount++
					estimatedCount += float64(period)
					variance += float64(period) * float64(period-1)
				}
			}
			if share := sampleCount * float64(timingCost) / float64(elapsed); share < 0.008 || share > 0.015 {
				t.Errorf("timing takes %.2f%% of the elapsed time, expected about 1%%", 100*share)
			}
			if math.Abs(estimatedCount-count) > 4*math.Sqrt(variance) {
				t.Errorf("the periods add up to %.0f ± %.0f, for %d commands", estimatedCount, math.Sqrt(variance), count)
			}
		})
	}
}

func TestAffordableCommandsAreAlwaysTimed(t *testing.T) {
	for name, c := range map[string]struct {
		getCommand func(int) command
		isExpected func(index int) bool
	}{
		"slow rate": {
			func(int) command { return command{3 * time.Millisecond, 1, 64, time.Microsecond} },
			func(int) bool { return true },
		},
		"long commands enqueued ahead": {
			func(int) command { return command{7 * time.Microsecond, 1, 64, 10 * time.Millisecond} },
			func(int) bool { return true },
		},
		"a rare size among tiny launches": {
			func(index int) command { return makeTinyCommand(1, 64<<(10*(index%5000/4999))) },
			func(index int) bool { return index%5000 == 4999 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			periods, _ := simulateSampling(t, 100_000, c.getCommand)
			for index, period := range periods {
				if c.isExpected(index) && period != 1 {
					t.Fatalf("command %d has period %d, expected 1", index, period)
				}
			}
		})
	}
}

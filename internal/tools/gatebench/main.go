// Command gatebench measures how often cltap diff --fail-over 10% fails an unchanged program, and how often it catches
// a kernel with 30% more work. It prints a Markdown table. Run it from the repository's root. docs/ci.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"cltap/trace"
)

const (
	runsPerBlock = 5
	// The work of the kernel `solve`, in percent.
	baselineWork, slowedWork = 100, 130
)

type benchmark struct {
	cltap, directory string
	comparisonCount  int
}

func main() {
	var b benchmark
	flag.StringVar(&b.cltap, "cltap", "build/bin/cltap", "the `path` of cltap")
	flag.StringVar(&b.directory, "directory", "build/gatebench", "`directory` for traces; those that it has are reused")
	flag.IntVar(&b.comparisonCount, "comparisons", 50, "comparisons for each cell of the table")
	workloads := flag.String("workloads", "steps,long,frames,burst", "comma-separated `names`")
	flag.Parse()
	if err := b.run(strings.Split(*workloads, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "gatebench:", err)
		os.Exit(1)
	}
}

func runCommand(arguments ...string) error {
	if output, err := exec.Command(arguments[0], arguments[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(arguments, " "), err, output)
	}
	return nil
}

func (b *benchmark) run(workloads []string) error {
	if err := os.MkdirAll(b.directory, 0o755); err != nil {
		return err
	}
	program := filepath.Join(b.directory, "workloads")
	err := runCommand("cc", "-O2", "-Iinclude", "internal/tools/gatebench/c/workloads.c", "-o", program, "-lOpenCL", "-ldl")
	if err != nil {
		return err
	}
	fmt.Println("| Workload | False alarms, 5 runs | Caught, 5 runs | False alarms, 1 run | Caught, 1 run | CPU wait |")
	fmt.Println("| --- | --- | --- | --- | --- | --- |")
	for _, workload := range workloads {
		if err := errors.Join(b.recordBlocks(program, workload), b.printRow(workload)); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) getBlockPath(workload string, index, work int) string {
	return filepath.Join(b.directory, fmt.Sprintf("%s-%d-%d", workload, index, work))
}

// recordBlocks alternates blocks of unchanged and slowed runs, so that the load can change between any two.
func (b *benchmark) recordBlocks(program, workload string) error {
	for index := range b.comparisonCount + 1 {
		for _, work := range []int{baselineWork, slowedWork} {
			path := b.getBlockPath(workload, index, work)
			if traces, _ := trace.Find(path); len(traces) == runsPerBlock {
				continue
			}
			if err := os.RemoveAll(path); err != nil {
				return err
			}
			err := runCommand(b.cltap, "run", "-o", path, "--repeat", strconv.Itoa(runsPerBlock), "--",
				program, workload, strconv.Itoa(work))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *benchmark) printRow(workload string) error {
	row := "| `" + workload + "` |"
	for _, isSingleRun := range []bool{false, true} {
		for _, work := range []int{baselineWork, slowedWork} {
			failureCount, err := b.countFailures(workload, work, isSingleRun)
			if err != nil {
				return err
			}
			row += fmt.Sprintf(" %d of %d |", failureCount, b.comparisonCount)
		}
	}
	var cpuWait, cpuTime int64
	for index := range b.comparisonCount {
		traces, _ := trace.Find(b.getBlockPath(workload, index, baselineWork)) // countFailures has read them.
		for _, path := range traces {
			if result := trace.ReadRunResult(path); result != nil {
				cpuWait, cpuTime = cpuWait+result.CPUWait, cpuTime+result.CPUTime
			}
		}
	}
	fmt.Printf("%s %.1f× |\n", row, float64(cpuWait)/float64(cpuTime))
	return nil
}

// countFailures compares each unchanged block with the next block that has the given work.
func (b *benchmark) countFailures(workload string, work int, isSingleRun bool) (failureCount int, err error) {
	for index := range b.comparisonCount {
		sides := []string{b.getBlockPath(workload, index, baselineWork), b.getBlockPath(workload, index, slowedWork)}
		if work == baselineWork {
			sides[1] = b.getBlockPath(workload, index+1, baselineWork)
		}
		for side := range sides {
			traces, err := trace.Find(sides[side])
			if err != nil {
				return 0, err
			} else if isSingleRun {
				sides[side] = traces[0]
			}
		}
		err := runCommand(b.cltap, "diff", "--fail-over", "10%", sides[0], sides[1])
		if exit, isExit := errors.AsType[*exec.ExitError](err); isExit && exit.ExitCode() == 1 {
			failureCount++
		} else if err != nil {
			return 0, err
		}
	}
	return failureCount, nil
}

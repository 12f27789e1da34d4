package launch

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cltap/trace"
)

const (
	// The interval between two polls is a tenth of the elapsed time, within these bounds.
	minUsagePollInterval = 10 * time.Millisecond
	maxUsagePollInterval = time.Second
	// A host thread and a driver's thread take turns, so the delays of two threads can add up.
	delayedThreadCount = 2
)

// UsageMonitor measures the CPU time of cltap's descendants, and how long they waited for a CPU. Linux reports the
// wait only for threads that are alive, so it is polled.
type UsageMonitor struct {
	initialCPUTime int64
	stop           chan struct{}
	cpuWait        chan int64
}

// StartUsageMonitor is called before Execute.
func StartUsageMonitor() *UsageMonitor {
	m := &UsageMonitor{initialCPUTime: getChildCPUTime(), stop: make(chan struct{}), cpuWait: make(chan int64)}
	go func() { m.cpuWait <- m.pollCPUWait() }()
	return m
}

// Stop returns the usage since StartUsageMonitor, without Exit.
func (m *UsageMonitor) Stop() trace.RunResult {
	close(m.stop)
	return trace.RunResult{CPUTime: getChildCPUTime() - m.initialCPUTime, CPUWait: <-m.cpuWait}
}

func getChildCPUTime() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // It fails only for invalid arguments.
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func (m *UsageMonitor) pollCPUWait() int64 {
	start, waitByThread := time.Now(), map[string]int64{}
	var pollDuration time.Duration
	for {
		interval := min(max(time.Since(start)/10, minUsagePollInterval), maxUsagePollInterval)
		select {
		case <-time.After(max(interval, 20*pollDuration)): // A program with thousands of threads is polled less often.
		case <-m.stop:
			var total int64
			for _, wait := range listLargestWaits(waitByThread) {
				total += wait
			}
			return total
		}
		pollStart := getOwnCPUTime()
		for _, child := range listChildren(listThreads(strconv.Itoa(os.Getpid()))) {
			readCPUWaits(child, waitByThread)
		}
		if largest := listLargestWaits(waitByThread); len(largest) > 0 {
			maps.DeleteFunc(waitByThread, func(_ string, wait int64) bool { return wait < largest[0] })
		}
		pollDuration = getOwnCPUTime() - pollStart
	}
}

func getOwnCPUTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // It fails only for an invalid clock.
	return time.Duration(now.Nano())
}

// listLargestWaits returns up to delayedThreadCount waits in ascending order.
func listLargestWaits(waitByThread map[string]int64) []int64 {
	waits := slices.Sorted(maps.Values(waitByThread))
	return waits[max(len(waits)-delayedThreadCount, 0):]
}

// readCPUWaits updates waitByThread for a process and its descendants, any of which may end meanwhile.
func readCPUWaits(pid string, waitByThread map[string]int64) {
	threads := listThreads(pid)
	for _, thread := range threads {
		content, _ := os.ReadFile(thread + "/schedstat")
		var runTime, wait int64
		if _, err := fmt.Sscan(string(content), &runTime, &wait); err == nil {
			waitByThread[thread] = wait
		}
	}
	for _, child := range listChildren(threads) {
		readCPUWaits(child, waitByThread)
	}
}

// listThreads returns the directory in /proc of each thread of a process.
func listThreads(pid string) (directories []string) {
	parent := "/proc/" + pid + "/task/"
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		directories = append(directories, parent+entry.Name())
	}
	return directories
}

func listChildren(threads []string) (pids []string) {
	for _, thread := range threads {
		content, _ := os.ReadFile(thread + "/children")
		pids = append(pids, strings.Fields(string(content))...)
	}
	return pids
}

// isOwnFile is false for the trace of a process that changed its user, unless cltap runs as root.
func isOwnFile(path string) bool {
	var status unix.Stat_t
	return unix.Stat(path, &status) == nil && (os.Geteuid() == 0 || int(status.Uid) == os.Geteuid())
}

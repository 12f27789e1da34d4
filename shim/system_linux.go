package main

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cltap/layer"
)

// readKernelFile returns up to 1 KiB of a file, or "". It makes half as many system calls as os.ReadFile.
func readKernelFile(path string) string {
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(descriptor)
	var buffer [1024]byte
	size, _ := unix.Read(descriptor, buffer[:])
	return string(buffer[:max(size, 0)])
}

// isCycleCounterSteady reports whether the kernel keeps time with the cycle counter, which it does only if that is
// steady and the same on every core.
func isCycleCounterSteady() bool {
	return readKernelFile("/sys/devices/system/clocksource/clocksource0/current_clocksource") == "tsc\n"
}

// hasSpareThreads reports whether the limits on threads, the user's and the control group's, are high enough that
// a helper thread is unlikely to take one that the program needs.
func hasSpareThreads() bool {
	const minLimit = 512
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil && limit.Cur < minLimit {
		return false
	}
	groupLimit, err := strconv.Atoi(strings.TrimSpace(readKernelFile(findControlGroup() + "/pids.max")))
	return err != nil || groupLimit >= minLimit
}

// findControlGroup returns the directory of the process's group in the controller that limits threads.
func findControlGroup() string {
	groups, mountPoint := readKernelFile("/proc/self/cgroup"), "/sys/fs/cgroup/pids"
	_, rest, isVersion1 := strings.Cut(groups, ":pids:")
	if !isVersion1 {
		_, rest, _ = strings.Cut(groups, "0::")
		mountPoint = "/sys/fs/cgroup"
	}
	group, _, _ := strings.Cut(rest, "\n")
	return mountPoint + group
}

// getProcessStartTime returns when the process began, to the kernel's hundredth of a second.
func getProcessStartTime() int64 {
	const fieldIndex, nanosecondsPerTick = 19, 10_000_000 // The index counts from after the program's name.
	status := readKernelFile("/proc/self/stat")
	fields := strings.Fields(status[strings.LastIndexByte(status, ')')+1:])
	if len(fields) > fieldIndex {
		if ticks, err := strconv.ParseInt(fields[fieldIndex], 10, 64); err == nil && ticks > 0 {
			return min(layer.GetBootTime()+ticks*nanosecondsPerTick, layer.GetTime())
		}
	}
	return layer.GetTime()
}

// createTraceDirectory also fails if the directory exists and cannot be written.
func createTraceDirectory(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	if err := unix.Access(path, unix.W_OK|unix.X_OK); err != nil {
		return &os.PathError{Op: "write in", Path: path, Err: err}
	}
	return nil
}

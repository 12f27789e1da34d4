package main

/*
#cgo CFLAGS: -D_WIN32_WINNT=0x0a00
#include "../layer/os.h"
*/
import "C"

import (
	"os"
	"syscall"

	"cltap/layer"
)

// getVariable reads the process's environment, of which package os keeps no copy on Windows.
func getVariable(name string) string { return os.Getenv(name) }

func isCycleCounterSteady() bool { return bool(C.os_is_cycle_counter_steady()) }

// hasSpareThreads reports false: layer/os_windows.c says why there are no helper threads.
func hasSpareThreads() bool { return false }

func getProcessStartTime() int64 {
	var creationTime, unused syscall.Filetime
	process, _ := syscall.GetCurrentProcess()
	if syscall.GetProcessTimes(process, &creationTime, &unused, &unused, &unused) != nil {
		return layer.GetTime()
	}
	return min(creationTime.Nanoseconds(), layer.GetTime())
}

func createTraceDirectory(path string) error { return os.MkdirAll(path, 0o700) }

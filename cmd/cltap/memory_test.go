package main

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestMemoryLimitStaysAboveTheLiveHeap(t *testing.T) {
	limitMemory()
	live := make([]byte, 2*minMemoryLimit)
	for deadline := time.Now().Add(time.Minute); debug.SetMemoryLimit(-1) < int64(2*len(live)); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("the limit is %d with %d bytes live", debug.SetMemoryLimit(-1), len(live))
		}
	}
	runtime.KeepAlive(live)
}

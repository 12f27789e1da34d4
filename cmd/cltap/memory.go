package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// minMemoryLimit is the size past which garbage is collected sooner.
const minMemoryLimit = 128 << 20

// limitMemory sets the soft memory limit, and again after each collection. The limit stays well above the live heap,
// since a fixed one would make the collector run without a pause once a trace needs more.
func limitMemory() {
	liveHeap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(liveHeap)
	debug.SetMemoryLimit(max(minMemoryLimit, 2*int64(liveHeap[0].Value.Uint64())))
	runtime.AddCleanup(new(*byte), func(struct{}) { limitMemory() }, struct{}{})
}

var heapBallast []byte

// reserveHeap makes the garbage collector run less often while the heap is small. Each cycle scans the trace's schema,
// and a trace with many timed commands would start one every few milliseconds. The ballast is never touched.
func reserveHeap() {
	if heapBallast == nil {
		heapBallast = make([]byte, 16<<20)
	}
}

// A small library that does in Go what the shim does: it allocates and reads files.
package main

// #cgo CFLAGS: -Wall -Werror -fvisibility=hidden -fno-plt
import "C"

import (
	"os"
	"runtime"
)

var kept [][]byte

//export goProbe
func goProbe() C.int {
	for range 100 {
		data, _ := os.ReadFile("/proc/self/status")
		kept = append(kept, data)
	}
	for range 100 { // grows the heap past its first reservation
		kept = append(kept, make([]byte, 1<<20))
	}
	threads, _ := os.ReadDir("/proc/self/task")
	return C.int(runtime.GOMAXPROCS(0) + 100*(len(threads)-1))
}

func main() {}

// Shim is libcltap.so and cltap.dll: the entry points that OpenCL loaders call, and the choice of how to come between
// them and their drivers. Its Go code runs while a loader starts, and once in a forked child.
//
// Build it with internal/tools/buildlib, whose runtime has no threads and no collector. So Go code here must not start
// a goroutine, block on a channel or use a timer, and what it allocates is never freed.
package main

/*
#cgo CFLAGS: -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter -fvisibility=hidden
*/
import "C"

func main() {}

//export goPruneDirectory
func goPruneDirectory() { pruneDefaultDirectory() }

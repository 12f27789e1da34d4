// A Go program that relies on its own runtime's signals after it has called OpenCL.
package main

/*
#cgo CFLAGS: -D_GNU_SOURCE=
#cgo LDFLAGS: -lOpenCL
#include "../host.h"
*/
import "C"

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
)

func main() {
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { C.calls(25) })
	}
	group.Wait()

	// Only a preemption signal stops this loop for the collector.
	spinning := make(chan struct{})
	go func() {
		close(spinning)
		for {
		}
	}()
	<-spinning
	runtime.GC()
	runtime.GC()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	syscall.Kill(os.Getpid(), syscall.SIGTERM)
	fmt.Println(<-signals)

	defer func() { fmt.Println(recover()) }()
	var nowhere *int
	*nowhere = 1
}

// Command cmd builds libcltap.so, or cltap.dll:
//
//	go run ./internal/tools/buildlib/cmd -o build/lib/libcltap.so
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"

	"cltap/internal/tools/buildlib"
)

func main() {
	var o buildlib.Options
	flag.StringVar(&o.Out, "o", "build/lib/libcltap.so", "the library to write")
	flag.StringVar(&o.GOOS, "goos", "", "the operating system to build for: linux or windows")
	flag.StringVar(&o.GOARCH, "goarch", "", "the architecture to build for")
	flag.StringVar(&o.CC, "cc", "", "the C compiler")
	flag.StringVar(&o.Version, "version", "", "the version that traces record")
	cflags := flag.String("cflags", "", "more flags for the C compiler and the linker, such as -g")
	isInstrumentation := flag.Bool("instrumentation", false, "build libcltap-instrument.so instead")
	isPreload := flag.Bool("preload", false, "build the preloaded library instead, into the directory of -o")
	flag.Parse()
	o.CFlags = strings.Fields(*cflags)
	build := buildlib.Build
	if *isInstrumentation {
		build = buildlib.BuildInstrumentation
	} else if *isPreload {
		build = buildlib.BuildPreload
	}
	if err := build(o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

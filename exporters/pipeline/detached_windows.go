package pipeline

import (
	"context"
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"cltap/internal/config"
	"cltap/trace"
)

// Detached exports traces to wherever the OTEL_* variables say, until their processes end. It is silent unless
// something goes wrong. Exporters are not shared on Windows: this process does the work itself.
func Detached(paths []string) error {
	options := Options{Log: os.Stderr, Quiet: true, RetryTimeout: detachedRetryTimeout}
	if info, err := trace.ReadInfo(paths[0]); err != nil {
		return err
	} else if info.Process.Run == "" {
		settings, _ := config.Load(os.Getenv) // The library has reported any bad value.
		options.SpanRate = settings.SpanRate
	}
	e := New(context.Background(), options)
	if err := e.AddFromEnvironment(os.Stderr); err != nil {
		return err
	}
	return e.Follow(func() ([]string, error) { return paths, nil })
}

// getDetachedAttributes starts a process without a console, so that neither Ctrl-C nor closing the window ends it.
func getDetachedAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}

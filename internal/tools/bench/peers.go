package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// preload puts a peer, which is a libOpenCL of its own, in front of the loader: both for programs
// that link the loader and for those that open it by name.
func (b *bench) preload(folder, library string, more ...string) ([]string, error) {
	err := errors.Join(os.RemoveAll(b.path(folder)), os.Mkdir(b.path(folder), 0o700),
		os.Symlink(library, b.path(folder, "libOpenCL.so")), os.Symlink(library, b.path(folder, "libOpenCL.so.1")))
	return append(more, "LD_PRELOAD="+library, "LD_LIBRARY_PATH="+b.libraryPath(b.path(folder))), err
}

// clinterceptWith runs CLIntercept with some of its controls set.
func (b *bench) clinterceptWith(name string, controls ...string) tracer {
	if b.clintercept == "" {
		return tracer{}
	}
	return tracer{name: name, slow: true, attach: func(dir string, _ workload) (attachment, error) {
		env, err := b.preload("clintercept", b.clintercept, "CLI_OpenCLFileName="+b.loaderFile, "CLI_DumpDir="+dir, "CLI_SuppressLogging=1")
		for _, control := range controls {
			env = append(env, "CLI_"+control+"=1")
		}
		return attachment{env: env}, err
	}}
}

// clinterceptTimeline records each call's name and time, but no arguments.
func (b *bench) clinterceptTimeline(more ...string) tracer {
	t := b.clinterceptWith(clinterceptName, append(more, "ChromeCallLogging")...)
	t.check = func(dir string, functions []string, calls int) error {
		timeline, err := os.ReadFile(filepath.Join(dir, "clintercept_trace.json"))
		if err != nil {
			return err
		}
		found := 0
		for _, function := range functions {
			found += bytes.Count(timeline, []byte(`"name":"`+function))
		}
		return complete(found >= calls, found, calls)
	}
	return t
}

// thapiWith runs THAPI as its own script does: a blocking channel, with all OpenCL events on.
func (b *bench) thapiWith(events ...string) tracer {
	if b.thapi == "" {
		return tracer{}
	}
	session := filepath.Base(b.dir)
	attach := func(dir string, _ workload) (attachment, error) {
		env, err := b.preload("thapi", b.thapi, "LTTNG_UST_OPENCL_LIBOPENCL="+b.loaderFile, "LTTNG_UST_ALLOW_BLOCKING=1")
		if err := errors.Join(err, b.startLTTng()); err != nil {
			return attachment{}, err
		}
		on := []string{"--userspace", "--session", session}
		for _, args := range [][]string{
			{"create", session, "--output", dir},
			append([]string{"enable-channel", "--blocking-timeout=inf", "calls"}, on...),
			append([]string{"add-context", "--channel=calls", "-t", "vpid", "-t", "vtid"}, on...),
			append([]string{"enable-event", "--channel=calls", strings.Join(append(events, "lttng_ust_opencl:*"), ",")}, on...),
			{"start", session},
		} {
			if err := b.lttng(args...); err != nil {
				return attachment{}, err
			}
		}
		return attachment{env: env, finish: func() error { return b.lttng("destroy", session) }}, nil
	}
	return tracer{name: thapiName, slow: true, attach: attach, check: b.checkTHAPI}
}

// lttng has a time limit because it waits for good on a consumer daemon that could not start.
func (b *bench) lttng(args ...string) error {
	_, err := b.output("timeout", append([]string{"60", "lttng", "--no-sessiond"}, args...)...)
	return err
}

// startLTTng starts a session daemon that is the benchmark's own, and that ends with it.
func (b *bench) startLTTng() error {
	if b.daemon {
		return nil
	}
	ready, ended := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(ready, syscall.SIGUSR1)
	defer signal.Stop(ready)
	var printed bytes.Buffer
	ctx, stop := context.WithCancel(b.ctx)
	b.cleanups = append(b.cleanups, stop)
	daemon := exec.CommandContext(ctx, "lttng-sessiond", "--no-kernel", "--sig-parent")
	daemon.Env, daemon.Stderr, daemon.WaitDelay = b.env, &printed, 10*time.Second
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	if err := daemon.Start(); err != nil {
		return err
	}
	go func() { ended <- daemon.Wait() }()
	select {
	case err := <-ended:
		return fmt.Errorf("lttng-sessiond ended (root can have only one): %w\n%s", err, &printed)
	case <-ready:
	}
	b.daemon = true
	b.cleanups = append(b.cleanups, func() {
		stop()
		<-ended //nolint:errcheck // the daemon ends by the signal that stop sends
	})
	return nil
}

// checkTHAPI wants an entry and an exit event for each call, and none discarded.
func (b *bench) checkTHAPI(dir string, _ []string, calls int) error {
	counts, err := b.output("babeltrace2", dir, "--component=sink.utils.counter", "--params=step=+0")
	if err != nil {
		return err
	}
	match := regexp.MustCompile(`(?s)(\d+) Event message.* 0 Discarded event message`).FindStringSubmatch(counts)
	if match == nil {
		return fmt.Errorf("LTTng discarded events:\n%s", counts)
	}
	events, err := strconv.Atoi(match[1])
	return errors.Join(err, complete(events/2 >= calls, events/2, calls))
}

package replay

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxOutputSize = 16 << 10

// limitedOutput keeps the start of what is written to it.
type limitedOutput struct {
	kept        []byte
	omittedSize int
}

func (o *limitedOutput) Write(data []byte) (int, error) {
	keptSize := min(len(data), maxOutputSize-len(o.kept))
	o.kept = append(o.kept, data[:keptSize]...)
	o.omittedSize += len(data) - keptSize
	return len(data), nil
}

func (o *limitedOutput) String() string {
	kept := strings.TrimSpace(string(o.kept))
	if o.omittedSize > 0 {
		return fmt.Sprintf("%s\n… and %d more bytes", kept, o.omittedSize)
	}
	return kept
}

// workerOutcome has the latest value of each field of a worker's messages. Error is also set if it did not finish.
type workerOutcome struct {
	message
	output string
}

// runWorker serves a request in a new process. timeout bounds each of its steps. The error is for a worker that
// could not be started.
func runWorker(r *request, environment []string, timeout time.Duration) (*workerOutcome, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(r); err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var output limitedOutput
	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{workerName}, Env: environment,
		Stdin: &encoded, Stdout: &output, Stderr: &output, ExtraFiles: []*os.File{writer},
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
		WaitDelay:   time.Second, // A process that the driver started may hold the output's pipe.
	}
	runtime.LockOSThread() // Pdeathsig follows the thread that starts the process.
	defer runtime.UnlockOSThread()
	err = process.Start()
	writer.Close()
	if err != nil {
		return nil, fmt.Errorf("cannot start a worker process: %w", err)
	}

	timer := time.AfterFunc(timeout, func() {
		_ = process.Process.Kill() // It may have ended.
		reader.Close()
	})
	outcome := &workerOutcome{message: message{Step: "the loading of the driver", Trial: mainTrial}}
	for decoder := gob.NewDecoder(reader); !outcome.IsLast; timer.Reset(timeout) {
		var next message
		if decoder.Decode(&next) != nil {
			break
		}
		if next.Step == "" {
			next.Step, next.Trial = outcome.Step, outcome.Trial
		}
		next.Result = cmp.Or(next.Result, outcome.Result)
		outcome.message = next
	}
	_ = process.Wait() // ProcessState has the cause.
	hasTimedOut := !timer.Stop()
	if outcome.output = output.String(); !outcome.IsLast {
		outcome.Error = describeTermination(process.ProcessState, outcome.Step, hasTimedOut, timeout)
	}
	return outcome, nil
}

func describeTermination(state *os.ProcessState, step string, hasTimedOut bool, timeout time.Duration) string {
	switch status := state.Sys().(syscall.WaitStatus); {
	case hasTimedOut:
		return fmt.Sprintf("%s did not finish within %v (--timeout)", step, timeout)
	case status.Signaled():
		return fmt.Sprintf("the process was killed by %s during %s", unix.SignalName(status.Signal()), step)
	default:
		return fmt.Sprintf("the process exited with status %d during %s", status.ExitStatus(), step)
	}
}

package doctor

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"cltap/internal/command/doctor/causes"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/sandbox"
	"cltap/internal/command/doctor/watch"
)

// inspectorName is argv[0] of the child that examines processes with their own file system and user.
const inspectorName = "cltap-inspector"

type inspectorRequest struct {
	Root      string
	Timeout   time.Duration
	Processes []*watch.Process
	Host      causes.Host
}

func init() {
	if os.Args[0] != inspectorName {
		return
	}
	if err := serveInspectorRequest(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveInspectorRequest() error {
	var request inspectorRequest
	if err := gob.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	if err := sandbox.Enter(request.Processes[0].Directory); err != nil {
		return err
	}
	result, err := runSession(Options{Root: request.Root, Timeout: request.Timeout}, func(session *discovery.Session) (programResult, error) {
		return examineProcesses(session, request.Processes, &request.Host), nil
	})
	if err != nil {
		return err
	}
	return gob.NewEncoder(os.Stdout).Encode(result)
}

// examineInSandbox is examineProcesses for processes with another file system or user. If that
// cannot be entered, the findings follow from their calls alone.
func examineInSandbox(session *discovery.Session, processes []*watch.Process, root *sandbox.Root, host causes.Host) programResult {
	request := inspectorRequest{Root: session.Root, Timeout: session.Timeout, Processes: processes, Host: host}
	if processes[0].RootID != "" {
		request.Root, request.Host.HasOtherRoot = "/", true
	}
	result, err := runInspector(request, root)
	if err == nil {
		return result
	}
	for _, process := range processes {
		if process.CalledLibraries != nil {
			reason := fmt.Sprintf("%s has its own mount namespace or user, which the doctor could not enter: %v.", process.Executable, err)
			result.Findings = append(result.Findings, newOutcome(process, session.Timeout).ExplainUnexamined(reason)...)
		}
	}
	return result
}

func runInspector(request inspectorRequest, root *sandbox.Root) (result programResult, err error) {
	if request.Host.HasOtherRoot && root == nil {
		return result, errors.New("its root directory cannot be opened")
	}
	var input, output, messages bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(request); err != nil {
		return result, err
	}
	command := &exec.Cmd{Args: []string{inspectorName}, Env: []string{"PATH=" + os.Getenv("PATH")}, Stdin: &input, Stdout: &output, Stderr: &messages}
	if err := sandbox.Run(command, root, request.Processes[0].Credential); err != nil {
		return result, fmt.Errorf("%w%s", err, strings.TrimRight(": "+messages.String(), ": \n"))
	}
	err = gob.NewDecoder(&output).Decode(&result)
	return result, err
}

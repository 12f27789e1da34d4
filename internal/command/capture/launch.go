//go:build linux

package capture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/trace"
)

// launch is a launch that is being saved, or has been.
type launch struct {
	manifest  manifest.Manifest
	directory string
	size      int64 // an upper bound of its files
	pid       int
	callID    trace.ID

	// These are used only while the agent is connected.
	agent                   *agent
	kernel, context, device uint64
	regions                 []*region
	files                   map[string]string // the program's, by name
	hasUnsetArgument        bool
}

func (l *launch) addNote(note string) { l.manifest.Notes = append(l.manifest.Notes, note) }

func (l *launch) getTitle() string {
	return fmt.Sprintf("launch %d (%s)", l.manifest.Origin.LaunchNumber, text.Line(l.manifest.Kernel))
}

// launchEvent has the values of eventLaunch.
type launchEvent struct {
	number, lane, callIndex, queue, kernel, argumentsSize, isTask, dimensionCount uint64
	globalOffset, globalSize, localSize, usesIndirectMemory                       uint64
}

func decodeLaunchEvent(v [12]uint64) launchEvent {
	return launchEvent{v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11]}
}

// describeLaunch fills in the manifest, and writes nothing.
func (s *Session) describeLaunch(a *agent, event launchEvent) (*launch, error) {
	bound := decodeArguments(a.window[:event.argumentsSize])
	l := &launch{
		agent: a, pid: a.pid, callID: trace.ID{Lane: uint32(event.lane), Index: event.callIndex}, kernel: event.kernel,
		context: a.queryNumber("clGetCommandQueueInfo", "CL_QUEUE_CONTEXT", event.queue),
		device:  a.queryNumber("clGetCommandQueueInfo", "CL_QUEUE_DEVICE", event.queue),
		files:   map[string]string{},
		manifest: manifest.Manifest{
			Format: manifest.Format, Version: manifest.Version,
			Kernel: a.queryString("clGetKernelInfo", "CL_KERNEL_FUNCTION_NAME", event.kernel),
			Result: manifest.Result{State: manifest.Unfinished},
			Origin: manifest.Origin{Executable: getExecutableName(a.pid), LaunchNumber: event.number, CltapVersion: config.Version},
		},
	}
	if l.device == 0 {
		return l, errors.New("its command queue is invalid")
	}
	l.describeDevice()
	l.describeWorkSizes(event)
	p, err := s.programs.describe(a, a.queryNumber("clGetKernelInfo", "CL_KERNEL_PROGRAM", l.kernel), l.device)
	if err != nil {
		return l, err
	}
	l.manifest.Program, l.manifest.Notes = p.export("program", l.files)
	if event.usesIndirectMemory != 0 {
		l.addNote("the program called clSetKernelExecInfo: memory that the kernel reaches through stored pointers is not captured")
	}
	key := signatureKey{p, l.manifest.Kernel}
	parameters, isCached := s.signatures.Load(key)
	if !isCached {
		parameters = l.describeParameters(p, len(bound))
		s.signatures.Store(key, parameters)
	}
	if err := l.describeArguments(bound, parameters.([]parameter)); err != nil {
		return l, errors.Join(err, a.err)
	}
	return l, errors.Join(l.checkSize(s.options.MaxSize), a.err)
}

func (l *launch) describeDevice() {
	query := func(name string) string { return l.agent.queryString("clGetDeviceInfo", name, l.device) }
	platform := l.agent.queryNumber("clGetDeviceInfo", "CL_DEVICE_PLATFORM", l.device)
	l.manifest.Device = manifest.Device{
		Name: query("CL_DEVICE_NAME"), Version: query("CL_DEVICE_VERSION"), DriverVersion: query("CL_DRIVER_VERSION"),
		Platform: l.agent.queryString("clGetPlatformInfo", "CL_PLATFORM_NAME", platform),
	}
}

func (l *launch) describeWorkSizes(event launchEvent) {
	m := &l.manifest
	switch {
	case event.isTask != 0:
		m.GlobalSize, m.LocalSize = []uint64{1}, []uint64{1}
	case event.dimensionCount < 1 || event.dimensionCount > 3 || event.globalSize == 0:
		l.addNote(fmt.Sprintf("work_dim was %d and global_work_size was %#x", event.dimensionCount, event.globalSize))
	default:
		m.GlobalSize = l.agent.readWords(event.globalSize, event.dimensionCount)
		m.GlobalOffset = l.agent.readWords(event.globalOffset, event.dimensionCount)
		m.LocalSize = l.agent.readWords(event.localSize, event.dimensionCount)
	}
}

func (l *launch) checkSize(maxSize int64) error {
	for _, contents := range l.files {
		l.size += int64(len(contents))
	}
	for _, r := range l.regions {
		l.size += 2 * r.getSize()
	}
	if maxSize > 0 && l.size > maxSize {
		return fmt.Errorf("its program, inputs and outputs take up to %s, which exceeds --max-size %s",
			text.Bytes(uint64(l.size)), text.Bytes(uint64(maxSize)))
	}
	return nil
}

// holdObjects retains or releases what the reads need, since the program may release it once the launch is enqueued.
func (l *launch) holdObjects(verb string) {
	for _, r := range l.regions {
		if r.kind != manifest.SVMMemory {
			_ = l.agent.call("cl"+verb+"MemObject", r.handle)
		}
	}
	_ = l.agent.call("cl"+verb+"Context", l.context)
}

func (l *launch) withReader(isGated bool, use func(*memoryReader) error) error {
	queue, err := l.agent.create("clCreateCommandQueue", l.context, l.device, 0)
	if err != nil {
		return err
	}
	reader := &memoryReader{agent: l.agent, context: l.context, queue: queue, isGated: isGated}
	defer reader.close()
	return use(reader)
}

// writeManifest replaces the manifest atomically.
func (l *launch) writeManifest() error {
	encoded, err := l.manifest.Encode()
	if err != nil {
		return err
	}
	path := filepath.Join(l.directory, manifest.FileName)
	if err := os.WriteFile(path+".tmp", encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// saveInputs takes the values of EVENT_INPUTS_READY. Afterwards the directory is a valid capture.
func (l *launch) saveInputs(values [12]uint64) error {
	if status := int32(values[0]); status < 0 {
		return fmt.Errorf("the wait for its inputs ended with %s", FormatStatus(status))
	} else if status > 0 {
		return errors.New("the process exited before the commands that it waits for had completed")
	}
	if err := os.MkdirAll(l.directory, 0o700); err != nil {
		return err
	}
	for name, contents := range l.files {
		path := filepath.Join(l.directory, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600)); err != nil {
			return err
		}
	}
	err := l.withReader(values[1] != 0, func(reader *memoryReader) error {
		for index, r := range l.regions {
			if err := reader.saveInput(r, filepath.Join(l.directory, l.manifest.Memory[index].Input)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.writeManifest()
}

// saveOutputs takes the values of EVENT_LAUNCH_ENDED.
func (l *launch) saveOutputs(values [12]uint64) error {
	status, isGated, isRejected := int32(values[0]), values[1] != 0, values[2] != 0
	switch {
	case isRejected:
		l.manifest.Result = manifest.Result{State: manifest.Rejected, Status: status}
	case l.hasUnsetArgument:
		return errors.New("an argument was set by neither clSetKernelArg nor clSetKernelArgSVMPointer")
	case len(l.manifest.GlobalSize) == 0:
		return errors.New("it has no global work size")
	case status < 0:
		l.manifest.Result = manifest.Result{State: manifest.Failed, Status: status}
	case status == 0:
		err := l.withReader(isGated, l.readOutputs)
		if failure, isFailure := errors.AsType[statusError](err); isFailure {
			l.manifest.Result = manifest.Result{State: manifest.Failed, Status: failure.status}
			l.addNote("after the launch, " + failure.Error())
		} else if err != nil && !errors.Is(err, errDisconnected) {
			return err
		}
	}
	return l.writeManifest()
}

func (l *launch) readOutputs(reader *memoryReader) error {
	var names []string
	for index, r := range l.regions {
		input, output := l.manifest.Memory[index].Input, l.makeArrayName(r, "output")
		hasChanged, err := reader.saveOutput(r, filepath.Join(l.directory, input), filepath.Join(l.directory, output))
		if err != nil {
			return err
		}
		if !hasChanged {
			output = input
		}
		names = append(names, output)
	}
	for index, name := range names {
		l.manifest.Memory[index].Output = name
	}
	l.manifest.Result.State = manifest.Complete
	return nil
}

// save follows the launch from the reply to eventLaunch to its last event, which it leaves without a reply.
func (l *launch) save() error {
	l.holdObjects("Retain")
	defer l.holdObjects("Release")
	l.agent.reply(true)
	event, err := l.agent.receiveEvent()
	if err != nil {
		return fmt.Errorf("%w before its inputs were ready", err)
	}
	if err := l.saveInputs(event.Values); err != nil {
		return err
	}
	l.agent.reply(true)
	if event, err = l.agent.receiveEvent(); err != nil {
		return nil // The manifest says that the launch is unfinished.
	}
	return l.saveOutputs(event.Values)
}

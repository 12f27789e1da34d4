package replay

import (
	"encoding/gob"
	"errors"
	"os"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"cltap/internal/command/replay/driver"
	"cltap/internal/opencl/icd"
)

const (
	workerName        = "cltap-replay-worker"
	messageDescriptor = 3
)

// request is what a worker reads from its standard input. Without Result, it only lists the library's devices.
type request struct {
	Library            string
	Directory          string
	Options            RunOptions
	Code, OriginalCode *code
	Result             *Result // as far as earlier workers came
}

// trialID is an index in Result.LocalSizes, or one of the constants.
type trialID int

const (
	mainTrial     trialID = -1
	originalTrial trialID = -2
)

func (r *Result) findTrial(id trialID) *Trial {
	switch id {
	case mainTrial:
		return &r.Trial
	case originalTrial:
		return r.Original
	}
	return r.LocalSizes[id]
}

// message goes from a worker to its parent.
type message struct {
	// Step is set when the worker begins something that can crash or hang, for Trial.
	Step   string
	Trial  trialID
	Result *Result

	IsLast  bool
	Error   string
	Devices []Device
	IsSelf  bool // the library is cltap's own
}

// The worker runs during initialization, where it has the main thread, as drivers expect.
func init() {
	if os.Args[0] != workerName {
		return
	}
	unix.CloseOnExec(messageDescriptor)
	restoreDefaultSignals()
	w := &worker{messages: gob.NewEncoder(os.NewFile(messageDescriptor, "messages"))}
	last := message{IsLast: true}
	if err := w.serveRequest(&last); err != nil {
		last.Error, last.IsSelf = err.Error(), errors.Is(err, icd.ErrSelf)
	}
	callLibc("fflush", 0)
	w.send(last)
	os.Exit(0) // without the drivers' destructors
}

func callLibc(function string, arguments ...uintptr) {
	purego.SyscallN(icd.Symbol(purego.RTLD_DEFAULT, function), arguments...)
}

// restoreDefaultSignals lets a fault end the worker by its signal, with no Go traceback and no core file.
func restoreDefaultSignals() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // Lowering a limit cannot fail.
	for _, signal := range []unix.Signal{
		unix.SIGSEGV, unix.SIGBUS, unix.SIGABRT, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP, unix.SIGSYS, unix.SIGQUIT,
	} {
		callLibc("signal", uintptr(signal), 0)
	}
}

type worker struct{ messages *gob.Encoder }

func (w *worker) send(m message) {
	if w.messages.Encode(m) != nil {
		os.Exit(1) // The parent has ended.
	}
}

func (w *worker) beginStep(id trialID, step string) { w.send(message{Step: step, Trial: id}) }

func (w *worker) sendResult(result *Result) { w.send(message{Result: result}) }

// discardOutput keeps what a kernel prints from being repeated for each launch.
func (w *worker) discardOutput() {
	callLibc("fflush", 0)
	if null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_ = errors.Join(unix.Dup3(null, unix.Stdout, 0), unix.Dup3(null, unix.Stderr, 0), unix.Close(null)) // or it is repeated
	}
}

func (w *worker) serveRequest(last *message) error {
	var r request
	if err := gob.NewDecoder(os.Stdin).Decode(&r); err != nil {
		return err
	}
	if r.Result != nil {
		last.Result = r.Result
		return w.runJob(&r)
	}
	devices, err := driver.ListDevices(r.Library)
	for index, device := range devices {
		last.Devices = append(last.Devices, Device{device.Name, device.PlatformName, device.DriverVersion, r.Library, index, device.IsGPU})
	}
	return err
}

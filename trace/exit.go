package trace

import "fmt"

// An ExitKind says what ended a process, in terms that hold for every system.
type ExitKind int

// The kinds of exit.
const (
	ExitNormal      ExitKind = iota // the process chose its status
	ExitFault                       // an invalid memory access or instruction
	ExitAbort                       // the process gave up, as by abort
	ExitRequested                   // Ctrl-C, or another request to end
	ExitOtherSignal                 // any other signal or exception
)

var linuxExitKinds = map[string]ExitKind{
	"SIGSEGV": ExitFault, "SIGBUS": ExitFault, "SIGILL": ExitFault, "SIGFPE": ExitFault, "SIGABRT": ExitAbort,
	"SIGTERM": ExitRequested, "SIGINT": ExitRequested, "SIGHUP": ExitRequested,
}

// windowsStatuses lists the exit codes with which Windows itself ends a process.
var windowsStatuses = map[uint32]struct {
	name string
	kind ExitKind
}{
	0x80000002: {"STATUS_DATATYPE_MISALIGNMENT", ExitFault},
	0x80000003: {"STATUS_BREAKPOINT", ExitOtherSignal},
	0xC0000005: {"STATUS_ACCESS_VIOLATION", ExitFault},
	0xC0000006: {"STATUS_IN_PAGE_ERROR", ExitFault},
	0xC000001D: {"STATUS_ILLEGAL_INSTRUCTION", ExitFault},
	0xC000007B: {"STATUS_INVALID_IMAGE_FORMAT", ExitOtherSignal},
	0xC000008E: {"STATUS_FLOAT_DIVIDE_BY_ZERO", ExitFault},
	0xC0000090: {"STATUS_FLOAT_INVALID_OPERATION", ExitFault},
	0xC0000094: {"STATUS_INTEGER_DIVIDE_BY_ZERO", ExitFault},
	0xC0000095: {"STATUS_INTEGER_OVERFLOW", ExitFault},
	0xC0000096: {"STATUS_PRIVILEGED_INSTRUCTION", ExitFault},
	0xC00000FD: {"STATUS_STACK_OVERFLOW", ExitFault},
	0xC0000135: {"STATUS_DLL_NOT_FOUND", ExitOtherSignal},
	0xC0000139: {"STATUS_ENTRYPOINT_NOT_FOUND", ExitOtherSignal},
	0xC000013A: {"STATUS_CONTROL_C_EXIT", ExitRequested},
	0xC0000142: {"STATUS_DLL_INIT_FAILED", ExitOtherSignal},
	0xC0000374: {"STATUS_HEAP_CORRUPTION", ExitAbort},
	0xC0000409: {"STATUS_STACK_BUFFER_OVERRUN", ExitAbort}, // also for abort, and any other fast fail
}

// MakeWindowsExit describes the exit code of a Windows process. Status is signed, as cmd and PowerShell show it.
func MakeWindowsExit(code uint32) Exit {
	exit := Exit{Status: int(int32(code)), Signal: windowsStatuses[code].name}
	if isSystemError := code>>16 == 0xC000; isSystemError && exit.Signal == "" {
		exit.Signal = fmt.Sprintf("status 0x%X", code)
	}
	return exit
}

// GetKind classifies the exit. It is ExitNormal for a nil e.
func (e *Exit) GetKind() ExitKind {
	if e == nil || e.Signal == "" {
		return ExitNormal
	}
	if kind, isKnown := linuxExitKinds[e.Signal]; isKnown {
		return kind
	}
	if status, isKnown := windowsStatuses[uint32(e.Status)]; isKnown {
		return status.kind
	}
	return ExitOtherSignal
}

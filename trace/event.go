package trace

import (
	"encoding/json"
	"fmt"

	"cltap/trace/format"
)

// Event is a *Call, a *Command, a *Range, a *Note, or another record of a trace. Times are nanoseconds since the
// Unix epoch.
type Event interface{ event() }

func (*Call) event()    {}
func (*Command) event() {}
func (*Range) event()   {}
func (*Note) event()    {}
func (*Gap) event()     {}

// Process describes the traced process.
type Process struct {
	ID          string `json:"id,omitempty"` // 32 random hex digits, different for each trace file
	PID         int    `json:"pid"`
	ParentPID   int    `json:"parent_pid"`
	Name        string `json:"name"`
	Executable  string `json:"executable"`
	Host        string `json:"host"`
	Start       int64  `json:"start"`                 // when the process began
	Version     string `json:"version"`               // of the cltap that recorded it
	Run         string `json:"run,omitempty"`         // shared by the processes of one cltap run
	Job         string `json:"job,omitempty"`         // shared by the ranks of one MPI or Slurm job
	Rank        string `json:"rank,omitempty"`        // within Job
	TraceParent string `json:"traceparent,omitempty"` // TRACEPARENT, as the process got it
	TraceState  string `json:"tracestate,omitempty"`  // TRACESTATE, likewise
	Service     string `json:"service,omitempty"`     // its OTEL_SERVICE_NAME
	Resource    string `json:"resource,omitempty"`    // its OTEL_RESOURCE_ATTRIBUTES
}

// GetTitle names the process for people: "solver, pid 4021, rank 3".
func (p *Process) GetTitle() string {
	title := fmt.Sprintf("%s, pid %d", p.Name, p.PID)
	if p.Rank != "" {
		title += ", rank " + p.Rank
	}
	return title
}

// ID names a call or a range within one trace, however and whenever the trace is read. A lane
// holds the records of one thread at a time. Index counts the lane's calls and ranges from 0, in
// the order in which they began.
type ID struct {
	Lane  uint32
	Index uint64
}

// Timing says whether a Command follows for a call that enqueued one.
type Timing uint8

// The kinds of device timing.
const (
	Untimed Timing = 0              // device timing was off or impossible, or nothing was enqueued
	Timed   Timing = format.Timed   // a Command follows
	Skipped Timing = format.Skipped // left out by sampling: estimate it from its Timed repeats
)

// Call is one OpenCL call.
type Call struct {
	ID
	// Number counts the process's calls from 1, in the order in which they ended. It counts retired calls too, so
	// a call after the last Gap has the number that it would have in the whole trace.
	Number   uint64
	Function *Function
	Thread   int
	Start    int64
	End      int64 // for an Unfinished call, the last time that the trace knows of
	Status   int32 // 0 for success, and for functions that have no status
	// StackNumber is the Number of what GetStack returns, or 0.
	StackNumber uint32
	// Unfinished marks a call that had not returned when the trace ended.
	Unfinished bool
	// RecursionDepth is set for an Unfinished call that stands for so many nested calls of its function, as when
	// a driver overflows the stack.
	RecursionDepth uint64
	// Discovery marks a call that the loader made for itself while it looked for platforms.
	Discovery bool
	Timing    Timing
	// SamplePeriod is set for a Timed call: its command was selected with probability
	// 1/SamplePeriod. It is 0 in a trace of format 1, which does not record the probability.
	SamplePeriod uint64
	// Bytes is what a transfer or map moved, or what a new buffer, image or allocation holds.
	Bytes uint64
	// Freed marks a release that gave up the program's last reference to the object.
	Freed bool
	// Parent is the W3C traceparent that the thread had set through cltap.h, or "".
	Parent string
	// Range is the innermost open range of the thread, or nil. Its End is not set yet.
	Range *Range
	// UserData is for the consumer. What it stores in a Timed call, it finds again in Command.Call.
	UserData any

	entry, exit, facts []byte
	names              *names
}

// Clone returns a copy that stays valid after the reader moves on or is closed.
func (c *Call) Clone() *Call {
	// The records of most calls fit in the clone's own allocation.
	clone := &struct {
		Call
		storage [32]byte
	}{Call: *c}
	all := append(append(append(clone.storage[:0], c.entry...), c.exit...), c.facts...)
	clone.entry, all = all[:len(c.entry)], all[len(c.entry):]
	clone.exit, clone.facts = all[:len(c.exit)], all[len(c.exit):]
	return &clone.Call
}

// Command is the device's side of a Timed call. It always comes after that call.
type Command struct {
	Call  *Call  // the call that enqueued it; stays valid
	Name  string // the kernel's name, or what was done: "ReadBuffer", "MapImage", "CommandBufferKHR"
	Queue Object
	// The four times are on the host's clock, and End-Start is exactly what the device reported.
	// They are all equal if the command failed, is Unfinished, or got no times from the driver.
	Queued, Submitted, Start, End int64
	Status                        int32 // negative when the command failed
	// Unfinished marks a command whose end the trace has no record of.
	Unfinished bool
	// HasNoClock marks a command of a device whose timestamps are placeholders.
	HasNoClock bool
}

// HasTimes reports whether the device measured the command.
func (c *Command) HasTimes() bool { return !c.Unfinished && c.Status == 0 && c.Queued != c.End }

// Gap says that the size limit retired records of one lane, up to Time. Other lanes may have older events, so a
// trace is complete only from its last Gap on. It stays valid.
type Gap struct {
	Time      int64
	CallCount uint64
}

// Range is a named stretch of one thread, opened and closed through cltap.h. It stays valid.
type Range struct {
	ID
	Name       string
	Thread     int
	Start, End int64
	Unfinished bool
	Parent     string // as in Call
	Outer      *Range
}

// Note is something other than a call that the trace records. One of its pointers is set. It
// stays valid.
type Note struct {
	Time      int64      `json:"time"`
	Attach    *Attach    `json:"attach,omitempty"`
	Vendor    *Vendor    `json:"vendor,omitempty"`
	Exit      *Exit      `json:"exit,omitempty"`
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
}

// Attach says how the library came between one loader and its drivers.
type Attach struct {
	Mode   string `json:"mode"`   // "proxy", "layer", "table" or "direct"
	Loader string `json:"loader"` // the loader's path, or for "direct" the vendor library's
}

// Vendor is the loading of one vendor's driver, which began at the note's Time.
type Vendor struct {
	File      string `json:"file,omitempty"` // the .icd file, or the variable that named it
	Library   string `json:"library,omitempty"`
	Duration  int64  `json:"duration"` // 0 where the loader had loaded it already
	Platforms int    `json:"platforms"`
	Error     string `json:"error,omitempty"` // why it was skipped or failed to load
}

// Exit says how the process ended. Only cltap run knows, and only of the process that it started.
type Exit struct {
	Status int    `json:"status"`
	Signal string `json:"signal,omitempty"` // "SIGSEGV", or on Windows "STATUS_ACCESS_VIOLATION"
}

// Diagnosis is the doctor's verdict on a process that saw -1001 or CL_INVALID_PLATFORM.
type Diagnosis struct {
	Code     string          `json:"code"`
	Cause    string          `json:"cause"`
	Evidence []string        `json:"evidence,omitempty"`
	Fix      string          `json:"fix,omitempty"`
	Report   json.RawMessage `json:"report,omitempty"` // all that cltap doctor --json prints
}

// Losses says what a trace lacks.
type Losses struct {
	// Retired counts the oldest calls that were let go to keep the file under its size limit.
	Retired uint64
	// Dropped counts the calls that could not be written, and Reason says why.
	Dropped uint64
	Reason  string
	// Unnamed counts the kernels and devices whose names did not fit in their share of the size limit.
	Unnamed uint64
	// TooDeep counts the calls that returned while over 10,000 others were open on their thread.
	TooDeep uint64
	// CutOff marks a file that ends before its last record does.
	CutOff bool
}

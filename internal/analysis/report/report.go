// Package report adds up traces into data that says where the time went and what went wrong.
//
// Each trace is read once, in bounded memory, and the results are merged. In a Report, times
// and durations are nanoseconds, shares run from 0 to 1, and each list is ranked with its most
// important entry first. A call's number is its trace.Call.Number, as cltap show
// prints it. Text comes from the traced program as it is: whoever displays it must escape it.
package report

import (
	"fmt"
	"strings"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/model"
	"cltap/internal/analysis/stats"
	"cltap/internal/analysis/symbolize"
	"cltap/trace"
)

// Format is the version of the JSON form of a Report.
const Format = 1

// Report is what a set of traces amounts to.
type Report struct {
	Format int   `json:"format"`
	Start  int64 `json:"start_unix_ns"` // of the earliest process
	Wall   int64 `json:"wall_ns"`       // from Start to the last thing recorded
	// Window restricts all but the processes' states, their objects and memory, and Wall.
	Window model.Selection `json:"window,omitzero"`
	// Calls, Failures and HostTime cover Functions, Startup and Building.
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures"`
	HostTime int64  `json:"host_ns"`
	// PeakMemory is the highest of the processes' peaks.
	PeakMemory uint64 `json:"peak_memory_bytes"`

	// RunCount is set if the traces come from several runs, which the other fields then add up. See GroupRuns.
	RunCount          int              `json:"run_count,omitempty"`
	HasIncompleteRuns bool             `json:"incomplete_runs,omitempty"`
	Runs              []*Report        `json:"runs,omitempty"`       // see AddRuns
	RunResult         *trace.RunResult `json:"run_result,omitempty"` // of a single run

	Errors []Error  `json:"errors"`
	Advice []Advice `json:"advice"`
	// Replacements is set if the program ran under cltap run --replace.
	Replacements []Replacement `json:"replacements,omitempty"`

	Functions []Function `json:"functions"` // all but those of the next three lists
	Startup   []Function `json:"startup"`   // finding devices and making contexts
	Building  []Function `json:"building"`  // building, compiling, linking and fetching binaries
	Discovery []Function `json:"discovery"` // the loader's own calls
	Drivers   []Driver   `json:"drivers"`
	Builds    []Program  `json:"builds"`

	Kernels   []Work        `json:"kernels"`   // native kernels and command buffers too
	Transfers []Work        `json:"transfers"` // maps too
	Ranges    []Range       `json:"ranges"`    // each followed by those inside it
	CallSites []CallSite    `json:"call_sites"`
	Devices   []Device      `json:"devices"`
	Leaks     []ObjectGroup `json:"leaks"`
	Processes []Process     `json:"processes"`
}

// Latency describes a set of durations.
type Latency = stats.Latency

// Function is the host's time in one OpenCL function.
type Function struct {
	Name     string  `json:"name"`
	Calls    uint64  `json:"calls"`
	Failures uint64  `json:"failures"`
	Share    float64 `json:"share"` // of the time in its list
	// Unfinished counts the calls that had not returned. Total has what they took at least, and the rest of Latency
	// leaves them out.
	Unfinished uint64 `json:"unfinished,omitempty"`
	Latency
}

// SumFunctions returns the total calls and time of some functions.
func SumFunctions(functions []Function) (callCount uint64, time int64) {
	for _, f := range functions {
		callCount += f.Calls
		time += f.Total
	}
	return callCount, time
}

// Driver is the loading of one vendor's driver, summed over the processes.
type Driver struct {
	Name      string `json:"name"` // its library, or failing that its .icd file
	Loads     int    `json:"loads"`
	Time      int64  `json:"total_ns"` // 0 where the loader had loaded it first
	Platforms int    `json:"platforms"`
	Error     string `json:"error,omitempty"`
}

// Program is the building of one program text with one set of options.
type Program struct {
	Object    string   `json:"object"`       // the first that held it: "program#1"
	PID       int      `json:"pid"`          // of the process that had Object
	Processes int      `json:"processes"`    // how many built it
	ID        string   `json:"id,omitempty"` // the same in every run of this code with these options
	From      string   `json:"from"`         // "source", "binary", "IL", "link", or "" when not known
	Size      uint64   `json:"size_bytes"`
	Options   string   `json:"options"`
	Kernels   []string `json:"kernels"` // the first few that were made from it
	Count     uint64   `json:"count"`
	Failures  uint64   `json:"failures"`
	Time      int64    `json:"total_ns"`
	FetchTime int64    `json:"fetch_ns"` // the part of Time in which its binaries were fetched
}

// Work is the commands of one kernel, or of one kind of transfer.
type Work struct {
	Name string `json:"name"`
	// Program is the ID of a kernel's Program, if that is known.
	Program string `json:"program,omitempty"`
	// Label is Name, followed by Program if the report has several kernels of that name.
	Label     string `json:"label"`
	Count     uint64 `json:"count"`               // enqueued; always exact
	Timed     uint64 `json:"timed"`               // measured on the device
	Failed    uint64 `json:"failed"`              // enqueued, and then failed on the device or was cancelled
	Cancelled uint64 `json:"cancelled,omitempty"` // those of Failed that waited for a failed event
	// Estimated says that sampling left some commands out, and that Device and Wait cover them
	// by way of the measured commands of about the same size.
	Estimated bool `json:"estimated"`
	// Margin is half the width of a 95% confidence interval for Device.Total.
	Margin int64 `json:"margin_ns,omitempty"`
	// FirstLaunch is the part of Device.Total in first launches that took far longer than later ones, as when the
	// driver compiles. Share and the ranking leave it out.
	FirstLaunch int64   `json:"first_launch_ns,omitempty"`
	Share       float64 `json:"share"`   // of the device time in its list
	Device      Latency `json:"device"`  // from start to end; zero when Timed is
	Wait        Latency `json:"wait"`    // from being queued to the start
	HostTime    int64   `json:"host_ns"` // in the calls that enqueued them
	Bytes       uint64  `json:"bytes,omitempty"`
	// Bandwidth is in bytes for each second of device time. Maps have none.
	Bandwidth float64 `json:"bytes_per_second,omitempty"`
	Sizes     []Size  `json:"sizes,omitempty"` // of a kernel
	// Deciles has those of the measured durations, averaged over the size classes. It needs ten measurements of each.
	Deciles []int64 `json:"deciles_ns,omitempty"`
	// Resources has an element for each kind of device that ran a kernel, as far as the drivers have said.
	Resources []Resources `json:"resources,omitempty"`
	Origin
}

// Size is the launches of a kernel with one work size. A kernel with very many sizes has one Size
// with no Global, which stands for the rest.
type Size struct {
	Global []uint64 `json:"global"`
	Local  []uint64 `json:"local"` // empty where the driver chose
	Count  uint64   `json:"count"`
	Time   int64    `json:"device_ns"`
}

// Device is one process's use of one device.
type Device struct {
	Name     string `json:"name"`
	Object   string `json:"object"` // "device#1"
	PID      int    `json:"pid"`
	Commands uint64 `json:"commands"`
	Timed    uint64 `json:"timed"`
	// Busy is the time in which at least one command ran, out of the Span from the first
	// command's enqueueing to the last one's end.
	Busy      int64   `json:"busy_ns"`
	Span      int64   `json:"span_ns"`
	Share     float64 `json:"share"`
	Estimated bool    `json:"estimated"`
	// FirstLaunchWait is how long the device stood idle with the first launch of a kernel, at
	// some size, in its queue. Some drivers compile then.
	FirstLaunchWait int64 `json:"first_launch_wait_ns"`
	// NoClock says that the driver's timestamps are placeholders, so that no command has device times.
	NoClock bool `json:"no_clock,omitempty"`
}

// ObjectGroup is the objects of one kind, made by one function at one call site, that have not been released.
type ObjectGroup struct {
	Kind     string `json:"kind"`     // "mem", "event", "allocation" for SVM and USM, "" if not known
	Function string `json:"function"` // "" for those beyond the number that the model lists
	Count    uint64 `json:"count"`
	Bytes    uint64 `json:"bytes"`
	// CallSite is zero, and Stack nil, if the calls that made them have no stack or have been retired.
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	Stack    *trace.Stack    `json:"-"`
	// Caller called the function of CallSite, which is often a helper. It is zero unless all the objects have the same.
	Caller symbolize.Frame `json:"caller,omitzero"`
	// Kernels has, for the events of launches, the few kernels with the most of them.
	Kernels []string `json:"kernels,omitempty"`
	// Objects holds the largest few, and of equals the earliest.
	Objects []Object `json:"objects"`
	// History is set in Process.LiveObjects. It has the group's size at up to 32 earlier times, oldest first.
	History []GroupSize `json:"history,omitempty"`
}

// GroupSize is the size of an ObjectGroup at one time.
type GroupSize struct {
	Time  int64  `json:"time_ns"` // since the process's start
	Count uint64 `json:"count"`
	Bytes uint64 `json:"bytes"`
}

// Object is one object of an ObjectGroup.
type Object struct {
	Object string `json:"object"`
	Bytes  uint64 `json:"bytes"`
	PID    int    `json:"pid"`
	Call   uint64 `json:"call"` // that made it; 0 if the size limit has retired that call
}

// Error is the failures of one function with one status and one explanation.
type Error struct {
	Function string `json:"function"`
	Status   string `json:"status"`
	// Explanation may have several lines, as when it holds a build log.
	Explanation string `json:"explanation"`
	Count       uint64 `json:"count"`
	// OnDevice says that the call succeeded, and that the command it enqueued failed.
	OnDevice bool `json:"on_device,omitempty"`
	// InSync says that the call succeeded, and that the wait which --sync added after it failed.
	InSync bool `json:"in_sync,omitempty"`
	// Cancelled says that the command did not run, because it waited for an event that failed.
	Cancelled bool `json:"cancelled,omitempty"`
	// The first of them.
	PID  int    `json:"pid"`
	Call uint64 `json:"call"`
	Time int64  `json:"time_unix_ns"`
	Location
}

// IsQuery reports whether the function only asks for information.
func (e Error) IsQuery() bool { return strings.HasPrefix(e.Function, "clGet") }

// Advice is a pattern of calls that costs time.
type Advice struct {
	// Code is "rebuild", "wait-per-launch", "buffer-churn", "tiny-transfers", "polling", "idle-device",
	// "local-size", "blocking-transfers" or "unused-program".
	Code     string `json:"code"`
	Title    string `json:"title"`
	Evidence string `json:"evidence"` // from the process with the most at stake
	Fix      string `json:"fix"`
	AtStake  int64  `json:"at_stake_ns"` // the estimated saving, summed over Processes
	PID      int    `json:"pid"`
	// Processes counts those that have the pattern.
	Processes int `json:"processes"`
	Location
}

// Process is one traced process.
type Process struct {
	Trace    string `json:"trace"`
	PID      int    `json:"pid"`
	Name     string `json:"name"`
	Host     string `json:"host"`
	Rank     string `json:"rank,omitempty"`
	Mode     string `json:"mode"` // how cltap attached: "proxy", "layer" or "table"
	Start    int64  `json:"start_unix_ns"`
	Wall     int64  `json:"wall_ns"`
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures"`
	HostTime int64  `json:"host_ns"`
	// FirstCall is the time from Start to the program's first call. It includes the loading of
	// drivers, which in layer mode cannot be timed apart. It and PeakMemory are 0 if they are not known.
	FirstCall  int64    `json:"first_call_ns"`
	PeakMemory uint64   `json:"peak_memory_bytes"` // in buffers, images, SVM and USM at once
	Threads    []Thread `json:"threads"`

	Running   bool             `json:"running"`
	Exit      *trace.Exit      `json:"exit,omitempty"`
	Diagnosis *trace.Diagnosis `json:"diagnosis,omitempty"`
	// InCalls holds the calls that had not returned when the trace ended.
	InCalls []InCall `json:"in_calls"`
	// InCallbacks holds the program's callbacks that had not returned, if it HasStoppedEarly.
	InCallbacks []InCallback `json:"in_callbacks,omitempty"`
	// Cause is why Pending had not finished. It is set only if none of InCalls has a cause.
	Cause *explain.Cause `json:"cause,omitempty"`
	// Pending holds the commands not known to have finished, oldest first.
	Pending []Pending `json:"pending"`
	// LiveObjects is what a process that HasStoppedEarly holds. That of any other is in Report.Leaks.
	LiveObjects []ObjectGroup `json:"live_objects,omitempty"`
	Wrap        *Wrap         `json:"wrap,omitempty"`
	Notices     []string      `json:"notices"` // what the trace lacks
}

// Wrap describes a trace whose size limit has retired its oldest calls.
type Wrap struct {
	// The trace is complete from From after the process's start, and from the call numbered FirstCall.
	From         int64  `json:"from_ns"`
	FirstCall    uint64 `json:"first_call"`
	RetiredCalls uint64 `json:"retired_calls"`
	// EarlierCalls counts the calls before From that the trace still has. The totals include them.
	EarlierCalls uint64 `json:"earlier_calls"`
}

// GetTitle names the process for people.
func (p *Process) GetTitle() string {
	if p.Rank != "" {
		return fmt.Sprintf("%s (pid %d, rank %s)", p.Name, p.PID, p.Rank)
	}
	return fmt.Sprintf("%s (pid %d)", p.Name, p.PID)
}

// DescribeState returns what follows the title in a sentence: "is still running".
func (p *Process) DescribeState() string {
	switch {
	case p.Running:
		return "is still running"
	case p.Exit != nil && p.Exit.Signal != "":
		return "was killed by " + p.Exit.Signal
	case p.Exit != nil:
		return fmt.Sprintf("exited with status %d", p.Exit.Status)
	case len(p.InCalls) > 0:
		return "ended in the middle of a call"
	}
	return "ended"
}

// CountPendingKernels counts the different kernels that may have been running.
func (p *Process) CountPendingKernels() int {
	names := map[string]bool{}
	for _, pending := range p.Pending {
		if pending.Kernel {
			names[pending.Name] = true
		}
	}
	return len(names)
}

// HasStoppedEarly reports whether the process is Interrupted, or left a kernel unfinished and is not known to have
// ended well.
func (p *Process) HasStoppedEarly() bool {
	return p.Interrupted() || p.CountPendingKernels() > 0 && (p.Exit == nil || p.Exit.Status != 0)
}

// Interrupted reports whether the trace ends in mid-course: the process was killed, still runs,
// or ended inside a call.
func (p *Process) Interrupted() bool {
	return p.Running || len(p.InCalls) > 0 || p.Exit != nil && p.Exit.Signal != ""
}

// Thread is one thread's calls. In a process with very many threads, ID 0 stands for the rest.
type Thread struct {
	ID       int    `json:"id"`
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures"`
	HostTime int64  `json:"host_ns"`
	// CPUTime is what it had used by about its last timed enqueue, or 0 if it made none.
	CPUTime int64 `json:"cpu_ns,omitempty"`
}

// InCall is a call that never returned.
type InCall struct {
	Thread    int    `json:"thread"`
	Call      uint64 `json:"call"`
	Function  string `json:"function"`
	Arguments string `json:"arguments"`
	Command   string `json:"command,omitempty"` // the kernel or transfer that it was enqueueing
	Misuse    string `json:"misuse,omitempty"`  // a fault in the arguments, such as a released object
	Elapsed   int64  `json:"elapsed_ns"`        // at least
	// RecursionDepth is set if the function had called itself, to that many nested calls.
	RecursionDepth uint64 `json:"recursion_depth,omitempty"`
	// Kernel names the kernel among the arguments, unless it is the Command.
	Kernel string `json:"kernel,omitempty"`
	// Cause is why a call that waits had not returned, or nil.
	Cause *explain.Cause `json:"cause,omitempty"`
	Location
}

// Pending is the unfinished commands of one name and size on one queue.
type Pending struct {
	Name   string   `json:"name"`
	Kernel bool     `json:"kernel"`
	Global []uint64 `json:"global,omitempty"`
	Local  []uint64 `json:"local,omitempty"`
	Queue  string   `json:"queue"`
	Device string   `json:"device"`
	Count  uint64   `json:"count"`
	Call   uint64   `json:"call"` // that enqueued the first
	// State is that of the first: "running", "queued" behind something unfinished, or "" if the trace does not show it.
	State  string `json:"state,omitempty"`
	Misuse string `json:"misuse,omitempty"` // after a crash: a released buffer that the first was launched with
	Location
}

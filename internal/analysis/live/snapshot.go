// Package live follows the traces of running processes, and says what each has done over the last seconds.
//
// It starts at the tail of a large trace. A figure that the part which it has read cannot give is nil.
// Text comes from the traced program as it is: whoever displays it must escape it.
package live

import (
	"time"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/symbolize"
)

const (
	// Window is how far back rates and shares reach.
	Window = 5 * time.Second
	// BlockedThreshold is how long a call must have been in progress to count as blocked.
	BlockedThreshold = time.Second
	// maxRowCount bounds each list of a Process.
	maxRowCount = 100
)

// Snapshot is the state of the running processes at one time. Times are nanoseconds, and shares run from 0 to 1.
type Snapshot struct {
	Format    int       `json:"format"`
	Time      int64     `json:"time_unix_ns"`
	Processes []Process `json:"processes"` // by pid
	Notices   []string  `json:"notices"`   // about traces that cannot be read
}

// Process is one running process.
type Process struct {
	Trace string `json:"trace"`
	PID   int    `json:"pid"`
	Name  string `json:"name"`
	Start int64  `json:"start_unix_ns"`
	// Window is the time that the rates and shares cover.
	Window    int64   `json:"window_ns"`
	CallRate  float64 `json:"calls_per_second"`
	ErrorRate float64 `json:"errors_per_second"` // of failed calls and failed commands
	// Held is nil while the trace's earlier calls have not been read, or are retired.
	Held *Held `json:"held,omitempty"`
	// HasSkippedCalls says that Monitor.ReadHistory would read more. HistoryProgress is set while it does.
	HasSkippedCalls bool     `json:"skipped_calls"`
	HistoryProgress *float64 `json:"-"`

	Blocked   []BlockedCall `json:"blocked"` // longest first
	Devices   []Device      `json:"devices"`
	Kernels   []Kernel      `json:"kernels"`    // by device time
	CallSites []CallSite    `json:"call_sites"` // by time in calls
	Errors    []Error       `json:"errors"`     // by rate
}

// Held is the objects that a process holds, or a group of them.
type Held struct {
	Count uint64 `json:"objects"`
	Bytes uint64 `json:"bytes"`
	// These are the mean growth since the model's latest record that is at least Window old.
	CountRate float64       `json:"objects_per_second"`
	ByteRate  float64       `json:"bytes_per_second"`
	Groups    []ObjectGroup `json:"groups,omitempty"` // fastest growing first
}

// ObjectGroup is the live objects of one kind that one function created at one call site.
type ObjectGroup struct {
	Kind     string          `json:"kind"`
	Function string          `json:"function"`
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	Held
}

// BlockedCall is a call that has been in progress for BlockedThreshold.
type BlockedCall struct {
	Thread   int             `json:"thread"`
	Function string          `json:"function"`
	Elapsed  int64           `json:"elapsed_ns"`
	CallSite symbolize.Frame `json:"call_site,omitzero"`
	Cause    *explain.Cause  `json:"cause,omitempty"`
}

// DeviceTime is device time as a share of the window.
type DeviceTime struct {
	// Share is nil if the commands have no device times.
	Share       *float64 `json:"share,omitempty"`
	IsEstimated bool     `json:"estimated"`
}

// Device is a process's use of one device. Its share is the time in which at least one command ran.
type Device struct {
	Name        string  `json:"name"`
	CommandRate float64 `json:"commands_per_second"`
	DeviceTime
}

// Kernel is the launches of one kernel.
type Kernel struct {
	Label      string  `json:"label"`
	LaunchRate float64 `json:"launches_per_second"`
	DeviceTime
	MeanDuration int64 `json:"mean_ns,omitempty"`
}

// CallSite is the calls of one function from one line of the program.
type CallSite struct {
	Frame     symbolize.Frame `json:"call_site"`
	Function  string          `json:"function"`
	CallRate  float64         `json:"calls_per_second"`
	HostShare float64         `json:"host_share"` // in calls that have returned; over 1 with several threads
}

// Error is the failures of one function with one status at one call site.
type Error struct {
	Function   string          `json:"function"`
	Status     string          `json:"status"`
	IsOnDevice bool            `json:"on_device,omitempty"`
	CallSite   symbolize.Frame `json:"call_site,omitzero"`
	Rate       float64         `json:"per_second"`
}

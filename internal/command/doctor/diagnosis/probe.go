package diagnosis

import "strings"

// Device holds the properties that a driver reports for one device.
type Device struct {
	Name          string `json:"name"`
	Type          string `json:"type"` // "CPU", "GPU", "accelerator" or "custom"
	Vendor        string `json:"vendor"`
	VendorID      uint64 `json:"vendor_id"`
	Version       string `json:"version"`
	Driver        string `json:"driver"`
	Available     bool   `json:"available"`
	ComputeUnits  uint64 `json:"compute_units"`
	Memory        uint64 `json:"memory"`
	MaxAllocation uint64 `json:"max_allocation"`
	LocalMemory   uint64 `json:"local_memory"`
	MaxWorkGroup  uint64 `json:"max_work_group"`
}

// Platform is a platform and its devices.
type Platform struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Status  int32    `json:"status"` // of clGetDeviceIDs
	Devices []Device `json:"devices"`
	IsICD2  bool     `json:"icd2,omitempty"` // it implements cl_khr_icd 2.0; set only for a driver loaded alone
}

// TerminationKind is the way in which a process ended abnormally.
type TerminationKind string

// The kinds of termination.
const (
	Crash TerminationKind = "crash"
	Hang  TerminationKind = "hang"
	Exit  TerminationKind = "exit"
)

// Termination describes a process that ended before it finished discovery.
type Termination struct {
	Kind   TerminationKind `json:"how"`
	Detail string          `json:"detail"` // "SIGSEGV", "10s" or "status 3"
	Step   string          `json:"during"` // "clGetPlatformIDs"
}

// String returns a predicate, such as "was killed by SIGSEGV during clGetPlatformIDs".
func (t *Termination) String() string {
	verbs := map[TerminationKind]string{Crash: "was killed by ", Hang: "did not return within ", Exit: "exited with "}
	return verbs[t.Kind] + t.Detail + " during " + t.Step
}

// GetCode returns the code for a driver that causes this termination.
func (t *Termination) GetCode() Code {
	return map[TerminationKind]Code{Crash: DriverCrash, Hang: DriverHang, Exit: DriverExit}[t.Kind]
}

// LoadError names the loader's rule that a library breaks.
type LoadError struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}

func (e *LoadError) Error() string { return e.Reason }

// StatusPlatformNotFound is CL_PLATFORM_NOT_FOUND_KHR.
const StatusPlatformNotFound = -1001

// ProbeResult is what a child process found by loading a driver or a loader.
type ProbeResult struct {
	Platforms   []Platform   `json:"platforms"`
	Status      int32        `json:"status,omitempty"`  // of a loader's clGetPlatformIDs
	Path        string       `json:"path,omitempty"`    // of the loader that the dynamic linker chose
	Version     string       `json:"version,omitempty"` // of that loader, if it reports one
	IsSelf      bool         `json:"self,omitempty"`    // the driver is cltap's own library
	Error       *LoadError   `json:"error,omitempty"`
	Termination *Termination `json:"death,omitempty"`
	Output      string       `json:"output,omitempty"` // the end of stdout and stderr
}

// ListDevices returns the available devices of all platforms. A child that terminated abnormally has none.
func (r ProbeResult) ListDevices() (devices []Device) {
	if r.Termination != nil {
		return nil
	}
	for _, platform := range r.Platforms {
		for _, device := range platform.Devices {
			if device.Available {
				devices = append(devices, device)
			}
		}
	}
	return devices
}

// HasDevices reports whether ListDevices returns any device.
func (r ProbeResult) HasDevices() bool { return len(r.ListDevices()) > 0 }

// ListNames returns the names of the platforms.
func (r ProbeResult) ListNames() (names []string) {
	for _, platform := range r.Platforms {
		names = append(names, platform.Name)
	}
	return names
}

// Describe returns the object of the sentence "The loader lists ...".
func (r ProbeResult) Describe() string {
	switch {
	case r.Termination != nil:
		return "nothing: it " + r.Termination.String()
	case len(r.Platforms) > 0:
		return strings.Join(r.ListNames(), ", ")
	case r.Status == StatusPlatformNotFound:
		return "no platform (-1001)"
	}
	return "no platform"
}

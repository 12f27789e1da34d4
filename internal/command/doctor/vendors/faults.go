//go:build linux

package vendors

import (
	"slices"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/machine"
	"cltap/internal/opencl/icd"
)

// Symptom is the failure that a known fault explains.
type Symptom int

// The symptoms.
const (
	// NoDevice is a driver that offers no device, although its GPU, kernel module and nodes are in order.
	NoDevice Symptom = iota
	// LoaderFailure is a driver that works alone, but not through the loader.
	LoaderFailure
)

// Fault is a known defect of a driver or loader. A condition with a zero value matches anything.
type Fault struct {
	Symptom        Symptom
	Driver         *Family
	DriverVersions machine.VersionRange
	NeedsICD2      bool // the driver implements cl_khr_icd 2.0
	Loader         icd.Kind
	LoaderVersions machine.VersionRange
	KernelVersions machine.VersionRange
	DeviceIDs      [][2]uint64 // inclusive ranges of PCI device ids
	NeedsSuspend   bool        // the machine has been suspended since it started

	Code  diagnosis.Code
	Cause string
	// Variables is a workaround, as NAME=value. The fault is reported only if the workaround works.
	Variables    []string
	RootCommands []string
	Advice       string
}

// KnownFaults is searched in order.
var KnownFaults = []Fault{
	{
		Symptom: NoDevice, Driver: NVIDIA, NeedsSuspend: true,
		Code:         diagnosis.VendorFault,
		Cause:        "NVIDIA's driver offers no device, and the machine has been suspended: nvidia_uvm is known to fail after a resume.",
		RootCommands: []string{"modprobe -r nvidia_uvm", "modprobe nvidia_uvm"},
		Advice:       "First stop every program that computes on the GPU. If the module cannot be reloaded, restart the machine.",
	},
	{
		Symptom: NoDevice, Driver: IntelGPU, KernelVersions: machine.VersionRange{From: "6.8"},
		Code:      diagnosis.VendorFault,
		Cause:     "This version of Intel's driver rejects the GPU address space size that Linux reports from 6.8 on.",
		Variables: []string{"NEOReadDebugKeys=1", "OverrideGpuAddressSpace=48"},
		Advice:    "The permanent fix is a newer driver (Intel's compute runtime).",
	},
	{
		Symptom: NoDevice, Driver: ROCm, DeviceIDs: [][2]uint64{{0x67c0, 0x67ff}, {0x6980, 0x699f}},
		Code:      diagnosis.VendorFault,
		Cause:     "ROCm disables GPUs older than Vega by default, and this is a Polaris GPU.",
		Variables: []string{"ROC_ENABLE_PRE_VEGA=1"},
		Advice:    "Mesa's rusticl also supports this GPU.",
	},
	{
		Symptom: LoaderFailure, NeedsICD2: true, Loader: icd.OCLICD, LoaderVersions: machine.VersionRange{From: "2.3.3", Before: "2.3.4"},
		Code:   diagnosis.LoaderDefect,
		Cause:  "The loader, ocl-icd 2.3.3, corrupts the dispatch table of a cl_khr_icd 2.0 driver when it sorts the platforms.",
		Advice: "Update ocl-icd to 2.3.4 or later. The drivers are not at fault, and can all stay.",
	},
}

// Observation is the state that the conditions of a Fault are matched against.
type Observation struct {
	Symptom       Symptom
	Driver        *Family
	DriverVersion string
	IsICD2        bool
	Loader        icd.Kind
	LoaderVersion string
	Machine       *machine.Machine
}

// Matches reports whether all of the fault's conditions hold.
func (f Fault) Matches(o Observation) bool {
	matchesDriver := (f.Driver == nil || f.Driver == o.Driver) && f.DriverVersions.Contains(o.DriverVersion) && (!f.NeedsICD2 || o.IsICD2)
	matchesLoader := (f.Loader == "" || f.Loader == o.Loader) && f.LoaderVersions.Contains(o.LoaderVersion)
	matchesMachine := f.KernelVersions.Contains(o.Machine.Kernel) && (!f.NeedsSuspend || o.Machine.SuspendCount > 0)
	matchesDevice := f.DeviceIDs == nil || slices.ContainsFunc(o.Machine.GPUs, func(gpu machine.GPU) bool {
		return o.Driver.Supports(gpu) && slices.ContainsFunc(f.DeviceIDs, func(ids [2]uint64) bool {
			return gpu.DeviceID >= ids[0] && gpu.DeviceID <= ids[1]
		})
	})
	return f.Symptom == o.Symptom && matchesDriver && matchesLoader && matchesMachine && matchesDevice
}

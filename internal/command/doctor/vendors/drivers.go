//go:build linux

// Package vendors holds the doctor's data on particular drivers and loaders: what each driver
// needs, and the known faults.
package vendors

import (
	"path/filepath"
	"slices"

	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/machine"
)

// Family describes one vendor's driver.
type Family struct {
	Pattern      string   // of its library's file name
	FileStem     string   // the usual name of its .icd file
	VendorIDs    []uint64 // the PCI vendors whose GPUs it drives
	KernelModule string   // set only for a GPU vendor's own driver
	Nodes        []string // patterns of the device nodes that it opens
	Variables    []string // that can hide its devices
	Package      fix.Package
}

// RenderNodes is the pattern of the DRM render nodes.
const RenderNodes = "/dev/dri/renderD*"

// The families.
var (
	NVIDIA = &Family{
		Pattern: "libnvidia-opencl.so*", FileStem: "nvidia", VendorIDs: []uint64{machine.NVIDIA}, KernelModule: "nvidia",
		Nodes: []string{"/dev/nvidiactl", "/dev/nvidia[0-9]*", "/dev/nvidia-uvm"}, Variables: []string{"CUDA_VISIBLE_DEVICES"},
		Package: fix.NVIDIADriver,
	}
	ROCm = &Family{
		Pattern: "libamdocl*.so*", FileStem: "amdocl", VendorIDs: []uint64{machine.AMD}, KernelModule: "amdgpu",
		Nodes: []string{"/dev/kfd", RenderNodes}, Variables: []string{"ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "HIP_VISIBLE_DEVICES"},
		Package: fix.AMDDriver,
	}
	IntelGPU = &Family{
		Pattern: "libigdrcl*.so*", FileStem: "intel", VendorIDs: []uint64{machine.Intel}, KernelModule: "i915",
		Nodes: []string{RenderNodes}, Variables: []string{"ZE_AFFINITY_MASK"}, Package: fix.IntelDriver,
	}
	Rusticl = &Family{
		Pattern: "libRusticlOpenCL.so*", FileStem: "rusticl", VendorIDs: []uint64{machine.AMD, machine.Intel}, Nodes: []string{RenderNodes},
	}
	PoCL = &Family{Pattern: "libpocl.so*", FileStem: "pocl", Variables: []string{"POCL_DEVICES"}, Package: fix.CPUDriver}
	// Unknown is the family of any other driver.
	Unknown = &Family{}

	// Families lists each GPU vendor's own driver before the other drivers for its GPUs.
	Families = []*Family{
		NVIDIA, ROCm, IntelGPU, Rusticl,
		{Pattern: "libMesaOpenCL.so*", FileStem: "mesa", VendorIDs: []uint64{machine.AMD}, Nodes: []string{RenderNodes}},
		PoCL,
		{Pattern: "libintelocl.so*", FileStem: "intel-cpu"},
	}
)

// FindFamily returns the family of a driver that has any of the given names or paths.
func FindFamily(paths ...string) *Family {
	for _, family := range Families {
		for _, path := range paths {
			if isMatch, _ := filepath.Match(family.Pattern, filepath.Base(path)); isMatch {
				return family
			}
		}
	}
	return Unknown
}

// GetVendorFamily returns the driver of a GPU's own vendor.
func GetVendorFamily(gpu machine.GPU) *Family {
	return Families[slices.IndexFunc(Families, func(family *Family) bool { return family.Supports(gpu) })]
}

// Supports reports whether the family has drivers for a GPU's vendor.
func (f *Family) Supports(gpu machine.GPU) bool { return slices.Contains(f.VendorIDs, gpu.VendorID) }

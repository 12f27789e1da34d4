// Package icd finds and loads OpenCL drivers by the rules of a given ICD loader.
//
// The library runs this code inside other people's processes. It therefore reaches files through
// system calls alone (package os would start the network poller), starts no goroutine or timer,
// and leaves no descriptor open.
package icd

// Kind is a family of libOpenCL files that share their rules.
type Kind string

// The kinds of libOpenCL.
const (
	OCLICD  Kind = "ocl-icd"
	Khronos Kind = "khronos"
	CUDA    Kind = "cuda"
	// Direct is one vendor's own library under the loader's name. It reads no .icd file.
	Direct Kind = "vendor"
)

// SystemDir is where drivers register themselves.
const SystemDir = "/etc/OpenCL/vendors"

// Loader describes a libOpenCL file.
type Loader struct {
	Path       string `json:"path"`
	Kind       Kind   `json:"kind"`
	Layers     bool   `json:"layers"`      // it reads OPENCL_LAYERS
	Filenames  bool   `json:"filenames"`   // it reads OCL_ICD_FILENAMES
	DefaultDir string `json:"default_dir"` // the folder that it reads when no variable names one
	// NeedsSlash marks a loader that joins folder and file name with nothing between them.
	NeedsSlash bool `json:"needs_slash"`
	// IgnoresVendors marks a loader that is older than OCL_ICD_VENDORS.
	IgnoresVendors bool `json:"ignores_vendors"`
	// ICD2 marks a loader that implements cl_khr_icd 2.0, and so drops a platform that claims it
	// without all of its parts: ocl-icd from 2.3.3, and Khronos from 2025.07.22.
	ICD2 bool `json:"icd2,omitempty"`
	// ChecksUnloadable marks a loader that drops a platform if CL_PLATFORM_EXTENSIONS fails, or if it
	// lists cl_khr_icd_unloadable and CL_PLATFORM_UNLOADABLE_KHR fails: Khronos from 2026.05.29.
	ChecksUnloadable bool `json:"checks_unloadable,omitempty"`
	// AssumeICD makes Load waive the checks that OCL_ICD_ASSUME_ICD_EXTENSION waives in ocl-icd.
	// It belongs to the environment, so Identify leaves it to the caller.
	AssumeICD bool `json:"assume_icd,omitempty"`
}

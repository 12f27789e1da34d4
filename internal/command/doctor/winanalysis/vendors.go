package winanalysis

import (
	"slices"
	"strings"
)

// knownDriver describes a vendor's 64-bit driver.
type knownDriver struct {
	name      string
	pciVendor string // in the instance ID of the adapters that it serves; "" for a CPU driver
	fileNames []string
}

var knownDrivers = []knownDriver{
	{"NVIDIA's driver", "VEN_10DE", []string{"nvopencl64.dll", "nvopencl.dll"}},
	{"AMD's driver", "VEN_1002", []string{"amdocl64.dll"}},
	{"Intel's graphics driver", "VEN_8086", []string{"igdrcl64.dll", "IntelOpenCL64.dll"}},
	{"Intel's CPU runtime", "", []string{"intelocl64.dll"}},
}

// loaderCopyNames are the names under which display drivers ship the loader in the driver store.
var loaderCopyNames = []string{"OpenCL64.dll", "Intel_OpenCL_ICD64.dll", loaderName}

// findKnownDriver returns the entry for a DLL, or nil.
func findKnownDriver(path string) *knownDriver {
	for index, known := range knownDrivers {
		if slices.ContainsFunc(known.fileNames, func(name string) bool { return isSamePath(name, getBaseName(path)) }) {
			return &knownDrivers[index]
		}
	}
	return nil
}

func (k *knownDriver) isForAdapter(adapter Device) bool {
	return k != nil && k.pciVendor != "" && strings.Contains(strings.ToUpper(adapter.ID), k.pciVendor)
}

// isSameProduct reports whether two DLLs are copies or versions of one driver.
func isSameProduct(a, b string) bool {
	known := findKnownDriver(a)
	return isSamePath(getBaseName(a), getBaseName(b)) || known != nil && known == findKnownDriver(b)
}

// Package query asks a loaded driver or loader for its devices and its version. Only a probe's child process calls it.
package query

import (
	"encoding/binary"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/opencl/icd"
)

// The queries of clGetPlatformInfo.
const (
	PlatformVersion = 0x0901
	PlatformName    = 0x0902
)

const (
	deviceType          = 0x1000
	deviceVendorID      = 0x1001
	deviceComputeUnits  = 0x1002
	deviceMaxWorkGroup  = 0x1004
	deviceMaxAllocation = 0x1010
	deviceMemory        = 0x101F
	deviceLocalMemory   = 0x1023
	deviceAvailable     = 0x1027
	deviceName          = 0x102B
	deviceVendor        = 0x102C
	driverVersion       = 0x102D
	deviceVersion       = 0x102F

	allDevices = 0xFFFFFFFF
)

// GetLoaderVersion returns the version that an open loader reports, or "".
func GetLoaderVersion(handle uintptr) string {
	getAddress := icd.Symbol(handle, "clGetExtensionFunctionAddress")
	if getAddress == 0 {
		return ""
	}
	name := []byte("clGetICDLoaderInfoOCLICD\x00")
	getInfo, _, _ := purego.SyscallN(getAddress, uintptr(unsafe.Pointer(&name[0])))
	if getInfo == 0 {
		return ""
	}
	const loaderVersion = 2
	var buffer [64]byte
	purego.SyscallN(getInfo, loaderVersion, uintptr(len(buffer)), uintptr(unsafe.Pointer(&buffer)), 0)
	version, _, _ := strings.Cut(string(buffer[:]), "\x00")
	return version
}

// ListDeviceIDs calls getDeviceIDs, a clGetDeviceIDs, for all devices of a platform.
func ListDeviceIDs(getDeviceIDs, platform uintptr) (ids []uintptr, status int32) {
	var buffer [256]uintptr
	var count uint32
	result, _, _ := purego.SyscallN(getDeviceIDs, platform, allDevices, uintptr(len(buffer)),
		uintptr(unsafe.Pointer(&buffer)), uintptr(unsafe.Pointer(&count)))
	if int32(result) != 0 {
		return nil, int32(result)
	}
	return buffer[:min(int(count), len(buffer))], 0
}

// DescribeDevice reads the properties of a device. getInfo is clGetDeviceInfo, or 0.
func DescribeDevice(getInfo, id uintptr) diagnosis.Device {
	if getInfo == 0 {
		return diagnosis.Device{Available: true}
	}
	getText := func(query uint32) string {
		value, _ := icd.InfoString(getInfo, id, query)
		return value
	}
	getNumber := func(query uint32) uint64 {
		value, _ := icd.Info(getInfo, id, query)
		return binary.LittleEndian.Uint64(append(value, make([]byte, 8)...))
	}
	available, hasResult := icd.Info(getInfo, id, deviceAvailable)
	device := diagnosis.Device{
		Name: getText(deviceName), Vendor: getText(deviceVendor), VendorID: getNumber(deviceVendorID),
		Version: getText(deviceVersion), Driver: getText(driverVersion),
		Available:    !hasResult || string(available) != "\x00\x00\x00\x00",
		ComputeUnits: getNumber(deviceComputeUnits), MaxWorkGroup: getNumber(deviceMaxWorkGroup),
		Memory: getNumber(deviceMemory), MaxAllocation: getNumber(deviceMaxAllocation), LocalMemory: getNumber(deviceLocalMemory),
	}
	typeBits := getNumber(deviceType)
	for index, name := range []string{"CPU", "GPU", "accelerator", "custom"} {
		if typeBits&(2<<index) != 0 && device.Type == "" {
			device.Type = name
		}
	}
	return device
}

// Package driver calls an OpenCL driver through its dispatch table, with no ICD loader. A driver can crash or hang
// the process, so only the replay's worker uses it. Objects are released when that process ends.
package driver

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"cltap/internal/opencl/api"
	"cltap/internal/opencl/icd"
)

var getConstants = sync.OnceValue(func() map[string]int64 {
	constants := map[string]int64{}
	for _, described := range api.Types {
		for _, constant := range described.Names {
			constants[constant.Name] = constant.Value
		}
	}
	return constants
})

// getConstant takes the name of a constant in the API table.
func getConstant(name string) uintptr {
	value, exists := getConstants()[name]
	if !exists {
		panic("the API table lacks " + name)
	}
	return uintptr(value)
}

// FormatStatus returns text such as "CL_INVALID_VALUE (-30)".
func FormatStatus(status int32) string {
	for _, constant := range api.TypeNamed("status").Names {
		if constant.Value == int64(status) {
			return fmt.Sprintf("%s (%d)", constant.Name, status)
		}
	}
	return fmt.Sprintf("status %d", status)
}

func checkStatus(function string, status int32) error {
	if status != 0 {
		return fmt.Errorf("%s returned %s", function, FormatStatus(status))
	}
	return nil
}

// platform calls the functions of one platform.
type platform struct {
	icd.Platform
	vendor *icd.Vendor
}

// firstSlots has the first function of each version that added some. An older platform's table may end before it.
var firstSlots = map[string]string{
	"OpenCL 1.1": "clSetEventCallback", "OpenCL 1.2": "clCreateSubDevices",
	"OpenCL 2.0": "clCreateCommandQueueWithProperties", "OpenCL 2.1": "clCloneKernel",
}

func (p *platform) findFunction(name string) (uintptr, error) {
	slot := slices.Index(api.Dispatch, name)
	isInTable := true
	for version, firstName := range firstSlots {
		isInTable = isInTable && (p.Version >= version || slot < slices.Index(api.Dispatch, firstName))
	}
	if isInTable {
		if address := p.vendor.Function(p.Platform, name, slot); address != 0 {
			return address, nil
		}
	}
	return 0, fmt.Errorf("the platform %s (%s) lacks %s", p.Name, p.Version, name)
}

// call calls a function that returns a status.
//
//go:uintptrescapes
func (p *platform) call(name string, arguments ...uintptr) error {
	function, err := p.findFunction(name)
	if err != nil {
		return err
	}
	status, _, _ := purego.SyscallN(function, arguments...)
	return checkStatus(name, int32(status))
}

// create calls a function that returns an object. It appends errcode_ret to the arguments.
//
//go:uintptrescapes
func (p *platform) create(name string, arguments ...uintptr) (uintptr, error) {
	function, err := p.findFunction(name)
	if err != nil {
		return 0, err
	}
	var status int32
	handle := callWithStatus(function, arguments, uintptr(unsafe.Pointer(&status)))
	return handle, checkStatus(name, status)
}

// callWithStatus exists for its directive, which keeps the target of statusAddress off the movable stack.
//
//go:uintptrescapes
func callWithStatus(function uintptr, arguments []uintptr, statusAddress uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, append(arguments, statusAddress)...)
	return result
}

// query calls a clGet*Info function. It returns nil on failure.
func (p *platform) query(function, name string, objects ...uintptr) []byte {
	get := func(value []byte, size *uintptr) error {
		return p.callQuery(function, objects, getConstant(name), value, size)
	}
	var size uintptr
	if get(nil, &size) != nil || size == 0 {
		return nil
	}
	value := make([]byte, size)
	if get(value, nil) != nil {
		return nil
	}
	return value
}

// callQuery takes one object, or two.
func (p *platform) callQuery(function string, objects []uintptr, name uintptr, value []byte, size *uintptr) error {
	data, capacity := unsafe.Pointer(unsafe.SliceData(value)), uintptr(len(value))
	if len(objects) == 1 {
		return p.call(function, objects[0], name, capacity, uintptr(data), uintptr(unsafe.Pointer(size)))
	}
	return p.call(function, objects[0], objects[1], name, capacity, uintptr(data), uintptr(unsafe.Pointer(size)))
}

func decodeText(value []byte) string {
	text, _, _ := strings.Cut(string(value), "\x00")
	return strings.TrimSpace(text)
}

// decodeNumbers takes an array of 8-byte numbers, and returns at least three, with zeros for those that it lacks.
func decodeNumbers(value []byte) []uint64 {
	numbers := make([]uint64, max(len(value)/8, 3))
	for index := range len(value) / 8 {
		numbers[index] = binary.NativeEndian.Uint64(value[8*index:])
	}
	return numbers
}

func encodeText(text string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(text), 0)[0]) }

// getAddress returns nil for an empty slice.
func getAddress[T any](elements []T) unsafe.Pointer {
	if len(elements) == 0 {
		return nil
	}
	return unsafe.Pointer(&elements[0])
}

// Device is a device of a loaded driver.
type Device struct {
	Name, PlatformName, DriverVersion string
	IsGPU                             bool

	*platform
	id uintptr
}

// ListDevices loads a driver. The goroutine must be locked to its thread. The error is icd.ErrSelf for cltap's library.
func ListDevices(library string) ([]*Device, error) {
	vendor, err := icd.Load(library, icd.Loader{Kind: icd.OCLICD, AssumeICD: true})
	if err != nil {
		return nil, err
	}
	var devices []*Device
	for _, listed := range vendor.Platforms {
		p := &platform{listed, vendor}
		var ids [256]uintptr
		var count uint32
		if p.call("clGetDeviceIDs", p.ID, getConstant("CL_DEVICE_TYPE_ALL"), uintptr(len(ids)),
			uintptr(unsafe.Pointer(&ids)), uintptr(unsafe.Pointer(&count))) != nil {
			continue
		}
		for _, id := range ids[:min(int(count), len(ids))] {
			deviceType := decodeNumbers(p.query("clGetDeviceInfo", "CL_DEVICE_TYPE", id))[0]
			devices = append(devices, &Device{
				Name:          decodeText(p.query("clGetDeviceInfo", "CL_DEVICE_NAME", id)),
				PlatformName:  strings.TrimSpace(p.Name),
				DriverVersion: decodeText(p.query("clGetDeviceInfo", "CL_DRIVER_VERSION", id)),
				IsGPU:         deviceType == uint64(getConstant("CL_DEVICE_TYPE_GPU")),
				platform:      p, id: id,
			})
		}
	}
	return devices, nil
}

// Context is a context of one device, with an in-order queue. Each of its commands has finished when its call returns.
type Context struct {
	*Device
	handle, queue uintptr
}

// CreateContext creates a context, and a queue with profiling.
func (d *Device) CreateContext() (*Context, error) {
	properties := []uintptr{getConstant("CL_CONTEXT_PLATFORM"), d.ID, 0}
	handle, err := d.create("clCreateContext", uintptr(getAddress(properties)), 1, uintptr(unsafe.Pointer(&d.id)), 0, 0)
	if err != nil {
		return nil, err
	}
	queue, err := d.create("clCreateCommandQueue", handle, d.id, getConstant("CL_QUEUE_PROFILING_ENABLE"))
	return &Context{d, handle, queue}, err
}

// Finish waits until the queue is empty.
func (c *Context) Finish() error { return c.call("clFinish", c.queue) }

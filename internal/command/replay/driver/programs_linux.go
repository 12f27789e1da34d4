package driver

import (
	"errors"
	"fmt"
	"runtime"
	"time"
	"unsafe"
)

// Program is a cl_program.
type Program uintptr

// CreateProgramWithSource calls the function of that name.
func (c *Context) CreateProgramWithSource(source []byte) (Program, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	text := encodeText(string(source))
	pinner.Pin(text)
	handle, err := c.create("clCreateProgramWithSource", c.handle, 1, uintptr(unsafe.Pointer(&text)), 0)
	return Program(handle), err
}

// CreateProgramWithIL calls the function of that name.
func (c *Context) CreateProgramWithIL(il []byte) (Program, error) {
	handle, err := c.create("clCreateProgramWithIL", c.handle, uintptr(getAddress(il)), uintptr(len(il)))
	return Program(handle), err
}

// CreateProgramWithBinary calls the function of that name.
func (c *Context) CreateProgramWithBinary(binary []byte) (Program, error) {
	if len(binary) == 0 {
		return 0, errors.New("the binary is empty")
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	data, size := getAddress(binary), len(binary)
	pinner.Pin(data)
	handle, err := c.create("clCreateProgramWithBinary", c.handle, 1, uintptr(unsafe.Pointer(&c.id)),
		uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&data)), 0)
	return Program(handle), err
}

// describeBuildError adds the options and the build log to err, which may be nil.
func (c *Context) describeBuildError(err error, program Program, options string) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%w, with the options %q", err, options)
	if program == 0 {
		return err
	}
	if log := decodeText(c.query("clGetProgramBuildInfo", "CL_PROGRAM_BUILD_LOG", uintptr(program), c.id)); log != "" {
		return fmt.Errorf("%w:\n%s", err, log)
	}
	return err
}

// BuildProgram returns an error with the build log.
func (c *Context) BuildProgram(program Program, options string) error {
	err := c.call("clBuildProgram", uintptr(program), 0, 0, uintptr(encodeText(options)), 0, 0)
	return c.describeBuildError(err, program, options)
}

// CompileProgram returns an error with the build log.
func (c *Context) CompileProgram(program Program, options string) error {
	err := c.call("clCompileProgram", uintptr(program), 0, 0, uintptr(encodeText(options)), 0, 0, 0, 0, 0)
	return c.describeBuildError(err, program, options)
}

// LinkProgram returns an error with the build log.
func (c *Context) LinkProgram(inputs []Program, options string) (Program, error) {
	handle, err := c.create("clLinkProgram", c.handle, 0, 0, uintptr(encodeText(options)),
		uintptr(len(inputs)), uintptr(getAddress(inputs)), 0, 0)
	return Program(handle), c.describeBuildError(err, Program(handle), options)
}

// Kernel is a cl_kernel.
type Kernel struct {
	context *Context
	handle  uintptr
}

// CreateKernel calls the function of that name.
func (c *Context) CreateKernel(program Program, name string) (*Kernel, error) {
	handle, err := c.create("clCreateKernel", uintptr(program), uintptr(encodeText(name)))
	return &Kernel{c, handle}, err
}

// SetValue sets an argument that is passed by value.
func (k *Kernel) SetValue(index int, value []byte) error {
	return k.context.call("clSetKernelArg", k.handle, uintptr(index), uintptr(len(value)), uintptr(getAddress(value)))
}

// SetLocalSize sets an argument in local memory.
func (k *Kernel) SetLocalSize(index int, size int64) error {
	return k.context.call("clSetKernelArg", k.handle, uintptr(index), uintptr(size), 0)
}

// SetObject sets a buffer, an image, a sampler, or for 0 a null pointer.
func (k *Kernel) SetObject(index int, object Object) error {
	return k.context.call("clSetKernelArg", k.handle, uintptr(index), unsafe.Sizeof(object), uintptr(unsafe.Pointer(&object)))
}

// SetSVMPointer sets an address in an SVM allocation.
func (k *Kernel) SetSVMPointer(index int, address uintptr) error {
	return k.context.call("clSetKernelArgSVMPointer", k.handle, uintptr(index), address)
}

// Limits bounds the local sizes of a kernel on its device.
type Limits struct {
	MaxGroupSize uint64
	MaxItemSizes []uint64 // for at least three dimensions
	RequiredSize []uint64 // of reqd_work_group_size, or zeros
}

// QueryLimits asks the driver.
func (k *Kernel) QueryLimits() Limits {
	c := k.context
	return Limits{
		decodeNumbers(c.query("clGetKernelWorkGroupInfo", "CL_KERNEL_WORK_GROUP_SIZE", k.handle, c.id))[0],
		decodeNumbers(c.query("clGetDeviceInfo", "CL_DEVICE_MAX_WORK_ITEM_SIZES", c.id)),
		decodeNumbers(c.query("clGetKernelWorkGroupInfo", "CL_KERNEL_COMPILE_WORK_GROUP_SIZE", k.handle, c.id)),
	}
}

// Times are those of one launch.
type Times struct {
	Host       time.Duration // from the enqueue to the end of the wait
	Start, End uint64        // on the device's clock, or 0
}

// Launch runs the kernel and waits for it. offset and localSize may be empty.
func (k *Kernel) Launch(offset, globalSize, localSize []uint64) (Times, error) {
	c := k.context
	var event uintptr
	startTime := time.Now()
	err := c.call("clEnqueueNDRangeKernel", c.queue, k.handle, uintptr(len(globalSize)), uintptr(getAddress(offset)),
		uintptr(getAddress(globalSize)), uintptr(getAddress(localSize)), 0, 0, uintptr(unsafe.Pointer(&event)))
	if err != nil {
		return Times{}, err
	}
	err = c.Finish()
	times := Times{Host: time.Since(startTime)}
	var status int32
	_ = c.call("clGetEventInfo", event, getConstant("CL_EVENT_COMMAND_EXECUTION_STATUS"), unsafe.Sizeof(status),
		uintptr(unsafe.Pointer(&status)), 0) // A failure leaves status 0, and err decides.
	if status < 0 {
		err = fmt.Errorf("the kernel ended with %s", FormatStatus(status))
	}
	for name, timestamp := range map[string]*uint64{"CL_PROFILING_COMMAND_START": &times.Start, "CL_PROFILING_COMMAND_END": &times.End} {
		_ = c.call("clGetEventProfilingInfo", event, getConstant(name), 8, uintptr(unsafe.Pointer(timestamp)), 0) // or 0
	}
	if err != nil {
		return times, err
	}
	return times, c.call("clReleaseEvent", event)
}

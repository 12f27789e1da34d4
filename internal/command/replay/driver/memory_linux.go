package driver

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"

	"cltap/internal/command/capture/manifest"
)

// Object is a cl_mem or a cl_sampler.
type Object uintptr

const blocking = 1

// getAccessFlag takes a manifest.Argument's Access.
func getAccessFlag(access string) uintptr { return getConstant(cmp.Or(access, "CL_MEM_READ_WRITE")) }

func getManifestConstant(typeName, name string) uint32 {
	value, _ := manifest.GetConstant(typeName, name)
	return value
}

// CreateBuffer calls the function of that name.
func (c *Context) CreateBuffer(access string, size int64) (Object, error) {
	handle, err := c.create("clCreateBuffer", c.handle, getAccessFlag(access), uintptr(size), 0)
	return Object(handle), err
}

// CreateSubBuffer calls the function of that name.
func (c *Context) CreateSubBuffer(parent Object, access string, offset, size int64) (Object, error) {
	region := []int64{offset, size}
	handle, err := c.create("clCreateSubBuffer", uintptr(parent), getAccessFlag(access),
		getConstant("CL_BUFFER_CREATE_TYPE_REGION"), uintptr(getAddress(region)))
	return Object(handle), err
}

// imageDescriptor is cl_image_desc.
type imageDescriptor struct {
	imageType                                             uint32
	width, height, depth, arraySize, rowPitch, slicePitch int64
	mipLevelCount, sampleCount                            uint32
	buffer                                                Object
}

// CreateImage calls the function of that name. buffer is 0 for an image with storage of its own.
func (c *Context) CreateImage(access string, image *manifest.Image, buffer Object) (Object, error) {
	format := []uint32{
		getManifestConstant(manifest.ChannelOrders, image.ChannelOrder),
		getManifestConstant(manifest.ChannelTypes, image.ChannelType),
	}
	descriptor := &imageDescriptor{
		imageType: getManifestConstant(manifest.ImageTypes, image.Type), width: image.Width, height: image.Height,
		depth: image.Depth, arraySize: image.ArraySize, rowPitch: image.RowPitch, buffer: buffer,
	}
	handle, err := c.create("clCreateImage", c.handle, getAccessFlag(access), uintptr(getAddress(format)),
		uintptr(unsafe.Pointer(descriptor)), 0)
	if err != nil {
		return 0, fmt.Errorf("%w for %s %s", err, image.ChannelOrder, image.ChannelType)
	}
	// With a smaller pixel_size, the driver would transfer more bytes than the host memory has.
	pixelSize := decodeNumbers(c.query("clGetImageInfo", "CL_IMAGE_ELEMENT_SIZE", handle))[0]
	if pixelSize != uint64(image.PixelSize) {
		return 0, fmt.Errorf("image.pixel_size is %d, but the driver's pixels have %d bytes", image.PixelSize, pixelSize)
	}
	return Object(handle), nil
}

// CreateSampler calls the function of that name.
func (c *Context) CreateSampler(sampler *manifest.Sampler) (Object, error) {
	var isNormalized uintptr
	if sampler.HasNormalizedCoordinates {
		isNormalized = 1
	}
	handle, err := c.create("clCreateSampler", c.handle, isNormalized,
		uintptr(getManifestConstant(manifest.AddressingModes, sampler.AddressingMode)),
		uintptr(getManifestConstant(manifest.FilterModes, sampler.FilterMode)))
	return Object(handle), err
}

// AllocateSVM returns the address of coarse-grained SVM.
func (c *Context) AllocateSVM(size int64) (uintptr, error) {
	// Some drivers without SVM abort in clSVMAlloc.
	if decodeNumbers(c.query("clGetDeviceInfo", "CL_DEVICE_SVM_CAPABILITIES", c.id))[0] == 0 {
		return 0, fmt.Errorf("the device %s has no SVM", c.Name)
	}
	function, err := c.findFunction("clSVMAlloc")
	if err != nil {
		return 0, err
	}
	address, _, _ := purego.SyscallN(function, c.handle, getAccessFlag(""), uintptr(size), 0)
	if address == 0 {
		return 0, fmt.Errorf("clSVMAlloc returned NULL for %d bytes", size)
	}
	return address, nil
}

// Direction is that of a transfer between the host and the device.
type Direction string

// The directions, as in the names of the functions.
const (
	Read  Direction = "Read"
	Write Direction = "Write"
)

// TransferBuffer reads or writes len(data) bytes.
func (c *Context) TransferBuffer(direction Direction, buffer Object, offset int64, data []byte) error {
	return c.call("clEnqueue"+string(direction)+"Buffer", c.queue, uintptr(buffer), blocking, uintptr(offset),
		uintptr(len(data)), uintptr(getAddress(data)), 0, 0, 0)
}

// TransferImage reads or writes a region, whose pixels data holds without padding.
func (c *Context) TransferImage(direction Direction, image Object, origin, region [3]int64, data []byte) error {
	return c.call("clEnqueue"+string(direction)+"Image", c.queue, uintptr(image), blocking,
		uintptr(unsafe.Pointer(&origin)), uintptr(unsafe.Pointer(&region)), 0, 0, uintptr(getAddress(data)), 0, 0, 0)
}

// TransferSVM reads or writes len(data) bytes.
func (c *Context) TransferSVM(direction Direction, address uintptr, data []byte) error {
	size := uintptr(len(data))
	if direction == Read {
		return c.call("clEnqueueSVMMemcpy", c.queue, blocking, uintptr(getAddress(data)), address, size, 0, 0, 0)
	}
	return c.call("clEnqueueSVMMemcpy", c.queue, blocking, address, uintptr(getAddress(data)), size, 0, 0, 0)
}

package trace

import (
	"fmt"
	"slices"
	"strings"

	"cltap/trace/format"
)

// KernelDescription is what the driver said about a kernel when it was created. It is part of the kernel's label,
// so the size limit never retires it. It stays valid.
type KernelDescription struct {
	// ParameterCount is -1 if it is not known.
	ParameterCount int
	// Parameters has ParameterCount elements, or none if the driver does not describe them.
	Parameters []KernelParameter
	Resources  []KernelResources
	// CodeForm is "source", "binary" or "IL". If it is "", the program's code and options are not known.
	CodeForm           string
	CodeSize, CodeHash uint64
	Options            string
}

// AddressSpace is the address qualifier of a kernel's parameter.
type AddressSpace uint32

// The address spaces, with the values of CL_KERNEL_ARG_ADDRESS_QUALIFIER.
const (
	GlobalSpace   AddressSpace = 0x119B
	LocalSpace    AddressSpace = 0x119C
	ConstantSpace AddressSpace = 0x119D
	PrivateSpace  AddressSpace = 0x119E
)

// Access is the access qualifier of an image or a pipe.
type Access uint32

// The access qualifiers, with the values of CL_KERNEL_ARG_ACCESS_QUALIFIER.
const (
	ReadOnly  Access = 0x11A0
	WriteOnly Access = 0x11A1
	ReadWrite Access = 0x11A2
	NoAccess  Access = 0x11A3 // of every other type
)

// KernelParameter is the result of clGetKernelArgInfo.
type KernelParameter struct {
	Name, TypeName string
	AddressSpace   AddressSpace
	Access         Access
	IsConst        bool
}

// KernelResources is the result of clGetKernelWorkGroupInfo before any argument was set. An unknown value is -1.
type KernelResources struct {
	Device                              uint64 // its number, or 0 if the program has not been shown the device
	LocalMemory, PrivateMemory          int64  // in bytes
	PreferredMultiple, MaxWorkGroupSize int64
}

// FindResources returns the resources on the device with a number. The description may be nil.
func (d *KernelDescription) FindResources(device uint64) (resources KernelResources, isKnown bool) {
	if d == nil || len(d.Resources) == 0 {
		return resources, false
	}
	index := slices.IndexFunc(d.Resources, func(r KernelResources) bool { return r.Device == device })
	if len(d.Resources) == 1 { // A driver may list the parent in place of a sub-device.
		index = 0
	} else if index < 0 {
		return resources, false
	}
	resources = d.Resources[index]
	resources.Device = device
	return resources, true
}

// KernelDescriptionMark starts a label that holds a KernelDescription. docs/format.md has its lines.
const KernelDescriptionMark = "\xff"

// parseKernelLabel takes the text after KernelDescriptionMark. It skips the lines that it does not know.
func (n *names) parseKernelLabel(text string) (name string, d *KernelDescription) {
	d = &KernelDescription{ParameterCount: -1}
	for text != "" && !strings.HasPrefix(text, "name ") {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		switch key, value, _ := strings.Cut(line, " "); key {
		case "count":
			if _, err := fmt.Sscan(value, &d.ParameterCount); err != nil || d.ParameterCount < 0 {
				d.ParameterCount = -1
			}
		case "program":
			n.parseProgram(d, value)
		case "device":
			var r KernelResources
			_, err := fmt.Sscan(value, &r.Device, &r.LocalMemory, &r.PrivateMemory, &r.PreferredMultiple,
				&r.MaxWorkGroupSize)
			if err == nil {
				d.Resources = append(d.Resources, r)
			}
		case "parameter":
			if parameter, isValid := parseParameter(value); isValid {
				d.Parameters = append(d.Parameters, parameter)
			}
		}
	}
	if len(d.Parameters) != d.ParameterCount {
		d.Parameters = nil
	}
	return strings.TrimPrefix(text, "name "), d
}

func (n *names) parseProgram(d *KernelDescription, value string) {
	var codeLabel, optionsLabel uint64
	if _, err := fmt.Sscan(value, &codeLabel, &optionsLabel); err != nil {
		return
	}
	if _, err := fmt.Sscan(n.getLabel(codeLabel), &d.CodeForm, &d.CodeSize, &d.CodeHash); err != nil {
		d.CodeForm = ""
		return
	}
	d.Options = n.getLabel(optionsLabel)
}

func parseParameter(value string) (p KernelParameter, isValid bool) {
	const constQualifier = 1
	fields := strings.Split(value, "\t")
	if len(fields) != 3 {
		return p, false
	}
	var qualifiers uint64
	_, err := fmt.Sscan(fields[0], &p.AddressSpace, &p.Access, &qualifiers)
	p.TypeName, p.Name, p.IsConst = fields[1], fields[2], qualifiers&constQualifier != 0
	return p, err == nil
}

// GetKernelDescription returns the description of the kernel in Function.Params[index], or nil.
func (c *Call) GetKernelDescription(index int) *KernelDescription {
	code, labelNumber := c.findHandle(index)
	labels := *c.names.labels.Load()
	if c.names.kinds[code&format.KindMask].Name != "kernel" || labelNumber >= uint64(len(labels)) {
		return nil
	}
	return labels[labelNumber].kernel
}

// ArgumentSetting is the inputs of a call whose Role is RoleSetArg.
type ArgumentSetting struct {
	KernelNumber uint64 // 0 if the handle is no kernel's
	Index        uint64
	// Size is 8 for a function that takes a pointer by value.
	Size uint64
	// Form is Number for such a pointer. Otherwise it is Handle, Data, Null, or Absent for unreadable memory.
	Form    Form
	Address uint64 // of a Number
	Object  Key    // of a Handle
	Bytes   []byte // of Data; valid for as long as the call is
}

// DecodeArgumentSetting decodes (kernel, arg_index, [arg_size,] arg_value) in one pass.
func (c *Call) DecodeArgumentSetting(s *ArgumentSetting) {
	const pointerSize = 8
	*s = ArgumentSetting{}
	code, _, b := c.names.handle(c.entry)
	if c.names.kinds[code&format.KindMask].Name == "kernel" {
		s.KernelNumber = code >> format.NumberShift
	}
	s.Index, b = uvarint(b)
	s.Size, b = uvarint(b)
	if len(c.Function.Params) < 4 {
		s.Form, s.Address, s.Size = Number, s.Size, pointerSize
		return
	}
	tag, data := uvarint(b)
	switch size := (tag - format.TagData) >> 1; {
	case len(b) > 0 && tag == format.TagNull:
		s.Form = Null
	case tag < format.TagData || size > uint64(len(data)):
	case tag&1 == 0:
		s.Form, s.Bytes = Data, data[:size]
	default:
		code, _, _ = c.names.handle(data)
		s.Form, s.Object = Handle, Key{c.names.kinds[code&format.KindMask].Name, code >> format.NumberShift}
	}
}

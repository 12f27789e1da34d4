package tracetest

import (
	"fmt"

	"cltap/trace"
)

// CreateDescribedKernel creates a kernel as the recorder does whose driver describes it. ParameterCount is taken from
// Parameters, if there are any. The result's Label is the whole text of the label, and not only the name.
func (t *Thread) CreateDescribedKernel(program trace.Object, name string, d trace.KernelDescription) trace.Object {
	label := trace.KernelDescriptionMark
	if d.CodeForm != "" {
		codeLabel := t.findLabel(fmt.Sprint(d.CodeForm, " ", d.CodeSize, " ", d.CodeHash))
		label += fmt.Sprintln("program", codeLabel, t.findLabel(d.Options))
	}
	for _, r := range d.Resources {
		label += fmt.Sprintln("device", r.Device, r.LocalMemory, r.PrivateMemory, r.PreferredMultiple, r.MaxWorkGroupSize)
	}
	label += fmt.Sprintln("count", max(d.ParameterCount, len(d.Parameters)))
	for _, p := range d.Parameters {
		qualifiers := 0
		if p.IsConst {
			qualifiers = 1 // CL_KERNEL_ARG_TYPE_CONST
		}
		label += fmt.Sprintf("parameter %d %d %d\t%s\t%s\n", p.AddressSpace, p.Access, qualifiers, p.TypeName, p.Name)
	}
	kernel := t.NewObject("kernel", label+"name "+name)
	t.AddCall(Call{Function: "clCreateKernel", Args: Args{"program": program, "kernel_name": name, "result": kernel}})
	return kernel
}

// NewSetArgument describes a call of clSetKernelArg. value is a trace.Object, a []byte, or an int for that many bytes
// of local memory.
func NewSetArgument(kernel trace.Object, index int, value any) Call {
	const handleSize = 8
	args := Args{"kernel": kernel, "arg_index": index, "arg_size": handleSize, "arg_value": value}
	switch value := value.(type) {
	case []byte:
		args["arg_size"] = len(value)
	case int:
		args["arg_size"], args["arg_value"] = value, nil
	}
	return Call{Function: "clSetKernelArg", Args: args}
}

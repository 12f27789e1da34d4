package replay

import (
	"cmp"
	"fmt"
	"strings"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/text"
)

func (e *emitter) addLine(format string, arguments ...any) {
	e.Statements.WriteString(strings.TrimRight("  "+fmt.Sprintf(format, arguments...), " ") + "\n")
}

// addCreation declares a variable, and assigns it the result of a function that takes errcode_ret.
func (e *emitter) addCreation(cType, variable, format string, arguments ...any) {
	e.addLine("%s %s;", cType, variable)
	e.addLine("CREATE(%s, %s);", variable, fmt.Sprintf(format, arguments...))
}

// addStatements writes the body of the emitted program's main function. It makes the calls that launcher makes.
func (e *emitter) addStatements(loaded *code) {
	e.addCreation("cl_kernel", "kernel", "clCreateKernel, %s, kernel_name", e.addProgram(loaded, false))
	var usedIndexes []int
	for index := range e.Memory {
		if len(listSegments(&e.Manifest, index)) > 0 {
			usedIndexes = append(usedIndexes, index)
			e.addLine("")
			e.addMemory(index)
		}
	}
	e.ReadsFiles = e.ReadsFiles && len(usedIndexes) > 0
	e.addLine("")
	for index := range e.Arguments {
		e.addArgument(index, &e.Arguments[index])
	}
	e.addLine("")
	e.addLine("cl_event event;")
	e.addLine("CALL(clEnqueueNDRangeKernel, queue, kernel, %d, %s, %s, %s, 0, NULL, &event);", len(e.GlobalSize),
		formatSizeArray(e.GlobalOffset), formatSizeArray(e.GlobalSize), formatSizeArray(e.LocalSize))
	e.addLine("CALL(clWaitForEvents, 1, &event);")
	if e.Compares = e.HasOutputs && len(usedIndexes) > 0; e.Compares {
		for _, index := range usedIndexes {
			e.addLine("")
			e.addComparison(index)
		}
	}
}

func formatSizeArray[N int64 | uint64](values []N) string {
	if len(values) == 0 {
		return "NULL"
	}
	var elements []string
	for _, value := range values {
		elements = append(elements, fmt.Sprintf("%du", value))
	}
	return "((size_t[]){" + strings.Join(elements, ", ") + "})"
}

// formatConstant gives the number, since older headers lack some names.
func formatConstant(typeName, name string) string {
	value, _ := manifest.GetConstant(typeName, name)
	return fmt.Sprintf("%#x /* %s */", value, manifest.FormatConstant(typeName, value))
}

// formatAccess takes a validated manifest.Argument's Access.
func formatAccess(access string) string { return cmp.Or(access, "CL_MEM_READ_WRITE") }

// addProgram returns the name of the program's variable.
func (e *emitter) addProgram(c *code, isInput bool) string {
	var inputs []string
	for _, input := range c.Inputs {
		inputs = append(inputs, e.addProgram(input, true))
	}
	name, options := fmt.Sprintf("program_%d", e.programCount), quoteC(c.Options)
	e.programCount++
	switch c.Form {
	case linkForm:
		e.addLine("cl_int %s_status;", name)
		e.addLine("cl_program %s = clLinkProgram(context, 0, NULL, %s, %d, (cl_program[]){%s}, NULL, NULL, &%[1]s_status);",
			name, options, len(inputs), strings.Join(inputs, ", "))
		e.addLine("check_build(%s_status, %[1]s);", name)
		return name
	case sourceForm:
		e.addCreation("cl_program", name, "clCreateProgramWithSource, context, 1, (const char *[]){%s_code}, NULL", name)
	case ilForm:
		e.addCreation("cl_program", name, "clCreateProgramWithIL, context, %s_code, %d", name, len(c.Contents))
	case binaryForm:
		e.addCreation("cl_program", name, "clCreateProgramWithBinary, context, 1, &device, (size_t[]){%d}, "+
			"(const unsigned char *[]){(const unsigned char *)%s_code}, NULL", len(c.Contents), name)
	}
	e.Blobs = append(e.Blobs, blob{Name: name + "_code", contents: c.Contents})
	if !isInput {
		e.addLine("check_build(clBuildProgram(%s, 0, NULL, %s, NULL, NULL), %[1]s);", name, options)
	} else if c.Form != binaryForm {
		e.addLine("check_build(clCompileProgram(%s, 0, NULL, %s, 0, NULL, NULL, NULL, NULL), %[1]s);", name, options)
	}
	return name
}

func (e *emitter) addArray(variable, arrayName string, size int64) {
	if e.ReadsFiles {
		e.addLine("const char *%s = load_array(%s, %d);", variable, quoteC(arrayName), size)
	} else {
		e.Blobs = append(e.Blobs, blob{Name: variable, arrayName: arrayName})
	}
}

func (e *emitter) addImage(variable, access string, image *manifest.Image, buffer string) {
	e.addLine("cl_image_format %s_format = {%s, %s};", variable,
		formatConstant(manifest.ChannelOrders, image.ChannelOrder), formatConstant(manifest.ChannelTypes, image.ChannelType))
	e.addLine("cl_image_desc %s_descriptor = {.image_type = %s, .image_width = %d, .image_height = %d,",
		variable, formatConstant(manifest.ImageTypes, image.Type), image.Width, image.Height)
	e.addLine("    .image_depth = %d, .image_array_size = %d, .image_row_pitch = %d, .buffer = %s};",
		image.Depth, image.ArraySize, image.RowPitch, buffer)
	e.addCreation("cl_mem", variable, "clCreateImage, context, %s, &%s_format, &%[2]s_descriptor, NULL", formatAccess(access), variable)
}

// addTransfer takes "Read" or "Write".
func (e *emitter) addTransfer(direction string, index int, hostVariable string) {
	memory, variable := e.Memory[index], fmt.Sprintf("memory_%d", index)
	switch _, image := findMemoryUse(&e.Manifest, index); {
	case memory.Kind == manifest.BufferMemory:
		e.addLine("CALL(clEnqueue%sBuffer, queue, %s, CL_TRUE, 0, %d, %s, 0, NULL, NULL);", direction, variable, memory.Size, hostVariable)
	case memory.Kind == manifest.ImageMemory:
		region := image.GetRegion()
		e.addLine("CALL(clEnqueue%sImage, queue, %s, CL_TRUE, (size_t[3]){0}, %s, 0, 0, %s, 0, NULL, NULL);",
			direction, variable, formatSizeArray(region[:]), hostVariable)
	case direction == "Read":
		e.addLine("CALL(clEnqueueSVMMemcpy, queue, CL_TRUE, %s, %s, %d, 0, NULL, NULL);", hostVariable, variable, memory.Size)
	default:
		e.addLine("CALL(clEnqueueSVMMemcpy, queue, CL_TRUE, %s, %s, %d, 0, NULL, NULL);", variable, hostVariable, memory.Size)
	}
}

func (e *emitter) addMemory(index int) {
	memory, variable := e.Memory[index], fmt.Sprintf("memory_%d", index)
	switch access, image := findMemoryUse(&e.Manifest, index); memory.Kind {
	case manifest.BufferMemory:
		e.addCreation("cl_mem", variable, "clCreateBuffer, context, %s, %d, NULL", formatAccess(access), memory.Size)
	case manifest.SVMMemory:
		e.addLine("char *%s = check_allocation(clSVMAlloc(context, CL_MEM_READ_WRITE, %d, 0));", variable, memory.Size)
	case manifest.ImageMemory:
		e.addImage(variable, access, image, "NULL")
	}
	e.addArray(variable+"_input", memory.Input, memory.Size)
	e.addTransfer("Write", index, variable+"_input")
}

// addObject returns the name of the variable that holds a buffer, an image or a sampler.
func (e *emitter) addObject(index int, argument *manifest.Argument) (variable string) {
	if sampler := argument.Sampler; sampler != nil {
		variable = fmt.Sprintf("sampler_%d", index)
		e.addCreation("cl_sampler", variable, "clCreateSampler, context, CL_%s, %s, %s",
			strings.ToUpper(fmt.Sprint(sampler.HasNormalizedCoordinates)),
			formatConstant(manifest.AddressingModes, sampler.AddressingMode), formatConstant(manifest.FilterModes, sampler.FilterMode))
		return variable
	}
	memory := e.Memory[*argument.Memory]
	if variable = fmt.Sprintf("memory_%d", *argument.Memory); memory.Kind != manifest.BufferMemory {
		return variable
	}
	if argument.Size < memory.Size {
		parent := variable
		variable = fmt.Sprintf("sub_buffer_%d", index)
		e.addCreation("cl_mem", variable, "clCreateSubBuffer, %s, %s, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){%d, %d}",
			parent, formatAccess(argument.Access), argument.Offset, argument.Size)
	}
	if argument.Image != nil {
		buffer := variable
		variable = fmt.Sprintf("image_%d", index)
		e.addImage(variable, argument.Access, argument.Image, buffer)
	}
	return variable
}

func (e *emitter) addArgument(index int, argument *manifest.Argument) {
	switch argument.Kind {
	case manifest.UnsetArgument:
		e.addLine("// The captured program did not set argument %d.", index)
	case manifest.ValueArgument:
		bytes := strings.ReplaceAll(fmt.Sprintf("%# x", []byte(argument.Value)), " ", ", ")
		e.addLine("CALL(clSetKernelArg, kernel, %d, %d, (unsigned char[]){%s});", index, len(argument.Value), bytes)
	case manifest.LocalArgument:
		e.addLine("CALL(clSetKernelArg, kernel, %d, %d, NULL);", index, argument.Size)
	case manifest.NullArgument:
		e.addLine("CALL(clSetKernelArg, kernel, %d, sizeof(cl_mem), &(cl_mem){NULL});", index)
	case manifest.SVMArgument:
		e.addLine("CALL(clSetKernelArgSVMPointer, kernel, %d, memory_%d + %d);", index, *argument.Memory, argument.Offset)
	default:
		e.addLine("CALL(clSetKernelArg, kernel, %d, sizeof %s, &%[2]s);", index, e.addObject(index, argument))
	}
}

func (e *emitter) addComparison(index int) {
	memory := e.Memory[index]
	expected, actual := fmt.Sprintf("memory_%d_input", index), fmt.Sprintf("memory_%d_actual", index)
	if memory.Output != memory.Input {
		expected = fmt.Sprintf("memory_%d_expected", index)
		e.addArray(expected, memory.Output, memory.Size)
	}
	e.addLine("char *%s = check_allocation(malloc(%d));", actual, memory.Size)
	e.addTransfer("Read", index, actual)
	for _, s := range listSegments(&e.Manifest, index) {
		label := text.Line(formatArgument(s.argumentIndex, e.Arguments[s.argumentIndex].Name))
		e.addLine("is_different |= compare_range(%s, %s, %s, %d, %d, %d, '%c', %d, CL_%s);", quoteC(label), expected, actual,
			s.start, s.end, s.origin, s.scalar[0], s.scalar.GetSize(), strings.ToUpper(fmt.Sprint(s.hasPadding)))
	}
	e.addLine("free(%s);", actual)
}

package replay

import (
	"fmt"
	"time"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/replay/driver"
)

// launcher holds the captured arguments on a device, and launches kernels with them.
type launcher struct {
	capture  *manifest.Capture
	context  *driver.Context
	memories []*memory       // as in the manifest; nil where unused
	objects  []driver.Object // for each argument that is a buffer, an image or a sampler

	fileScratch, deviceScratch scratchBuffer
	// hasNoClock is set once the device's timestamps have proved not to measure time.
	hasNoClock  bool
	previousEnd uint64
}

func createLauncher(capture *manifest.Capture, context *driver.Context) (*launcher, error) {
	l := &launcher{capture: capture, context: context}
	for index := range capture.Memory {
		created, err := createMemory(context, &capture.Manifest, index)
		if err != nil {
			return nil, err
		}
		l.memories = append(l.memories, created)
	}
	for index := range capture.Arguments {
		object, err := l.createObject(&capture.Arguments[index])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", formatArgument(index, capture.Arguments[index].Name), err)
		}
		l.objects = append(l.objects, object)
	}
	return l, nil
}

func (l *launcher) createObject(argument *manifest.Argument) (object driver.Object, err error) {
	if argument.Kind == manifest.SamplerArgument {
		return l.context.CreateSampler(argument.Sampler)
	}
	if argument.Memory == nil {
		return 0, nil
	}
	m := l.memories[*argument.Memory]
	if m.Kind != manifest.BufferMemory {
		return m.object, nil
	}
	object = m.object
	// Some drivers have no sub-buffers, and one that covers its parent needs none.
	if argument.Size < m.Size {
		if object, err = l.context.CreateSubBuffer(m.object, argument.Access, argument.Offset, argument.Size); err != nil {
			return 0, fmt.Errorf("%w for the offset %d", err, argument.Offset)
		}
	}
	if argument.Image != nil {
		return l.context.CreateImage(argument.Access, argument.Image, object)
	}
	return object, nil
}

// createProgram returns an executable, or with isInput an input for a link.
func (l *launcher) createProgram(c *code, isInput bool) (program driver.Program, err error) {
	switch c.Form {
	case sourceForm:
		program, err = l.context.CreateProgramWithSource(c.Contents)
	case ilForm:
		program, err = l.context.CreateProgramWithIL(c.Contents)
	case binaryForm:
		program, err = l.context.CreateProgramWithBinary(c.Contents)
	case linkForm:
		inputs := make([]driver.Program, len(c.Inputs))
		for index, input := range c.Inputs {
			if inputs[index], err = l.createProgram(input, true); err != nil {
				return 0, err
			}
		}
		return l.context.LinkProgram(inputs, c.Options)
	}
	switch {
	case err != nil, isInput && c.Form == binaryForm:
		return program, err
	case isInput:
		return program, l.context.CompileProgram(program, c.Options)
	}
	return program, l.context.BuildProgram(program, c.Options)
}

// createKernel builds the code, and sets the kernel's arguments.
func (l *launcher) createKernel(c *code) (*driver.Kernel, error) {
	program, err := l.createProgram(c, false)
	if err != nil {
		return nil, err
	}
	kernel, err := l.context.CreateKernel(program, l.capture.Kernel)
	if err != nil {
		return nil, fmt.Errorf("%w for the kernel %s", err, l.capture.Kernel)
	}
	for index, argument := range l.capture.Arguments {
		switch argument.Kind {
		case manifest.UnsetArgument:
		case manifest.ValueArgument:
			err = kernel.SetValue(index, argument.Value)
		case manifest.LocalArgument:
			err = kernel.SetLocalSize(index, argument.Size)
		case manifest.SVMArgument:
			err = kernel.SetSVMPointer(index, l.memories[*argument.Memory].address+uintptr(argument.Offset))
		default:
			err = kernel.SetObject(index, l.objects[index])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", formatArgument(index, argument.Name), err)
		}
	}
	return kernel, nil
}

// restoreInputs writes the captured inputs to the device. Without includesConstants, it writes only those that a
// launch changes.
func (l *launcher) restoreInputs(includesConstants bool) error {
	for _, m := range l.memories {
		if m == nil || m.isConstant && !includesConstants {
			continue
		}
		array, err := l.capture.OpenArray(m.Input)
		if err != nil {
			return err
		}
		err = m.readChunks(array, 0, m.Size, &l.fileScratch, func(offset int64, data []byte) error {
			return m.transferChunk(driver.Write, offset, data)
		})
		array.Close()
		if err != nil {
			return err
		}
	}
	return l.context.Finish()
}

func (l *launcher) launchKernel(kernel *driver.Kernel, localSize []uint64) (driver.Times, error) {
	times, err := kernel.Launch(l.capture.GlobalOffset, l.capture.GlobalSize, localSize)
	if err != nil {
		return times, err
	}
	// A clock advances between launches, and a kernel cannot take much longer than the wait for it.
	isPlausible := times.End != 0 && times.Start >= l.previousEnd && times.End >= times.Start &&
		times.End-times.Start <= uint64(2*times.Host+time.Millisecond)
	l.hasNoClock, l.previousEnd = l.hasNoClock || !isPlausible, times.End
	return times, nil
}

func (l *launcher) compareOutputs(tolerance Tolerance) ([]Difference, error) {
	c := comparison{manifest: &l.capture.Manifest, tolerance: tolerance}
	for _, m := range l.memories {
		if m == nil {
			continue
		}
		if err := l.compareMemory(&c, m); err != nil {
			return nil, err
		}
	}
	return c.listDifferences(), nil
}

func (l *launcher) compareMemory(c *comparison, m *memory) error {
	array, err := l.capture.OpenArray(m.Output)
	if err != nil {
		return err
	}
	defer array.Close()
	for _, s := range m.segments {
		err := m.readChunks(array, s.start, s.end, &l.fileScratch, func(offset int64, expected []byte) error {
			actual := l.deviceScratch.resize(int64(len(expected)))
			if err := m.transferChunk(driver.Read, offset, actual); err != nil {
				return err
			}
			m.isConstant = c.addChunk(s, offset, expected, actual) && m.isConstant
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

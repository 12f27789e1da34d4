package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"cltap/internal/container"
	"cltap/trace"
)

const (
	// These bound the live objects whose origin is known. Further kernels are identified by name alone.
	maxPrograms      = 100_000 // and contexts
	maxKernelObjects = 1 << 18
)

// Build identifies a program's code and its options. It is the same in every run of the same build.
type Build struct {
	// From is "source", "binary", "IL" or "link". It is "" if the code is not known, and Hash is then the number
	// of the program object.
	From       string
	Hash, Size uint64
	Options    string
}

func (b Build) computeDigest() uint64 {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %d %d %s", b.From, b.Hash, b.Size, b.Options))
	return binary.BigEndian.Uint64(digest[:])
}

// GetID returns eight hexadecimal digits that stand for the build, or "" if its code is not known.
func (b Build) GetID() string {
	if b.From == "" {
		return ""
	}
	return fmt.Sprintf("%08x", b.computeDigest()>>32)
}

// Program is a program object.
type Program struct {
	Object trace.Object
	Build         // with the options of its latest build
	Target string // the devices and the headers of its latest build

	contextDevices string
	sources        []*SavedSource // its own, or those of the programs that were linked
}

// kernelObject is a live cl_kernel.
type kernelObject struct {
	program *Program // nil if not known
	// operation is set at the first launch. A build's callback can create a kernel before the build has returned.
	operation *Operation
	// launch has a Revision from the first call that sets an argument or launches the kernel.
	launch     Launch
	parameters []trace.KernelParameter // set with launch; may be nil
	// creationTime is 0 if the trace lacks the call. A clone has its original's.
	creationTime, latestSetTime int64
}

// programStore follows where programs and kernels came from.
type programStore struct {
	devicesByContext map[uint64]string
	programs         map[uint64]*Program
	kernels          map[uint64]*kernelObject
	recentKernels    [64]struct { // a cache of kernels
		number uint64
		kernel *kernelObject
	}
	buildCount     int
	spareArguments [][]Argument
	revision       uint64 // the latest Launch.Revision
}

func newProgramStore() programStore {
	return programStore{
		devicesByContext: map[uint64]string{}, programs: map[uint64]*Program{}, kernels: map[uint64]*kernelObject{},
	}
}

func (s *programStore) isFull() bool { return len(s.devicesByContext)+len(s.programs) >= maxPrograms }

func (s *programStore) addContext(object trace.Object, call *trace.Call) {
	if s.isFull() {
		return
	}
	devices := call.Arg("devices").String()
	if call.Arg("devices").Form() == trace.Absent {
		devices = call.Arg("properties").String() + call.Arg("device_type").String()
	}
	s.devicesByContext[object.Number] = devices
}

var originByCodeParam = map[string]string{"strings": "source", "binaries": "binary", "il": "IL"}

func (s *programStore) addProgram(object trace.Object, call *trace.Call) {
	if s.isFull() || call.Function.Role != trace.RoleCreate {
		return
	}
	program := s.findProgram(object)
	program.contextDevices = s.devicesByContext[call.Arg("context").Object().Number]
	for param, origin := range originByCodeParam {
		if code := call.Arg(param); code.Form() == trace.Record {
			program.Build = Build{From: origin, Hash: code.Field("hash").Uint(), Size: code.Field("size").Uint()}
		}
	}
	s.programs[object.Number] = program
}

func (s *programStore) findProgram(object trace.Object) *Program {
	if program := s.programs[object.Number]; program != nil && object.Kind == "program" {
		return program
	}
	return &Program{Object: object, Build: Build{Hash: object.Number}}
}

// FindProgram returns a live program. Of one whose creation the trace lacks, only the Object is known.
func (m *Model) FindProgram(object trace.Object) *Program { return m.programs.findProgram(object) }

// isRejectedBuild reports whether the driver refused to start a build, a compilation or a link.
func isRejectedBuild(call *trace.Call) bool {
	const buildFailure, compileFailure, linkFailure = -11, -15, -17
	return call.Status != 0 && call.Status != buildFailure && call.Status != compileFailure && call.Status != linkFailure
}

// buildProgram takes a call that builds, compiles or links, whether it succeeded or not.
func (m *Model) buildProgram(h *handler, call *trace.Call) {
	m.programs.buildCount++
	program := m.FindProgram(call.Arg("program").Object())
	if inputs := call.Arg("input_programs"); inputs.Form() != trace.Absent {
		program = &Program{Object: call.Arg("result").Object(), Build: Build{From: "link"}}
		for _, object := range inputs.Objects(nil) {
			input := m.FindProgram(object)
			program.Hash = program.Hash*31 + input.computeDigest()
			program.Size += input.Size
			program.sources = append(program.sources, input.sources...)
		}
		m.createObjects(h, call) // a link that fails may return a program too
	} else if isRejectedBuild(call) {
		program = new(*program) // The stored program stays as it was.
	} else if source := findSavedSource(call, program.Object, m.programs.buildCount); source != nil {
		program.sources = []*SavedSource{source}
	}
	if program.Object.Kind == "program" && !program.Object.Released && !m.programs.isFull() && !isRejectedBuild(call) {
		m.programs.programs[program.Object.Number] = program
	}
	program.Options = strings.TrimSpace(string(call.Arg("options").Bytes()))
	program.Target = program.contextDevices
	if devices := call.Arg("device_list"); devices.Form() == trace.Handles {
		program.Target = devices.String()
	}
	if headers := call.Arg("input_headers"); headers.Form() == trace.Handles {
		program.Target += headers.String()
	}
	m.Effects.Program = program
}

// addKernel returns the kernel's program, or nil if that is not known.
func (s *programStore) addKernel(object trace.Object, call *trace.Call) *Program {
	kernel, source := s.findKernel(object.Number), call.Arg("source_kernel").Object()
	if source.Kind == "" {
		*kernel = kernelObject{program: s.programs[call.Arg("program").Object().Number], creationTime: call.End}
	} else if original := s.kernels[source.Number]; original != nil {
		*kernel = *original
		kernel.launch = Launch{Arguments: original.launch.clone().Arguments}
	}
	return kernel.program
}

// findKernel returns a kernelObject that is not stored if there is no space for it.
func (s *programStore) findKernel(number uint64) *kernelObject {
	recent := &s.recentKernels[number%uint64(len(s.recentKernels))]
	if recent.kernel != nil && recent.number == number {
		return recent.kernel
	}
	if len(s.kernels) >= maxKernelObjects && s.kernels[number] == nil {
		return new(kernelObject)
	}
	recent.number, recent.kernel = number, container.FindOrCreate(s.kernels, number)
	return recent.kernel
}

func (s *programStore) removeKernel(number uint64) {
	kernel := s.kernels[number]
	if kernel == nil {
		return
	}
	if kernel.launch.Arguments != nil && len(s.spareArguments) < maxSpareLists {
		s.spareArguments = append(s.spareArguments, kernel.launch.Arguments)
	}
	kernel.launch, kernel.creationTime = Launch{}, 0
	s.recentKernels[number%uint64(len(s.recentKernels))].kernel = nil
	delete(s.kernels, number)
}

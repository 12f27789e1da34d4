package check

import (
	"strings"

	"cltap/internal/analysis/check/kernelsource"
	"cltap/internal/analysis/model"
	"cltap/trace"
)

// maxParsedBuildCount bounds the builds whose parsed source is kept.
const maxParsedBuildCount = 64

type codeKey struct{ hash, size uint64 }

// kernelTable holds the sources of programs, and what they show about each kernel.
type kernelTable struct {
	sources   map[codeKey]string
	files     map[model.Build]*kernelsource.File
	kernels   map[*model.Operation]*kernel
	unguarded map[string]bool // the names of buffers that had no guards in an inspected launch
}

type kernel struct {
	source      *kernelsource.Kernel // nil if it is not known
	launchCount uint64
}

func newKernelTable() kernelTable {
	return kernelTable{
		map[codeKey]string{}, map[model.Build]*kernelsource.File{}, map[*model.Operation]*kernel{}, map[string]bool{},
	}
}

func (t *kernelTable) addSource(call *trace.Call, source string) {
	if code := call.Arg("strings"); source != "" {
		t.sources[codeKey{code.Field("hash").Uint(), code.Field("size").Uint()}] = source
	}
}

// addSavedSource takes a build, which has the source if the trace was recorded with --save-programs.
func (t *kernelTable) addSavedSource(call *trace.Call, program *model.Program) {
	if program == nil || program.From != "source" {
		return
	}
	if source := call.Fact(program.Object, "CL_PROGRAM_SOURCE").Bytes(); len(source) > 0 {
		t.sources[codeKey{program.Hash, program.Size}] = string(source)
	}
}

func (t *kernelTable) findKernel(operation *model.Operation, launch *model.Launch) *kernel {
	if t.kernels[operation] == nil {
		t.kernels[operation] = &kernel{source: t.analyzeSource(operation.OperationKey, launch)}
	}
	return t.kernels[operation]
}

// analyzeSource returns nil if the source is missing, or disagrees with what the driver says about the kernel.
func (t *kernelTable) analyzeSource(operation model.OperationKey, launch *model.Launch) *kernelsource.Kernel {
	build := operation.Build
	source := t.sources[codeKey{build.Hash, build.Size}]
	if build.From != "source" || source == "" {
		return nil
	}
	if t.files[build] == nil {
		if len(t.files) >= maxParsedBuildCount {
			clear(t.files)
		}
		t.files[build] = kernelsource.Parse(source, build.Options)
	}
	found := t.files[build].FindKernel(operation.FullName)
	if found == nil || len(found.Parameters) != len(launch.Arguments) {
		return nil
	}
	for i, argument := range launch.Arguments {
		if argument.Parameter != nil && argument.Parameter.Name != found.Parameters[i].Name {
			return nil
		}
	}
	return found
}

// describeParameter combines the source with the model's declaration. Without the source, a parameter may do whatever its
// declaration allows.
func (k *kernel) describeParameter(argument *model.Argument) kernelsource.Parameter {
	parameter := kernelsource.Parameter{MayRead: true, MayWrite: true}
	if k.source != nil && argument.Index < len(k.source.Parameters) {
		parameter = k.source.Parameters[argument.Index]
	}
	declared := argument.Parameter
	if declared == nil {
		return parameter
	}
	parameter.Name = declared.Name
	if typeName := strings.TrimRight(declared.TypeName, "* "); parseType(parameter.TypeName).size == 0 {
		parameter.TypeName = typeName
	}
	if declared.IsConst || declared.AddressSpace == trace.ConstantSpace || declared.Access == trace.ReadOnly {
		parameter.IsConst, parameter.MayWrite = true, false
	}
	if declared.Access == trace.WriteOnly {
		parameter.MayRead, parameter.Writes = false, parameter.Writes || k.source == nil
	}
	return parameter
}

// elementType is a built-in scalar or vector type. Its zero value is any other type.
type elementType struct {
	scalarName       string
	scalarSize, size uint64
	hasPadding       bool // as a vector of 3 has
}

var scalarSizes = map[string]uint64{
	"char": 1, "uchar": 1, "short": 2, "ushort": 2, "half": 2, "int": 4, "uint": 4, "float": 4, "long": 8, "ulong": 8,
	"double": 8,
}

var storedLaneCounts = map[string]uint64{"": 1, "2": 2, "3": 4, "4": 4, "8": 8, "16": 16}

func parseType(name string) elementType {
	scalarName := strings.TrimRight(name, "0123456789")
	lanes := name[len(scalarName):]
	size := scalarSizes[scalarName] * storedLaneCounts[lanes]
	if size == 0 {
		return elementType{}
	}
	return elementType{scalarName, scalarSizes[scalarName], size, lanes == "3"}
}

// describeArgument names an argument of a call that may have failed, and so has no operation.
func (t *kernelTable) describeArgument(launch *model.Launch, argument *model.Argument) *Argument {
	var k kernel
	if launch != nil && launch.Description != nil {
		d := launch.Description
		build := model.Build{From: d.CodeForm, Hash: d.CodeHash, Size: d.CodeSize, Options: strings.TrimSpace(d.Options)}
		k.source = t.analyzeSource(model.OperationKey{FullName: launch.Kernel.Label, Build: build}, launch)
	}
	return &Argument{argument.Index, k.describeParameter(argument).Name}
}

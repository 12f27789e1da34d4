package report

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/tracedir"
)

// maxResources bounds Work.Resources.
const maxResources = 8

// Resources is what the driver said that a kernel needs on a device, before any argument was set.
// What it did not say is nil.
type Resources struct {
	Device            string `json:"device"`
	LocalMemory       *int64 `json:"local_memory_bytes,omitzero"`
	PrivateMemory     *int64 `json:"private_memory_bytes,omitzero"`
	PreferredMultiple *int64 `json:"preferred_work_group_multiple,omitzero"`
	MaxWorkGroupSize  *int64 `json:"max_work_group_size,omitzero"`
}

// Origin says where a kernel came from.
type Origin struct {
	From    string `json:"from,omitzero"` // as in Program
	Options string `json:"options,omitzero"`
	// File is the source that cltap run --save-programs has saved, and Line is 0 if the kernel's is not known.
	File string `json:"source_file,omitzero"`
	Line int    `json:"source_line,omitzero"`
}

func makeOptional(value int64) *int64 {
	if value < 0 {
		return nil
	}
	return &value
}

func compareResources(a, b Resources) int {
	getValue := func(value *int64) int64 { return *cmp.Or(value, new(int64(-1))) }
	compare := func(a, b *int64) int { return cmp.Compare(getValue(a), getValue(b)) }
	return cmp.Or(cmp.Compare(a.Device, b.Device), compare(a.LocalMemory, b.LocalMemory),
		compare(a.PrivateMemory, b.PrivateMemory), compare(a.PreferredMultiple, b.PreferredMultiple),
		compare(a.MaxWorkGroupSize, b.MaxWorkGroupSize))
}

// addResources keeps the list sorted and distinct.
func (o *operationTotals) addResources(list ...Resources) {
	for _, resources := range list {
		if index, exists := slices.BinarySearchFunc(o.resources, resources, compareResources); !exists {
			o.resources = slices.Insert(o.resources, index, resources)
		}
	}
	o.resources = o.resources[:min(len(o.resources), maxResources)]
}

// describeKernels sets the resources and the source file of each kernel that was launched.
func (c *commandTotals) describeKernels() {
	for _, shape := range c.shapes {
		if r := shape.Resources; r != nil && shape.Count > 0 {
			shape.operation.addResources(Resources{
				Device: shape.Device.Object.Label, LocalMemory: makeOptional(r.LocalMemory),
				PrivateMemory: makeOptional(r.PrivateMemory), PreferredMultiple: makeOptional(r.PreferredMultiple),
				MaxWorkGroupSize: makeOptional(r.MaxWorkGroupSize),
			})
		}
	}
	for _, operation := range c.operations {
		if operation != nil && operation.count > 0 {
			operation.origin = findOrigin(operation.Operation, c.model.Reader.Path)
		}
	}
}

func findOrigin(kernel *model.Operation, tracePath string) Origin {
	origin := Origin{From: kernel.Build.From, Options: kernel.Build.Options}
	source, line := kernel.FindDefinition()
	if source == nil {
		return origin
	}
	programs := filepath.Join(filepath.Dir(tracePath), tracedir.ProgramsDirectory)
	path := filepath.Join(programs, model.FormatBuildDirectory(tracePath, source.BuildNumber), model.SourceFileName)
	if origin.Line = line; isFile(path) {
		origin.File = path
	}
	return origin
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Package programs writes out the OpenCL programs that CLTAP_SAVE_PROGRAMS has kept in traces, and turns edits of
// those files into the rules of cltap run --replace.
package programs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/tracedir"
	"cltap/trace"
)

// Directory is where the programs of a run go, inside its directory of traces.
const Directory = tracedir.ProgramsDirectory

// Save makes a directory in dir for each build in the traces, and returns how many it made.
func Save(dir string, traces []string) (builds int, err error) {
	var unsaved error // does not stop the other traces
	_, err = model.ReadFiles(traces, nil, func(m *model.Model) error {
		s := saver{model: m, directory: dir, builds: map[uint64]*savedBuild{}}
		unsaved = errors.Join(unsaved, s.saveTrace())
		builds += s.buildCount
		return nil
	})
	return builds, errors.Join(err, unsaved)
}

// saver saves the builds of one trace.
type saver struct {
	model      *model.Model
	directory  string
	buildCount int
	builds     map[uint64]*savedBuild // the latest of each program, by object number
}

type savedBuild struct {
	directory string
	original
}

func (s *saver) saveTrace() error {
	for event := range s.model.Events() {
		call, isCall := event.(*trace.Call)
		switch {
		case !isCall:
		case call.Function.Role == trace.RoleBuild:
			if err := s.saveBuild(call); err != nil {
				return err
			}
		case call.Function.Name == "clCreateKernel", call.Function.Name == "clCreateKernelsInProgram":
			s.addKernelNames(call)
		}
	}
	for _, build := range s.builds {
		if err := build.writeOriginal(); err != nil {
			return err
		}
	}
	return nil
}

func (s *saver) addKernelNames(call *trace.Call) {
	build := s.builds[call.Arg("program").Object().Number]
	if build == nil {
		return
	}
	for _, kernel := range call.ArgAt(call.Function.FindParam("result", "kernels")).Objects(nil) {
		if kernel.Label != "" && !slices.Contains(build.Kernels, kernel.Label) {
			build.Kernels = append(build.Kernels, kernel.Label)
		}
	}
}

// getCodeHash returns 0 for a program of unknown origin.
func (s *saver) getCodeHash(object trace.Object) hash {
	program := s.model.FindProgram(object)
	switch {
	case program.From == "link" && s.builds[object.Number] != nil:
		return s.builds[object.Number].Code
	case program.From == "":
		return 0
	}
	return hash(program.Hash)
}

// describeBuild returns the program that the call built, and its identity without the files.
func (s *saver) describeBuild(call *trace.Call) (trace.Object, original) {
	identity := original{
		Format: originalFormat, Function: call.Function.Name, Options: computeHash(call.Arg("options").Bytes()),
		Files: map[string]hash{}, Sources: map[string]hash{},
	}
	if call.Arg("program").Form() != trace.Absent {
		built := call.Arg("program").Object()
		identity.From, identity.Code = s.model.FindProgram(built).From, s.getCodeHash(built)
		return built, identity
	}
	var inputs []hash
	for _, input := range call.Arg("input_programs").Objects(nil) {
		inputs = append(inputs, s.getCodeHash(input))
	}
	identity.From, identity.Code = "link", hashLinkInputs(inputs)
	return call.Arg("result").Object(), identity
}

func (s *saver) saveBuild(call *trace.Call) error {
	built, identity := s.describeBuild(call)
	files := map[string][]byte{optionsFileName: call.Arg("options").Bytes()}
	addFile := func(name string, content []byte) { files[name], identity.Files[name] = content, computeHash(content) }
	var binaries [][]byte
	for _, fact := range call.Facts() {
		prefix := ""
		if fact.Of.Key() != built.Key() { // a header, or an input of a link
			prefix = fmt.Sprintf("input-%d-", fact.Of.Number)
		}
		switch code := fact.Value.Bytes(); {
		case len(code) == 0:
		case fact.Query == "CL_PROGRAM_SOURCE":
			addFile(prefix+model.SourceFileName, code)
			if s.model.FindProgram(fact.Of).From == "source" {
				identity.Sources[prefix+model.SourceFileName] = s.getCodeHash(fact.Of)
			}
		case fact.Query == "CL_PROGRAM_IL":
			addFile(prefix+"il.spv", code)
		case fact.Query == "CL_PROGRAM_BINARIES" && prefix == "":
			addFile(fmt.Sprintf("binary-%d.bin", len(binaries)), code)
			binaries = append(binaries, code)
			identity.Binaries = append(identity.Binaries, computeHash(code))
		}
	}
	if len(binaries) > 1 {
		identity.Binaries = append(identity.Binaries, computeHash(slices.Concat(binaries...)))
	}

	build := &savedBuild{filepath.Join(s.directory, model.FormatBuildDirectory(s.model.Reader.Path, s.buildCount+1)), identity}
	if err := os.MkdirAll(build.directory, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(build.directory, name), content, 0o600); err != nil {
			return err
		}
	}
	s.buildCount++
	// The kernels of the previous build of this program are all known now.
	previous := s.builds[built.Number]
	s.builds[built.Number] = build
	if previous != nil {
		return previous.writeOriginal()
	}
	return nil
}

func (b *savedBuild) writeOriginal() error {
	content, err := b.encode()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.directory, originalFileName), content, 0o600)
}

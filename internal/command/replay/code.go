package replay

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/capture/manifest"
)

// Edit is a change to the captured program. The zero value is none.
type Edit struct {
	SourcePath   string
	Options      *string // in place of the captured options
	ExtraOptions string  // after the others
}

func (e Edit) isEmpty() bool { return e == Edit{} }

type codeForm string

const (
	sourceForm codeForm = "SOURCE"
	ilForm     codeForm = "IL"
	binaryForm codeForm = "BINARY"
	linkForm   codeForm = "LINK"
)

// code is a manifest.Program with its files loaded. A source includes its headers.
type code struct {
	Form     codeForm
	Contents []byte
	Options  string
	Inputs   []*code
}

func loadCode(capture *manifest.Capture, edit Edit) (*code, error) {
	loader := codeLoader{capture: capture, edit: edit}
	if !edit.isEmpty() {
		var err error
		if loader.edited, err = findEditedProgram(capture, edit); err != nil {
			return nil, err
		}
	}
	return loader.load(&capture.Program)
}

// listSourcePrograms returns the leaves of a link that have source.
func listSourcePrograms(program *manifest.Program) (sources []*manifest.Program) {
	if program.Source != "" {
		return []*manifest.Program{program}
	}
	for index := range program.Inputs {
		sources = append(sources, listSourcePrograms(&program.Inputs[index])...)
	}
	return sources
}

// findEditedProgram returns, of a link, the input that the edit is named after, or else the one with the kernel.
func findEditedProgram(capture *manifest.Capture, edit Edit) (*manifest.Program, error) {
	if len(capture.Program.Inputs) == 0 {
		return &capture.Program, nil
	}
	definition := regexp.MustCompile(`\b` + regexp.QuoteMeta(capture.Kernel) + `\s*\([^;{]*\{`)
	var defining []*manifest.Program
	var names []string
	for _, input := range listSourcePrograms(&capture.Program) {
		if path.Base(input.Source) == filepath.Base(edit.SourcePath) {
			return input, nil
		}
		source, err := capture.ReadFile(input.Source)
		if err != nil {
			return nil, err
		}
		if definition.Match(source) {
			defining = append(defining, input)
		}
		names = append(names, path.Base(input.Source))
	}
	if len(defining) != 1 {
		return nil, fmt.Errorf("the program is linked, and %d of its sources define %s: "+
			"give the file of --source the name of the one that it replaces, of %q", len(defining), capture.Kernel, names)
	}
	return defining[0], nil
}

type codeLoader struct {
	capture *manifest.Capture
	edit    Edit
	edited  *manifest.Program // or nil
}

func (l *codeLoader) load(program *manifest.Program) (loaded *code, err error) {
	loaded = &code{Options: program.Options}
	isEdited := program == l.edited
	if isEdited && l.edit.Options != nil {
		loaded.Options = *l.edit.Options
	}
	if isEdited && l.edit.ExtraOptions != "" {
		loaded.Options = strings.TrimSpace(loaded.Options + " " + l.edit.ExtraOptions)
	}
	switch {
	case isEdited && l.edit.SourcePath != "":
		loaded.Form = sourceForm
		loaded.Contents, err = l.loadSource(program, l.edit.SourcePath, os.ReadFile)
	case program.Source != "":
		loaded.Form = sourceForm
		loaded.Contents, err = l.loadSource(program, program.Source, l.capture.ReadFile)
	case program.IL != "":
		loaded.Form = ilForm
		loaded.Contents, err = l.capture.ReadFile(program.IL)
	case program.Binary != "" && isEdited:
		err = fmt.Errorf("the capture has only the binary %s, so other options need --source", program.Binary)
	case program.Binary != "":
		loaded.Form = binaryForm
		loaded.Contents, err = l.capture.ReadFile(program.Binary)
	default:
		loaded.Form, loaded.Inputs = linkForm, make([]*code, len(program.Inputs))
		for index := 0; index < len(program.Inputs) && err == nil; index++ {
			loaded.Inputs[index], err = l.load(&program.Inputs[index])
		}
	}
	return loaded, err
}

func (l *codeLoader) loadSource(program *manifest.Program, name string, readFile func(string) ([]byte, error)) ([]byte, error) {
	source, err := readFile(name)
	if err != nil {
		return nil, err
	}
	expanded, err := l.capture.ExpandSource(program, name, source)
	return bytes.TrimRight([]byte(expanded), "\x00"), err
}

func (c *code) hasForm(form codeForm) bool {
	return c.Form == form || slices.ContainsFunc(c.Inputs, func(input *code) bool { return input.hasForm(form) })
}

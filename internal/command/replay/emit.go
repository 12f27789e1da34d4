package replay

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"os"
	"strings"
	"text/template"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/sys/outputfile"
	"cltap/internal/text"
)

// maxEmbeddedSize bounds the arrays inside an emitted program, in bytes. A compiler needs many times their size.
const maxEmbeddedSize = 64 << 20

//go:embed program.c.tmpl
var programTemplate string

// blob is a constant array of the emitted program.
type blob struct {
	Name      string
	contents  []byte // of code
	arrayName string // of an array in the capture
}

// emitter has what programTemplate uses. Text from the capture reaches the program only through quoteC.
type emitter struct {
	*manifest.Capture
	Tolerance                        Tolerance
	ReadsFiles, HasOutputs, Compares bool
	Blobs                            []blob
	Statements                       *strings.Builder

	programCount int
}

// EmitProgram writes the launch as a C program, to standard output for the path "-".
func EmitProgram(directory, path string, edit Edit, tolerance Tolerance, printNotice func(string)) error {
	capture, err := manifest.Open(directory)
	if err != nil {
		return err
	}
	defer capture.Close()
	loaded, err := loadCode(capture, edit)
	if err != nil {
		return err
	}
	e := newEmitter(capture, loaded, tolerance, maxEmbeddedSize)
	if e.ReadsFiles {
		printNotice("the arrays exceed " + text.Bytes(maxEmbeddedSize) + ", so the program reads them from the capture: " +
			"run it in " + text.QuotePath(directory))
	}
	if path == "-" {
		return e.writeProgram(os.Stdout)
	}
	file, err := outputfile.Create(path)
	if err != nil {
		return err
	}
	return file.Finish(e.writeProgram(file))
}

func newEmitter(capture *manifest.Capture, loaded *code, tolerance Tolerance, embeddedSizeLimit int64) *emitter {
	e := &emitter{
		Capture: capture, Tolerance: tolerance, HasOutputs: capture.Result.State == manifest.Complete,
		Statements: new(strings.Builder),
	}
	var size int64
	for _, memory := range capture.Memory {
		if size += memory.Size; e.HasOutputs && memory.Output != memory.Input {
			size += memory.Size
		}
	}
	e.ReadsFiles = size > embeddedSizeLimit
	e.addStatements(loaded)
	return e
}

func (e *emitter) writeProgram(output io.Writer) error {
	writer := bufio.NewWriter(output)
	parsed := template.Must(template.New("").Funcs(template.FuncMap{"quote": quoteC}).Parse(programTemplate))
	if err := parsed.Execute(writer, e); err != nil {
		return err
	}
	for _, b := range e.Blobs {
		fmt.Fprintf(writer, "\nconst char %s[] =\n  \"", b.Name)
		if err := e.writeBlob(writer, b); err != nil {
			return err
		}
		fmt.Fprintln(writer, `";`)
	}
	return writer.Flush()
}

func (e *emitter) writeBlob(writer *bufio.Writer, b blob) error {
	literal := &literalWriter{output: writer, isText: b.arrayName == ""}
	if literal.isText {
		_, err := literal.Write(b.contents)
		return err
	}
	array, err := e.OpenArray(b.arrayName)
	if err != nil {
		return err
	}
	defer array.Close()
	_, err = io.Copy(literal, array)
	return err
}

// appendEscaped appends a byte of a C string literal. A question mark could start a trigraph.
func appendEscaped(literal []byte, b byte) []byte {
	switch {
	case b == '\n':
		return append(literal, `\n`...)
	case b == '"', b == '\\', b == '?':
		return append(literal, '\\', b)
	case b < ' ', b > '~':
		return append(literal, '\\', '0'+b>>6, '0'+b>>3&7, '0'+b&7)
	}
	return append(literal, b)
}

func quoteC(value string) string {
	literal := []byte{'"'}
	for _, b := range []byte(value) {
		literal = appendEscaped(literal, b)
	}
	return string(literal) + `"`
}

// literalWriter writes the inside of a string literal, in lines.
type literalWriter struct {
	output   *bufio.Writer
	isText   bool
	lineSize int
}

func (w *literalWriter) Write(data []byte) (int, error) {
	const maxLineSize = 1000
	for _, b := range data {
		size, err := w.output.Write(appendEscaped(w.output.AvailableBuffer(), b))
		if err != nil {
			return 0, err
		}
		if w.lineSize += size; w.lineSize >= maxLineSize || w.isText && b == '\n' {
			fmt.Fprint(w.output, "\"\n  \"")
			w.lineSize = 0
		}
	}
	return len(data), nil
}

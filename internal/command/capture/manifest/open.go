package manifest

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cltap/internal/command/capture/npy"
)

const (
	maxManifestSize = 16 << 20
	// MaxCodeSize bounds a source with its headers, an IL and a binary, in bytes.
	MaxCodeSize = 256 << 20
)

// Capture is an open capture. It opens no file outside its directory.
type Capture struct {
	Manifest
	root *os.Root
}

// Open reads and validates a capture, and the header and size of each of its arrays. path is its directory or its
// manifest.
func Open(path string) (*Capture, error) {
	directory := path
	if filepath.Base(path) == FileName {
		directory = filepath.Dir(path)
	}
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, fmt.Errorf("cannot open the capture: %w", err)
	}
	capture := &Capture{root: root}
	if err := capture.load(); err != nil {
		root.Close()
		return nil, fmt.Errorf("%s: %w", filepath.Join(directory, FileName), err)
	}
	return capture, nil
}

// Close releases the directory.
func (c *Capture) Close() error { return c.root.Close() }

func (c *Capture) load() error {
	encoded, err := c.readFile(FileName, maxManifestSize)
	if errors.Is(err, fs.ErrNotExist) {
		if nested, _ := fs.Glob(c.root.FS(), "*/"+FileName); len(nested) > 0 {
			return fmt.Errorf("no such file: the directory holds %d captures, so name one, such as %s",
				len(nested), filepath.Join(c.root.Name(), filepath.Dir(nested[0])))
		}
		return errors.New("no such file: expected a directory that cltap capture wrote")
	} else if err != nil {
		return err
	}
	manifest, err := Decode(encoded)
	if err != nil {
		return err
	}
	c.Manifest = *manifest
	for index, memory := range c.Memory {
		for _, name := range []string{memory.Input, memory.Output} {
			if err := c.validateArray(name, memory.Size); err != nil {
				return fmt.Errorf("memory[%d]: %w", index, err)
			}
		}
	}
	return nil
}

func (c *Capture) validateArray(name string, expectedSize int64) error {
	if name == "" {
		return nil
	}
	array, err := c.OpenArray(name)
	if err != nil {
		return err
	}
	defer array.Close()
	if array.Size() != expectedSize {
		return fmt.Errorf("%q has %d bytes of data, but size is %d", name, array.Size(), expectedSize)
	}
	return nil
}

// decodeText applies a byte order mark, which editors on Windows write. Text without one is unchanged.
func decodeText(encoded []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), encoded)
	return decoded, err
}

// Decode parses and validates the contents of manifest.json.
func Decode(encoded []byte) (*Manifest, error) {
	encoded, err := decodeText(encoded)
	if err != nil {
		return nil, err
	}
	var identity struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	switch err := json.Unmarshal(encoded, &identity); {
	case err != nil:
		return nil, describeJSONError(encoded, err)
	case identity.Format != Format:
		return nil, fmt.Errorf("format is %q, expected %q", identity.Format, Format)
	case identity.Version > Version:
		return nil, fmt.Errorf("version is %d, and this cltap reads up to %d: use a newer cltap", identity.Version, Version)
	case identity.Version < 1:
		return nil, fmt.Errorf("version is %d, expected 1 to %d", identity.Version, Version)
	}
	// A misspelled key would otherwise silently change the launch.
	manifest := new(Manifest)
	if err := json.Unmarshal(encoded, manifest, json.RejectUnknownMembers(true)); err != nil {
		return nil, describeJSONError(encoded, err)
	}
	if err := manifest.validate(); err != nil {
		return nil, err
	}
	return manifest, nil
}

func describeJSONError(encoded []byte, err error) error {
	getLine := func(offset int64) int { return 1 + bytes.Count(encoded[:min(int(offset), len(encoded))], []byte("\n")) }
	if syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
		return fmt.Errorf("line %d: invalid JSON: %w", getLine(syntax.ByteOffset), syntax.Err)
	}
	semantic, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case !isSemantic:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("line %d: unknown key %q", getLine(semantic.ByteOffset), semantic.JSONPointer)
	case semantic.Err != nil:
		return fmt.Errorf("line %d: invalid value of %q: %w", getLine(semantic.ByteOffset), semantic.JSONPointer, semantic.Err)
	}
	return fmt.Errorf("line %d: %q is a JSON %v, expected %v", getLine(semantic.ByteOffset), semantic.JSONPointer,
		semantic.JSONKind, semantic.GoType)
}

// openFile opens only a regular file, since opening a FIFO would block.
func (c *Capture) openFile(name string) (*os.File, int64, error) {
	info, err := c.root.Stat(name)
	if pathError, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		err = pathError.Err
	} else if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		return nil, 0, fmt.Errorf("cannot open %q in the capture's directory: %w", name, err)
	}
	file, err := c.root.Open(name)
	return file, info.Size(), err
}

func (c *Capture) readFile(name string, sizeLimit int64) ([]byte, error) {
	file, size, err := c.openFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > sizeLimit {
		return nil, fmt.Errorf("%q has %d bytes, expected at most %d", name, size, sizeLimit)
	}
	return io.ReadAll(io.LimitReader(file, sizeLimit))
}

// ReadFile returns a source, header, IL or binary that the manifest names.
func (c *Capture) ReadFile(name string) ([]byte, error) { return c.readFile(name, MaxCodeSize) }

// Array is an open .npy file. The reader covers the array's bytes, without the header.
type Array struct {
	*io.SectionReader
	Header npy.Header
	file   *os.File
}

// Close closes the file.
func (a *Array) Close() error { return a.file.Close() }

// OpenArray opens the Input or the Output of a Memory.
func (c *Capture) OpenArray(name string) (*Array, error) {
	file, fileSize, err := c.openFile(name)
	if err != nil {
		return nil, err
	}
	header, headerSize, err := npy.ReadHeader(file)
	if err == nil && fileSize-headerSize != header.GetDataSize() {
		err = fmt.Errorf("has %d bytes of data, but its header states %d", fileSize-headerSize, header.GetDataSize())
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	return &Array{io.NewSectionReader(file, headerSize, header.GetDataSize()), header, file}, nil
}

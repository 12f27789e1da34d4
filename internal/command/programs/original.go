package programs

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// The files of a build's directory, beside model.SourceFileName.
const (
	optionsFileName  = "options.txt"
	originalFileName = "original.json"
)

// originalFormat is the version of originalFileName.
const originalFormat = 1

// hash is the XXH64 of code or options, as in a trace. In JSON it is 16 hexadecimal digits.
type hash uint64

func computeHash(content []byte) hash { return hash(xxhash.Sum64(content)) }

func (h hash) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(h)), nil }

func (h *hash) UnmarshalText(digits []byte) error {
	value, err := strconv.ParseUint(string(digits), 16, 64)
	*h = hash(value)
	return err
}

// hashLinkInputs is the code hash of a link. instrument/replacement_recipes.c computes the same value.
func hashLinkInputs(inputs []hash) (combined hash) {
	const multiplier = 0x9e3779b97f4a7c15
	for _, input := range inputs {
		combined = (combined + input) * multiplier
	}
	return combined
}

// original identifies the build that a directory was saved from, whatever is later done to its other files.
type original struct {
	Format   int    `json:"format"`
	Function string `json:"function"` // clBuildProgram, clCompileProgram or clLinkProgram
	From     string `json:"from"`     // as in model.Build
	Code     hash   `json:"code"`
	Options  hash   `json:"options"`
	// Binaries has what a program would load from its cache in place of this build: each device's binary, and all.
	Binaries []hash `json:"binaries"`
	// Files has the contents of each saved file but optionsFileName.
	Files map[string]hash `json:"files"`
	// Sources has, for each saved source, the code that the program passed. The file is the driver's copy, which ends at
	// the first NUL.
	Sources map[string]hash `json:"sources"`
	// Kernels only helps a person to find the directory.
	Kernels []string `json:"kernels"`
}

func (o *original) encode() ([]byte, error) {
	encoded, err := json.Marshal(o, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(encoded, '\n'), err
}

func parseOriginal(content []byte) (*original, error) {
	var parsed original
	if err := json.Unmarshal(content, &parsed); err != nil {
		return nil, err
	}
	if parsed.Format != originalFormat {
		return nil, fmt.Errorf("format %d, expected %d", parsed.Format, originalFormat)
	}
	return &parsed, nil
}

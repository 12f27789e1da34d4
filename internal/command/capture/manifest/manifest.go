// Package manifest defines a capture: a directory with manifest.json and the files that it names.
// docs/capture-format.md describes the format.
package manifest

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
)

const (
	// FileName is the manifest's name in the capture's directory.
	FileName = "manifest.json"
	// Format is the value of the manifest's "format" key.
	Format = "cltap-capture"
	// Version is the newest version of the format.
	Version = 1
)

// Manifest describes one kernel launch. Its file names are relative to the directory, with forward slashes.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	Kernel string `json:"kernel"`
	// GlobalOffset and LocalSize are empty where the program passed NULL.
	GlobalSize   []uint64 `json:"global_size,omitempty"`
	GlobalOffset []uint64 `json:"global_offset,omitempty"`
	LocalSize    []uint64 `json:"local_size,omitempty"`

	Program Program `json:"program"`
	// Arguments has every argument of the kernel, in order.
	Arguments []Argument `json:"arguments"`
	Memory    []Memory   `json:"memory"`
	Result    Result     `json:"result"`

	Device Device `json:"device,omitzero"`
	Origin Origin `json:"origin,omitzero"`
	// Notes says what the capture lacks.
	Notes []string `json:"notes,omitempty"`
}

// Program is a program of OpenCL. Exactly one of Source, IL, Binary and Inputs is set.
type Program struct {
	Source string `json:"source,omitzero"`
	IL     string `json:"il,omitzero"`
	Binary string `json:"binary,omitzero"`
	// Inputs are the programs of clLinkProgram. One with Source or IL is compiled, one with Binary is used as it is,
	// and one with Inputs is a library.
	Inputs []Program `json:"inputs,omitempty"`
	// Options are those of clBuildProgram, clCompileProgram or clLinkProgram.
	Options string `json:"options"`
	// Includes resolves the #include directives of Source and of its headers. Capture.ExpandSource applies it.
	Includes []Include `json:"includes,omitempty"`
}

// Include resolves one #include directive.
type Include struct {
	From    string `json:"from,omitzero"` // the header that has the directive, or "" for the program's source
	Operand string `json:"operand"`       // as written, with its quotes or angle brackets
	File    string `json:"file"`
	Path    string `json:"path,omitzero"` // where the header was on disk, or "" for one given to clCompileProgram
}

// ArgumentKind says how an argument is set.
type ArgumentKind string

// The kinds of argument, each with the fields that it uses.
const (
	ValueArgument   ArgumentKind = "value"   // Value
	LocalArgument   ArgumentKind = "local"   // Size
	NullArgument    ArgumentKind = "null"    // a null buffer or SVM pointer
	BufferArgument  ArgumentKind = "buffer"  // Memory, Offset, Size, IsSubBuffer, Access
	SVMArgument     ArgumentKind = "svm"     // Memory, Offset
	ImageArgument   ArgumentKind = "image"   // Memory, Image, Access; of BufferMemory also Offset, Size, IsSubBuffer
	SamplerArgument ArgumentKind = "sampler" // Sampler
	UnsetArgument   ArgumentKind = "unset"   // the program did not set it, so the driver rejected the launch
)

// Argument is an argument of the kernel. Arguments that share bytes have the same Memory.
type Argument struct {
	Name string `json:"name,omitzero"`
	// Type is the declared type without qualifiers, such as "real4*".
	Type string `json:"type,omitzero"`
	// ElementType is the built-in type of the value or of what it points to, such as "float4", if that is known.
	ElementType string       `json:"element_type,omitzero"`
	Kind        ArgumentKind `json:"kind"`

	Value       HexBytes `json:"value,omitzero"`
	Memory      *int     `json:"memory,omitzero"` // an index in Manifest.Memory
	Offset      int64    `json:"offset,omitzero"` // in bytes, from the start of the memory
	Size        int64    `json:"size,omitzero"`   // in bytes
	IsSubBuffer bool     `json:"sub_buffer,omitzero"`
	Access      string   `json:"access,omitzero"` // CL_MEM_READ_ONLY or CL_MEM_WRITE_ONLY; "" is CL_MEM_READ_WRITE
	Image       *Image   `json:"image,omitzero"`
	Sampler     *Sampler `json:"sampler,omitzero"`
}

// HexBytes is bytes in memory order, which JSON holds as hexadecimal digits.
type HexBytes []byte

// MarshalText implements encoding.TextMarshaler.
func (b HexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, b), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *HexBytes) UnmarshalText(digits []byte) (err error) {
	*b, err = hex.AppendDecode(nil, digits)
	return err
}

// Image describes an image. Its strings are names of OpenCL constants, for GetConstant.
type Image struct {
	Type         string `json:"type"`
	ChannelOrder string `json:"channel_order"`
	ChannelType  string `json:"channel_type"`
	PixelSize    int64  `json:"pixel_size"`
	// The dimensions that Type lacks are 0.
	Width     int64 `json:"width"`
	Height    int64 `json:"height,omitzero"`
	Depth     int64 `json:"depth,omitzero"`
	ArraySize int64 `json:"array_size,omitzero"`
	// RowPitch is set for a two-dimensional image of a buffer.
	RowPitch int64 `json:"row_pitch,omitzero"`
}

// Sampler describes a sampler. Its strings are names of OpenCL constants, for GetConstant.
type Sampler struct {
	HasNormalizedCoordinates bool   `json:"normalized_coordinates"`
	AddressingMode           string `json:"addressing_mode"`
	FilterMode               string `json:"filter_mode"`
}

// MemoryKind says how memory is allocated.
type MemoryKind string

// The kinds of memory.
const (
	BufferMemory MemoryKind = "buffer"
	SVMMemory    MemoryKind = "svm"
	ImageMemory  MemoryKind = "image" // pixels without padding
)

// Memory is a range of bytes that overlaps no other.
type Memory struct {
	Kind MemoryKind `json:"kind"`
	Size int64      `json:"size"`
	// Input is a .npy file with the contents before the launch.
	Input string `json:"input"`
	// Output has the contents after it. It equals Input if nothing changed, and is "" unless the launch is Complete.
	Output string `json:"output,omitzero"`
}

// State says how the captured launch ended.
type State string

// The states.
const (
	Complete   State = "complete"
	Rejected   State = "rejected"   // the enqueue call returned Status
	Failed     State = "failed"     // the launch, or the read of its outputs, ended with Status
	Unfinished State = "unfinished" // the process ended before the outputs were saved
)

// Result is how the captured launch ended.
type Result struct {
	State  State `json:"state"`
	Status int32 `json:"status,omitzero"`
	// Findings has what cltap check found in the launch.
	Findings []string `json:"findings,omitempty"`
}

// Device is the device that ran the launch, in the driver's words.
type Device struct {
	Name          string `json:"name"`
	Platform      string `json:"platform"`
	Version       string `json:"version"`
	DriverVersion string `json:"driver_version"`
}

// Origin says where the launch came from.
type Origin struct {
	Executable   string `json:"executable"`    // without its directory
	LaunchNumber uint64 `json:"launch_number"` // among the matching launches, from 1
	CltapVersion string `json:"cltap_version"`
}

// Encode returns the contents of manifest.json.
func (m *Manifest) Encode() ([]byte, error) {
	encoded, err := json.Marshal(m, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(encoded, '\n'), err
}

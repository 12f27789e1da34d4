// Package npy reads and writes the header of NumPy's .npy format, for little-endian arrays of numbers in C order.
// The array's bytes follow the header, so callers stream them.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Type is the type of an element, as NumPy's kind and size in bytes.
type Type string

// The types.
const (
	Int8    Type = "i1"
	Uint8   Type = "u1"
	Int16   Type = "i2"
	Uint16  Type = "u2"
	Int32   Type = "i4"
	Uint32  Type = "u4"
	Int64   Type = "i8"
	Uint64  Type = "u8"
	Float16 Type = "f2"
	Float32 Type = "f4"
	Float64 Type = "f8"
)

var types = []Type{Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float16, Float32, Float64}

// GetSize returns the size of an element in bytes. t is one of the constants.
func (t Type) GetSize() int64 { return int64(t[1] - '0') }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return strings.HasPrefix(string(t), "f") }

// IsSigned reports whether t is a signed integer type.
func (t Type) IsSigned() bool { return strings.HasPrefix(string(t), "i") }

// Header describes an array.
type Header struct {
	Type  Type
	Shape []int64
}

// GetDataSize returns the size of the array in bytes.
func (h Header) GetDataSize() int64 {
	size := h.Type.GetSize()
	for _, length := range h.Shape {
		size *= length
	}
	return size
}

const (
	magic         = "\x93NUMPY"
	prefixSize    = len(magic) + 4 // with the version and the dictionary's size, in version 1.0
	dataAlignment = 64
)

// Encode returns the bytes that precede the array's, in version 1.0 of the format.
func (h Header) Encode() []byte {
	byteOrder := "<"
	if h.Type.GetSize() == 1 {
		byteOrder = "|"
	}
	var lengths []string
	for _, length := range h.Shape {
		lengths = append(lengths, strconv.FormatInt(length, 10))
	}
	shape := strings.Join(lengths, ", ")
	if len(lengths) == 1 {
		shape += ","
	}
	dictionary := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", byteOrder, h.Type, shape)
	paddingSize := dataAlignment - 1 - (prefixSize+len(dictionary))%dataAlignment
	dictionary += strings.Repeat(" ", paddingSize) + "\n"
	encoded := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(dictionary)))
	return append(encoded, dictionary...)
}

// ReadHeader consumes a header, and returns it with its size in bytes.
func ReadHeader(reader io.Reader) (Header, int64, error) {
	prefix := make([]byte, prefixSize)
	if _, err := io.ReadFull(reader, prefix); err != nil || string(prefix[:len(magic)]) != magic {
		return Header{}, 0, errors.New("not a .npy file: it does not start with the NumPy signature")
	}
	if version := prefix[len(magic)]; version != 1 {
		return Header{}, 0, fmt.Errorf(".npy version %d, expected 1, which numpy.save writes for arrays of numbers", version)
	}
	dictionary := make([]byte, binary.LittleEndian.Uint16(prefix[prefixSize-2:]))
	if _, err := io.ReadFull(reader, dictionary); err != nil {
		return Header{}, 0, fmt.Errorf("truncated .npy header: %w", err)
	}
	header, err := parseDictionary(string(dictionary))
	return header, int64(prefixSize + len(dictionary)), err
}

var (
	typePattern  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=])(\w+)['"]`)
	orderPattern = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapePattern = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d,\s]*)\)`)
)

func parseDictionary(dictionary string) (Header, error) {
	typeMatch := typePattern.FindStringSubmatch(dictionary)
	orderMatch := orderPattern.FindStringSubmatch(dictionary)
	shapeMatch := shapePattern.FindStringSubmatch(dictionary)
	switch {
	case typeMatch == nil || orderMatch == nil || shapeMatch == nil:
		return Header{}, errors.New("invalid .npy header: expected descr with one numeric type, fortran_order and shape")
	case typeMatch[1] == ">" || !slices.Contains(types, Type(typeMatch[2])):
		return Header{}, fmt.Errorf("unsupported .npy type %q, expected little-endian integers or floats", typeMatch[1]+typeMatch[2])
	case orderMatch[1] == "True":
		return Header{}, errors.New("the array is in Fortran order, expected C order (numpy.ascontiguousarray)")
	}
	header := Header{Type: Type(typeMatch[2])}
	size := header.Type.GetSize()
	for field := range strings.FieldsSeq(strings.ReplaceAll(shapeMatch[1], ",", " ")) {
		length, err := strconv.ParseInt(field, 10, 64)
		if err != nil || length > 0 && size > math.MaxInt64/length {
			return Header{}, fmt.Errorf("invalid .npy header: the size of shape (%.80s) overflows", shapeMatch[1])
		}
		size *= length
		header.Shape = append(header.Shape, length)
	}
	return header, nil
}

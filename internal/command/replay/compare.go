package replay

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/capture/npy"
)

// Tolerance makes two finite floats equal if |actual - expected| <= Absolute + Relative × |expected|.
// Any NaN equals any other. Integers are compared exactly.
type Tolerance struct {
	Relative float64 `json:"relative"`
	Absolute float64 `json:"absolute"`
}

// Difference describes the scalars of one argument that differ from the capture.
type Difference struct {
	Argument int    `json:"argument"`
	Name     string `json:"name,omitzero"`
	Type     string `json:"type"`  // of a scalar, as in OpenCL C
	Count    int64  `json:"count"` // of those that differ
	Total    int64  `json:"total"` // of those that were compared
	// FirstIndex counts scalars from the argument's pointer, so it is negative for a write before it.
	FirstIndex int64 `json:"first_index"`
	// Pixel has the x, y and z of FirstIndex in an image.
	Pixel    []int64 `json:"pixel,omitempty"`
	Expected string  `json:"expected"`
	Actual   string  `json:"actual"`
	// These cover the floats that differ, where the error is finite.
	MaxAbsoluteError float64 `json:"max_absolute_error,omitzero"`
	MaxRelativeError float64 `json:"max_relative_error,omitzero"`
}

var scalarNames = map[npy.Type]string{
	npy.Int8: "char", npy.Uint8: "uchar", npy.Int16: "short", npy.Uint16: "ushort", npy.Int32: "int", npy.Uint32: "uint",
	npy.Int64: "long", npy.Uint64: "ulong", npy.Float16: "half", npy.Float32: "float", npy.Float64: "double",
}

func decodeBits(scalar []byte) uint64 {
	var padded [8]byte
	copy(padded[:], scalar)
	return binary.LittleEndian.Uint64(padded[:])
}

func decodeHalf(bits uint64) float64 {
	exponent, mantissa := int(bits>>10&0x1f), float64(bits&0x3ff)
	var magnitude float64
	switch {
	case exponent == 0:
		magnitude = math.Ldexp(mantissa, -24)
	case exponent < 0x1f:
		magnitude = math.Ldexp(mantissa+1024, exponent-25)
	case mantissa == 0:
		magnitude = math.Inf(1)
	default:
		return math.NaN()
	}
	if bits&0x8000 != 0 {
		return -magnitude
	}
	return magnitude
}

func decodeFloat(scalar []byte) float64 {
	switch bits := decodeBits(scalar); len(scalar) {
	case 2:
		return decodeHalf(bits)
	case 4:
		return float64(math.Float32frombits(uint32(bits)))
	default:
		return math.Float64frombits(bits)
	}
}

func formatScalar(scalarType npy.Type, scalar []byte) string {
	switch unusedBitCount := 64 - 8*len(scalar); {
	case scalarType.IsFloat():
		return strconv.FormatFloat(decodeFloat(scalar), 'g', -1, max(8*len(scalar), 32))
	case scalarType.IsSigned():
		return strconv.FormatInt(int64(decodeBits(scalar)<<unusedBitCount)>>unusedBitCount, 10)
	}
	return strconv.FormatUint(decodeBits(scalar), 10)
}

func (t Tolerance) acceptsFloats(expected, actual float64) bool {
	if expected == actual || math.IsNaN(expected) && math.IsNaN(actual) {
		return true
	}
	isFinite := !math.IsInf(expected, 0) && !math.IsInf(actual, 0)
	return isFinite && math.Abs(actual-expected) <= t.Absolute+t.Relative*math.Abs(expected)
}

// comparison adds up the differences of one launch, from chunks that arrive in ascending order for each memory.
type comparison struct {
	manifest  *manifest.Manifest
	tolerance Tolerance
	totals    []*Difference // one for each argument and type that was compared
}

func (c *comparison) findTotal(s segment) *Difference {
	for _, total := range c.totals {
		if total.Argument == s.argumentIndex && total.Type == scalarNames[s.scalar] {
			return total
		}
	}
	total := &Difference{Argument: s.argumentIndex, Name: c.manifest.Arguments[s.argumentIndex].Name, Type: scalarNames[s.scalar]}
	c.totals = append(c.totals, total)
	return total
}

// addChunk takes whole scalars of a segment, from offset in its memory. It reports whether the bytes are identical.
func (c *comparison) addChunk(s segment, offset int64, expected, actual []byte) (isIdentical bool) {
	total, size := c.findTotal(s), int(s.scalar.GetSize())
	total.Total += int64(len(expected) / size)
	if bytes.Equal(expected, actual) {
		return true
	}
	isFloat, firstIndex := s.scalar.IsFloat(), (offset-s.origin)/int64(size)
	for position, index := 0, firstIndex; position < len(expected); position, index = position+size, index+1 {
		expectedScalar, actualScalar := expected[position:position+size], actual[position:position+size]
		if bytes.Equal(expectedScalar, actualScalar) || s.hasPadding && index&3 == 3 {
			continue
		}
		if isFloat {
			expectedValue, actualValue := decodeFloat(expectedScalar), decodeFloat(actualScalar)
			if c.tolerance.acceptsFloats(expectedValue, actualValue) {
				continue
			}
			total.addError(expectedValue, actualValue)
		}
		if total.Count++; total.Count == 1 {
			total.FirstIndex, total.Pixel = index, findPixel(c.manifest.Arguments[s.argumentIndex].Image, index*int64(size))
			total.Expected, total.Actual = formatScalar(s.scalar, expectedScalar), formatScalar(s.scalar, actualScalar)
		}
	}
	return false
}

func (d *Difference) addError(expected, actual float64) {
	absolute := math.Abs(actual - expected)
	if absolute <= math.MaxFloat64 { // not NaN or infinite
		d.MaxAbsoluteError = max(d.MaxAbsoluteError, absolute)
	}
	if relative := absolute / math.Abs(expected); relative <= math.MaxFloat64 {
		d.MaxRelativeError = max(d.MaxRelativeError, relative)
	}
}

// findPixel returns the coordinates of a byte of an image, which may be nil.
func findPixel(image *manifest.Image, offset int64) []int64 {
	if image == nil || offset < 0 {
		return nil
	}
	rowSize, rowCount := max(image.RowPitch, image.Width*image.PixelSize), image.GetRegion()[1]
	return []int64{offset % rowSize / image.PixelSize, offset / rowSize % rowCount, offset / rowSize / rowCount}
}

func (c *comparison) listDifferences() (differences []Difference) {
	for _, total := range c.totals {
		if total.Count > 0 {
			differences = append(differences, *total)
		}
	}
	return differences
}

package model

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"cltap/internal/text"
	"cltap/trace"
)

// maxPrintedBytes is how much of a struct is printed. The call that set it has all of it.
const maxPrintedBytes = 64

// AppendText appends "blur(source=mem#1, gain=0.5)", in a form that is safe on a terminal.
func (l *Launch) AppendText(dst []byte) []byte {
	if l.Kernel.Label == "" {
		dst = l.Kernel.Append(dst)
	}
	dst = append(dst, text.Line(text.Truncate(l.Kernel.Label, MaxNameLength))...)
	return append(l.AppendArguments(append(dst, '(')), ')')
}

// String returns what AppendText appends.
func (l *Launch) String() string { return string(l.AppendText(nil)) }

// AppendArguments appends what AppendText puts in parentheses. An ellipsis stands for arguments that may follow.
func (l *Launch) AppendArguments(dst []byte) []byte {
	separator := ""
	for i := range l.Arguments {
		dst, separator = l.Arguments[i].AppendText(append(dst, separator...)), ", "
	}
	if l.mayHaveMoreArguments {
		dst = append(append(dst, separator...), "…"...)
	}
	return dst
}

// AppendText appends "gain=0.5", or only the value if the argument has no name.
func (a *Argument) AppendText(dst []byte) []byte {
	if a.Parameter != nil && a.Parameter.Name != "" {
		dst = append(append(dst, text.Line(a.Parameter.Name)...), '=')
	}
	return a.AppendValue(dst)
}

// String returns what AppendText appends.
func (a *Argument) String() string { return string(a.AppendText(nil)) }

// AppendValue appends "0.5", "(1, 2)", "mem#1", "local[256]", "NULL", an address, "<0a0b0c>", "unset" or "?".
// Only a BytesArgument and a PointerArgument hold the program's data.
func (a *Argument) AppendValue(dst []byte) []byte {
	switch a.Kind {
	case UnsetArgument:
		return append(dst, "unset"...)
	case ObjectArgument:
		return trace.Object{Kind: a.Object.Kind, Number: a.Object.Number}.Append(dst)
	case PointerArgument:
		return trace.Object{Number: a.Address}.Append(dst)
	case NullArgument:
		if a.IsLocal() {
			return append(strconv.AppendUint(append(dst, "local["...), a.Size, 10), ']')
		}
		return append(dst, "NULL"...)
	case BytesArgument:
		if numberType, isNumber := a.findNumberType(); isNumber {
			return numberType.appendNumbers(dst, a.Bytes, false)
		}
		return a.appendBytes(dst)
	}
	return append(dst, '?')
}

// AppendJSON appends an object with the index, the name and the type if they are known, and the value. The value is
// a number, an array of numbers, or the string of AppendValue.
func (a *Argument) AppendJSON(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"index":`...), int64(a.Index), 10)
	if a.Parameter != nil {
		dst = text.AppendJSONString(append(dst, `,"name":`...), a.Parameter.Name)
		dst = text.AppendJSONString(append(dst, `,"type":`...), a.Parameter.TypeName)
	}
	dst = append(dst, `,"value":`...)
	if numberType, isNumber := a.findNumberType(); isNumber {
		return append(numberType.appendNumbers(dst, a.Bytes, true), '}')
	}
	return append(a.AppendValue(append(dst, '"')), `"}`...)
}

func (a *Argument) appendBytes(dst []byte) []byte {
	size := len(a.Bytes)
	var typeName string
	if a.Parameter != nil {
		typeName = a.Parameter.TypeName
	}
	isAggregate := strings.HasPrefix(typeName, "struct ") || strings.HasPrefix(typeName, "union ")
	switch {
	case size == 8 && strings.HasSuffix(typeName, "*"): // NULL, or what is no memory object
		return trace.Object{Number: decodeUint(a.Bytes)}.Append(dst)
	case !isAggregate && (size == 1 || size == 2 || size == 4 || size == 8):
		return strconv.AppendUint(append(dst, "0x"...), decodeUint(a.Bytes), 16)
	case size > maxPrintedBytes:
		dst = hex.AppendEncode(append(dst, '<'), a.Bytes[:maxPrintedBytes])
		return append(strconv.AppendInt(append(dst, "… "...), int64(size), 10), " bytes>"...)
	}
	return append(hex.AppendEncode(append(dst, '<'), a.Bytes), '>')
}

func decodeUint(littleEndian []byte) uint64 {
	var word [8]byte
	copy(word[:], littleEndian)
	return binary.LittleEndian.Uint64(word[:])
}

type numberClass uint8

const (
	signedClass numberClass = iota + 1
	unsignedClass
	floatClass
)

// numberType is a scalar or vector type of OpenCL C.
type numberType struct {
	class                     numberClass
	elementSize, elementCount int
}

var numberTypes = listNumberTypes()

func listNumberTypes() map[string]numberType {
	scalars := map[string]numberType{
		"half": {floatClass, 2, 1}, "float": {floatClass, 4, 1}, "double": {floatClass, 8, 1},
	}
	types := map[string]numberType{}
	for name, size := range map[string]int{"char": 1, "short": 2, "int": 4, "long": 8} {
		scalars[name], scalars["u"+name] = numberType{signedClass, size, 1}, numberType{unsignedClass, size, 1}
		types["signed "+name], types["unsigned "+name] = scalars[name], scalars["u"+name]
	}
	for name, scalar := range scalars {
		types[name] = scalar
		for _, count := range []int{2, 3, 4, 8, 16} {
			types[name+strconv.Itoa(count)] = numberType{scalar.class, scalar.elementSize, count}
		}
	}
	return types
}

// findNumberType fails for a typedef, which drivers do not resolve, and for a value that is not of its type's size.
func (a *Argument) findNumberType() (t numberType, isNumber bool) {
	if a.Kind != BytesArgument || a.Parameter == nil || a.Parameter.AddressSpace != trace.PrivateSpace {
		return t, false
	}
	t, isNumber = numberTypes[a.Parameter.TypeName]
	storedCount := t.elementCount
	if storedCount == 3 {
		storedCount = 4
	}
	return t, isNumber && len(a.Bytes) == storedCount*t.elementSize
}

func (t numberType) appendNumbers(dst, data []byte, isJSON bool) []byte {
	if t.elementCount == 1 {
		return t.appendElement(dst, data, isJSON)
	}
	prefix, separator, suffix := "(", ", ", ")"
	if isJSON {
		prefix, separator, suffix = "[", ",", "]"
	}
	for i := range t.elementCount {
		dst, prefix = t.appendElement(append(dst, prefix...), data[i*t.elementSize:], isJSON), separator
	}
	return append(dst, suffix...)
}

func (t numberType) appendElement(dst, data []byte, isJSON bool) []byte {
	bits := decodeUint(data[:t.elementSize])
	switch shift := 64 - 8*t.elementSize; t.class {
	case signedClass:
		return strconv.AppendInt(dst, int64(bits)<<shift>>shift, 10)
	case unsignedClass:
		return strconv.AppendUint(dst, bits, 10)
	}
	value, bitSize := math.Float64frombits(bits), 64
	switch t.elementSize {
	case 2:
		value = decodeHalf(uint16(bits))
	case 4:
		value, bitSize = float64(math.Float32frombits(uint32(bits))), 32
	}
	if isJSON && (math.IsNaN(value) || math.IsInf(value, 0)) {
		return append(strconv.AppendFloat(append(dst, '"'), value, 'g', -1, bitSize), '"')
	} else if t.elementSize == 2 {
		const halfDigits = 5 // tell any two values apart
		return strconv.AppendFloat(dst, value, 'g', halfDigits, bitSize)
	}
	return strconv.AppendFloat(dst, value, 'g', -1, bitSize)
}

// decodeHalf converts from IEEE 754 binary16.
func decodeHalf(bits uint16) (value float64) {
	switch exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff); {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		value = math.Ldexp(fraction+1024, exponent-25)
	case fraction == 0:
		value = math.Inf(1)
	default:
		return math.NaN()
	}
	if bits>>15 != 0 {
		return -value
	}
	return value
}

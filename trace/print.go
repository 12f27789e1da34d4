package trace

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"cltap/internal/text"
)

// String returns what AppendText appends.
func (v Value) String() string { return string(v.AppendText(nil)) }

// AppendText appends the value as strace would print it, in a form that is safe on a terminal.
func (v Value) AppendText(dst []byte) []byte { return v.appendText(dst) }

func (v *Value) appendText(dst []byte) []byte {
	switch {
	case v.form == Absent:
		return append(dst, '?')
	case v.form == Null:
		return append(dst, "NULL"...)
	case v.form == Number:
		return v.appendNumber(dst)
	case v.form == Handle:
		return v.names.appendObject(dst, v.number, v.second)
	case v.form == Data && v.Type.Class == ClassChar:
		if plainText(v.data) {
			return append(append(append(dst, '"'), v.data...), '"')
		}
		return strconv.AppendQuoteToGraphic(dst, string(v.data))
	case v.form == Data:
		return appendBytes(dst, v.data)
	}
	return v.appendParts(dst, ", ", "", "=", Value.AppendText)
}

// AppendJSON appends the value as JSON. Whatever has a name is a string, and so are addresses.
func (v Value) AppendJSON(dst []byte) []byte { return v.appendJSON(dst) }

func (v *Value) appendJSON(dst []byte) []byte {
	switch {
	case v.form == Absent || v.form == Null:
		return append(dst, "null"...)
	case v.form == Number && (v.Type.Class == ClassUnsigned || v.Type.Class == ClassSigned):
		return v.appendNumber(dst)
	case v.form == Number && v.Type.Class == ClassBool:
		return strconv.AppendBool(dst, v.number != 0)
	case v.form == Data && v.Type.Class == ClassChar:
		return text.AppendJSONString(dst, v.data)
	case v.form <= Data:
		return append(v.appendText(append(dst, '"')), '"')
	}
	return v.appendParts(dst, ",", `"`, ":", Value.AppendJSON)
}

// plainText reports whether b needs no escapes, in JSON or on a terminal.
func plainText(b []byte) bool {
	for _, c := range b {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func (v *Value) appendParts(dst []byte, comma, quote, equals string, part func(Value, []byte) []byte) []byte {
	separator := ""
	if v.isList() {
		dst = append(dst, '[')
		for e := range v.elements {
			dst, separator = part(e, append(dst, separator...)), comma
		}
		return append(dst, ']')
	}
	dst = append(dst, '{')
	for key, field := range v.fields {
		for _, s := range [...]string{separator, quote, key.Name, quote, equals} {
			dst = append(dst, s...)
		}
		dst, separator = part(field, dst), comma
	}
	return append(dst, '}')
}

// appendBytes prints what may be a scalar as the number that it is in memory, since nothing says
// whether a kernel takes it as an integer or a float. Anything else is its bytes in order.
func appendBytes(dst, b []byte) []byte {
	if len(b) == 1 || len(b) == 2 || len(b) == 4 || len(b) == 8 {
		var word [8]byte
		copy(word[:], b)
		return strconv.AppendUint(append(dst, "0x"...), binary.LittleEndian.Uint64(word[:]), 16)
	}
	return append(hex.AppendEncode(append(dst, '<'), b), '>')
}

func (v *Value) appendNumber(dst []byte) []byte {
	switch v.Type.Class {
	case ClassUnsigned:
		return strconv.AppendUint(dst, v.number, 10)
	case ClassAddress:
		return appendAddress(dst, v.number)
	case ClassBool:
		if v.number == 0 {
			return append(dst, "CL_FALSE"...)
		}
		return append(dst, "CL_TRUE"...)
	}
	if c := v.Type.constants[v.number]; c != nil {
		return append(dst, c.Name...)
	}
	if v.Type.Class == ClassFlags && v.number != 0 {
		return v.appendFlags(dst)
	}
	if n := v.Int(); v.Type.Class == ClassSigned || n < 16 {
		return strconv.AppendInt(dst, n, 10)
	}
	return appendAddress(dst, v.number)
}

func (v *Value) appendFlags(dst []byte) []byte {
	left := v.number
	for _, c := range v.Type.Names {
		if bits := uint64(c.Value); bits != 0 && left&bits == bits {
			if dst, left = append(dst, c.Name...), left&^bits; left == 0 {
				return dst
			}
			dst = append(dst, '|')
		}
	}
	return appendAddress(dst, left)
}

package trace

import (
	"bytes"
	"encoding/binary"

	"cltap/trace/format"
)

// Form says what a Value holds.
type Form uint8

// The forms of value.
const (
	Absent  Form = iota // an output that was not written, or memory that could not be read
	Null                // a NULL pointer
	Number              // see Uint and Int
	Handle              // see Object
	Data                // bytes or text; see Bytes
	Numbers             // see Uints
	Handles             // see Objects
	Record              // a struct or a property list (see Field), or an array of structs or of strings
)

// Value is an argument or a result. It is valid for as long as its call is.
type Value struct {
	Type *Type // of the value, or of its elements; nil if there is no such argument

	names  *names
	data   []byte
	number uint64 // or a handle's code
	second uint64 // of a handle
	form   Form
	coded  bool // data is encoded, and not a copy of memory
	array  bool
}

// Form says what the value holds.
func (v Value) Form() Form { return v.form }

// Uint returns a Number, or the first of Numbers, or 0.
func (v Value) Uint() uint64 {
	if v.form == Numbers {
		v.take(v.names, v.Type, v.coded, v.data)
	}
	if v.form != Number {
		return 0
	}
	return v.number
}

// Int is Uint for a signed type.
func (v Value) Int() int64 {
	if v.Type == nil {
		return 0
	}
	spare := 64 - 8*min(v.Type.Size, 8)
	if v.Type.Class != ClassSigned && v.Type.Class != ClassEnum {
		spare = 0
	}
	return int64(v.Uint()) << spare >> spare
}

// Object returns a Handle, or the first of Handles, or NULL.
func (v Value) Object() Object {
	if v.form == Handles {
		v.take(v.names, v.Type, v.coded, v.data)
	}
	if v.form != Handle {
		return Object{}
	}
	return v.names.object(v.number, v.second)
}

// Uints appends a Number or Numbers.
func (v Value) Uints(dst []uint64) []uint64 {
	switch v.form {
	case Number:
		return append(dst, v.number)
	case Numbers:
		for e := range v.elements {
			dst = append(dst, e.number)
		}
	}
	return dst
}

// Objects appends a Handle or Handles.
func (v Value) Objects(dst []Object) []Object {
	switch v.form {
	case Handle:
		return append(dst, v.Object())
	case Handles:
		for e := range v.elements {
			dst = append(dst, e.Object())
		}
	}
	return dst
}

// Bytes returns Data. Text has no trailing NUL.
func (v Value) Bytes() []byte {
	if v.form != Data {
		return nil
	}
	return v.data
}

// Field returns a member of a struct, or the value of a key in a property list.
func (v Value) Field(name string) Value {
	if v.form == Record && !v.isList() {
		for key, field := range v.fields {
			if key.Name == name {
				return field
			}
		}
	}
	return Value{}
}

// Plain reports whether the value is a Number or Numbers with no names to decode.
func (v Value) Plain() bool {
	return (v.form == Number || v.form == Numbers) && (v.Type.Class == ClassUnsigned || v.Type.Class == ClassSigned)
}

// isList reports whether the value has elements. A property list has fields instead.
func (v Value) isList() bool {
	return v.form == Numbers || v.form == Handles || v.form == Record && v.array && v.Type.Class != ClassProperties
}

// takePointer sets v from a tag and what follows it at the front of b, and returns the rest.
func (v *Value) takePointer(n *names, t *Type, array bool, b []byte) []byte {
	*v = Value{}
	if v.Type = t; len(b) == 0 {
		return nil
	}
	tag, b := uvarint(b)
	size := (tag - format.TagData) >> 1
	if tag == format.TagNull {
		v.form = Null
		return b
	} else if tag == format.TagAbsent {
		return b
	} else if size > uint64(len(b)) {
		return nil
	}
	v.names, v.data, v.coded, v.array = n, b[:size], tag&1 != 0, array
	switch {
	case t.Class == ClassByte && v.coded: // a kernel argument that is a handle
		v.number, v.second, _ = n.handle(v.data)
		v.form = Handle
	case t.Class == ClassChar:
		v.form, v.data = Data, bytes.TrimSuffix(v.data, []byte{0})
	case t.Class == ClassByte:
		v.form = Data
	case !v.coded && (len(v.data)%t.Size != 0 || !array && t.Class != ClassProperties && len(v.data) != t.Size):
		v.form, v.Type = Data, n.bytes // the driver's answer is not of the size that the schema expects
	case t.Class == ClassStruct || t.Class == ClassProperties || t.Class == ClassText:
		v.form = Record
	case !array:
		v.take(n, t, v.coded, v.data)
	case t.Class == ClassHandle:
		v.form = Handles
	default:
		v.form = Numbers
	}
	return b[size:]
}

// element takes one value of type t off the front of b, which is part of v's data.
func (v *Value) element(t *Type, b []byte) (e Value, rest []byte) {
	rest = e.take(v.names, t, v.coded, b)
	return e, rest
}

// take sets v from one value of type t at the front of b, and returns the rest. It works in place
// because copying a Value that was just built costs more than decoding it.
func (v *Value) take(n *names, t *Type, coded bool, b []byte) []byte {
	*v = Value{}
	v.Type, v.names, v.form, v.coded = t, n, Number, coded
	switch {
	case len(b) == 0:
		v.form = Absent
	case t.Class == ClassStruct:
		rest := b[min(t.Size, len(b)):]
		if v.coded {
			rest = b
			for _, f := range t.Fields {
				rest = v.take(n, f.typ, coded, rest)
			}
		}
		*v, b = Value{Type: t, names: n, form: Record, coded: coded, data: b[:len(b)-len(rest)]}, rest
	case !v.coded:
		var word [8]byte
		b = b[copy(word[:t.Size], b):]
		v.number = binary.LittleEndian.Uint64(word[:])
		if t.Class == ClassHandle {
			v.form, v.number, v.second = Handle, format.RawKind, v.number
		}
	case t.Class == ClassText:
		v.form, v.Type = Data, textType
		v.data, b, _ = bytes.Cut(b, []byte{0})
	case t.Class == ClassHandle:
		v.form = Handle
		v.number, v.second, b = v.names.handle(b)
	default:
		v.number, b = uvarint(b)
		v.number = t.truncate(v.number)
	}
	return b
}

var textType = &Type{Name: "char", Class: ClassChar, Size: 1}

func (v *Value) elements(yield func(Value) bool) {
	for b := v.data; len(b) > 0; {
		var e Value
		if b = e.take(v.names, v.Type, v.coded, b); !yield(e) {
			return
		}
	}
}

// fields yields the members of a struct or the entries of a property list.
func (v Value) fields(yield func(*Constant, Value) bool) {
	b := v.data
	for _, f := range v.Type.Fields {
		if !v.coded {
			b = v.data[min(f.Value, int64(len(v.data))):]
		}
		var field Value
		if field, b = v.element(f.typ, b); !yield(f, field) {
			return
		}
	}
	for v.Type.Class == ClassProperties {
		var key, value Value
		if key, b = v.element(v.Type, b); key.number == 0 {
			return
		}
		c := v.Type.constants[key.number]
		if c == nil {
			c = &Constant{Name: string(appendAddress(nil, key.number))}
		}
		if value, b = v.property(c, b); !yield(c, value) {
			return
		}
	}
}

// property takes the value of a key off the front of b.
func (v *Value) property(key *Constant, b []byte) (Value, []byte) {
	t := key.typ
	if t == nil || t.Class == ClassStruct || t.Class == ClassProperties {
		t = v.names.number
	}
	if !key.Array {
		return v.element(t, b)
	}
	list := Value{Type: t, names: v.names, form: Numbers, coded: v.coded, array: true}
	if t.Class == ClassHandle {
		list.form = Handles
	}
	for rest := b; ; {
		list.data = b[:len(b)-len(rest)]
		var e Value
		if e, rest = v.element(t, rest); e.form == Absent || e.number == t.truncate(uint64(key.End)) {
			return list, rest
		}
	}
}

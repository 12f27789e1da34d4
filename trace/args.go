package trace

import (
	"slices"
	"strings"

	"cltap/trace/format"
)

// Args appends a value for each of the function's Params.
func (c *Call) Args(dst []Value) []Value {
	first := len(dst)
	dst = slices.Grow(dst, len(c.Function.Params))[:first+len(c.Function.Params)]
	values, inputs, outputs := dst[first:], c.entry, c.exit
	for i := range values {
		if p := &c.Function.Params[i]; p.Out {
			outputs = c.decodeParam(&values[i], p, outputs)
		} else {
			inputs = c.decodeParam(&values[i], p, inputs)
		}
	}
	return dst
}

// decodeParam sets v from the parameter at the front of b, and returns the rest.
func (c *Call) decodeParam(v *Value, p *Param, b []byte) []byte {
	t, array := p.typ, p.Array
	if p.query >= 0 {
		t, array = c.names.findResultType(c.Function.Params[p.query].typ, c.UintAt(p.query))
	}
	if p.Pointer {
		return v.takePointer(c.names, t, array, b)
	}
	return v.take(c.names, t, true, b)
}

// Arg returns the value of the named parameter, or an Absent one.
func (c *Call) Arg(name string) Value {
	for i := range c.Function.Params {
		if c.Function.Params[i].Name == name {
			return c.ArgAt(i)
		}
	}
	return Value{}
}

// ArgAt returns the value of Function.Params[index], or an Absent one for -1.
func (c *Call) ArgAt(index int) (v Value) {
	if index < 0 {
		return Value{}
	}
	p, b := c.seek(index)
	c.decodeParam(&v, p, b)
	return v
}

// KeyAt is ArgAt(index).Object().Key(), without the cost of making a Value.
func (c *Call) KeyAt(index int) Key {
	code, second := c.findHandle(index)
	if kind := c.names.kinds[code&format.KindMask].Name; kind != "" {
		return Key{kind, code >> format.NumberShift}
	}
	return Key{Number: second}
}

// ObjectAt is ArgAt(index).Object(), likewise.
func (c *Call) ObjectAt(index int) Object {
	if index < 0 {
		return Object{}
	}
	return c.names.object(c.findHandle(index))
}

// UintAt is ArgAt(index).Uint(), likewise.
func (c *Call) UintAt(index int) uint64 {
	if index < 0 {
		return 0
	}
	p, b := c.seek(index)
	if !p.isNumber {
		return c.ArgAt(index).Uint()
	}
	number, _ := uvarint(b)
	return p.typ.truncate(number)
}

// AppendObjectNumbers appends the numbers of the objects of one kind in the input array Function.Params[index].
// offset is where that parameter starts in Inputs: the length of InputsBefore(index).
func (c *Call) AppendObjectNumbers(dst []uint64, kind string, index, offset int) []uint64 {
	b := coded(c.entry[offset:])
	if b == nil || !c.Function.Params[index].isHandle {
		for _, object := range c.ArgAt(index).Objects(nil) {
			if object.Kind == kind {
				dst = append(dst, object.Number)
			}
		}
		return dst
	}
	for len(b) > 0 {
		var code uint64
		if code, _, b = c.names.handle(b); c.names.kinds[code&format.KindMask].Name == kind {
			dst = append(dst, code>>format.NumberShift)
		}
	}
	return dst
}

// findHandle returns the two numbers of a parameter's first handle, or zeros.
func (c *Call) findHandle(index int) (code, second uint64) {
	if index < 0 {
		return 0, 0
	}
	p, b := c.seek(index)
	if len(b) == 0 {
		return 0, 0
	} else if p.Pointer {
		b = coded(b)
	}
	if p.isHandle && b != nil {
		code, second, _ = c.names.handle(b)
		return code, second
	}
	v := c.ArgAt(index)
	if v.form == Handles {
		v.take(v.names, v.Type, v.coded, v.data)
	}
	if v.form != Handle {
		return 0, 0
	}
	return v.number, v.second
}

// coded returns what the pointer at the front of b leads to: empty for NULL, and nil unless it is encoded.
func coded(b []byte) []byte {
	tag, b := uvarint(b)
	switch size := (tag - format.TagData) >> 1; {
	case tag < format.TagData:
		return []byte{}
	case tag&1 == 0 || size > uint64(len(b)):
		return nil
	default:
		return b[:size]
	}
}

// seek returns a parameter, and the call's record from that parameter on.
func (c *Call) seek(index int) (*Param, []byte) {
	p, b := &c.Function.Params[index], c.entry
	if p.Out {
		b = c.exit
	}
	for _, before := range p.preceding {
		b = c.names.skip(before, b)
	}
	return p, b
}

// findResultType returns the type of the result of a query.
func (n *names) findResultType(queryType *Type, query uint64) (t *Type, array bool) {
	if c := queryType.constants[query]; c != nil && c.typ != nil {
		return c.typ, c.Array
	}
	return n.bytes, true
}

func (n *names) skip(p *Param, b []byte) []byte {
	if !p.Pointer && p.isHandle {
		_, _, b = n.handle(b)
		return b
	}
	tag, b := uvarint(b)
	if p.Pointer && tag >= format.TagData {
		return b[min((tag-format.TagData)>>1, uint64(len(b))):]
	}
	return b
}

// StatusName returns the name of the call's status.
func (c *Call) StatusName() string { return c.names.StatusName(c.Status) }

// Blocking reports whether the call waits for the device.
func (c *Call) Blocking() bool {
	return c.Function.Role == RoleWait || c.UintAt(c.Function.blocking) != 0
}

// CommandName returns the name of the kernel that the call enqueues, or of what else it does.
func (c *Call) CommandName() string {
	if kernel := c.ObjectAt(c.Function.kernel); kernel.Label != "" {
		return kernel.Label
	}
	return c.Function.command
}

// Queue returns the queue that the call names, or NULL.
func (c *Call) Queue() Object {
	if queue := c.ObjectAt(c.Function.queue); queue != (Object{}) || !c.Function.Enqueues() {
		return queue
	}
	return c.Fact(c.Arg("command_buffer").Object(), "CL_COMMAND_BUFFER_QUEUES_KHR").Object()
}

// FreedAddresses appends the addresses of the shared allocations that the call frees, or enqueues
// to be freed.
func (c *Call) FreedAddresses(dst []uint64) []uint64 {
	if c.Function.Role == RoleFree {
		return append(dst, c.ArgAt(len(c.Function.Params)-1).Uint())
	}
	if strings.HasPrefix(c.Function.Name, "clEnqueueSVMFree") {
		return c.Arg("svm_pointers").Uints(dst)
	}
	return dst
}

// Fact is what the driver said about an object when a call had failed, or had built a program
// that was to be saved.
type Fact struct {
	Of    Object
	Query string
	Value Value
}

// Facts returns the facts that were gathered for the call, other than those about devices.
func (c *Call) Facts() (facts []Fact) {
	for b := c.facts; len(b) > 0; {
		of, query, value, rest := c.names.fact(b)
		if b = rest; query != nil {
			var v Value
			v.takePointer(c.names, query.typ, query.Array, value)
			facts = append(facts, Fact{c.names.object(of[0], of[1]), query.Name, v})
		}
	}
	return facts
}

// Fact returns the answer to one query about an object, or an Absent value.
func (c *Call) Fact(of Object, name string) Value {
	b := c.facts
	if of.Kind == "device" {
		b = *c.names.deviceFacts.Load()
	}
	for len(b) > 0 {
		handle, query, value, rest := c.names.fact(b)
		if b = rest; query != nil && query.Name == name && c.names.object(handle[0], handle[1]).Key() == of.Key() {
			var v Value
			v.takePointer(c.names, query.typ, query.Array, value)
			return v
		}
	}
	return Value{}
}

// fact takes a fact off the front of b, and leaves its value encoded.
func (n *names) fact(b []byte) (of [2]uint64, query *Constant, value, rest []byte) {
	of[0], of[1], b = n.handle(b)
	index, b := uvarint(b)
	if index >= uint64(len(n.Facts)) || n.Facts[index].typ == nil {
		return of, nil, nil, nil
	}
	return of, n.Facts[index], b, n.skip(&Param{Pointer: true}, b)
}

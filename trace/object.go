package trace

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cltap/trace/format"
)

// Object is an OpenCL object, NULL, or an address that the recorder knew as no object.
type Object struct {
	Kind     string // "kernel", "mem", ...; "" for NULL or an address
	Number   uint64 // counts the objects of its kind from 1; or the address
	Released bool   // the program had given up its last reference
	Label    string // the name of a kernel, of a device, or of a queue's device
	Device   uint64 // the number of a queue's device
}

// Key is the identity of an object within one trace.
type Key struct {
	Kind   string
	Number uint64
}

// Key returns the object's identity.
func (o Object) Key() Key { return Key{o.Kind, o.Number} }

// String returns "kernel#3", "NULL" or an address.
func (o Object) String() string { return string(o.Append(nil)) }

// Append appends what String returns.
func (o Object) Append(dst []byte) []byte {
	if o.Kind == "" {
		return appendAddress(dst, o.Number)
	}
	return appendName(dst, o.Kind, o.Number)
}

// appendObject is object and Append, without the labels.
func (n *names) appendObject(dst []byte, code, second uint64) []byte {
	if kind := n.kinds[code&format.KindMask].Name; kind != "" {
		return appendName(dst, kind, code>>format.NumberShift)
	}
	return appendAddress(dst, second)
}

func appendName(dst []byte, kind string, number uint64) []byte {
	return strconv.AppendUint(append(append(dst, kind...), '#'), number, 10)
}

func appendAddress(dst []byte, address uint64) []byte {
	if address == 0 {
		return append(dst, "NULL"...)
	}
	return strconv.AppendUint(append(dst, "0x"...), address, 16)
}

type label struct {
	text   string
	device uint64             // in format 1
	kernel *KernelDescription // or nil
}

// labelBits is how many bits of a handle's second number hold its label. A queue's device number is above them.
const labelBits = 24

// names is what a call needs from its trace to decode its arguments.
type names struct {
	*Schema
	version uint32
	// The kinds that have a device number. From format 2, a queue's follows its label.
	deviceKind, queueKind uint64
	kinds                 [format.RawKind + 1]Kind
	// These grow while clones of calls are read on other goroutines.
	labels      atomic.Pointer[[]label]
	deviceFacts atomic.Pointer[[]byte]
	modules     atomic.Pointer[[]*Module]
	stacks      atomic.Pointer[[]*Stack]
	stated      map[[2]uint64]bool // the handle and the index of each of deviceFacts
}

func newNames(s *Schema, version uint32) *names {
	n := &names{Schema: s, version: version, stated: map[[2]uint64]bool{}}
	copy(n.kinds[1:], s.Kinds)
	n.deviceKind = uint64(slices.Index(n.kinds[:], Kind{Name: "device", Labelled: true}))
	n.queueKind = uint64(slices.Index(n.kinds[:], Kind{Name: "queue", Labelled: true}))
	n.labels.Store(&[]label{{}})
	n.deviceFacts.Store(new([]byte))
	n.modules.Store(new([]*Module))
	n.stacks.Store(new([]*Stack))
	return n
}

// addDeviceFact keeps a fact if it is about a device, and so holds for all later calls too.
func (n *names) addDeviceFact(payload []byte) bool {
	code, _, rest := n.handle(payload)
	if n.kinds[code&format.KindMask].Name != "device" {
		return false
	}
	if index, _ := uvarint(rest); !n.stated[[2]uint64{code, index}] {
		n.stated[[2]uint64{code, index}] = true
		facts := append(*n.deviceFacts.Load(), payload...)
		n.deviceFacts.Store(&facts)
	}
	return true
}

func (n *names) addLabel(payload []byte) {
	device, name := uint64(0), payload
	if n.version == 1 {
		device, name = uvarint(payload)
	}
	added := label{text: string(name), device: device}
	if text, isKernel := strings.CutPrefix(added.text, KernelDescriptionMark); isKernel && n.version > 1 {
		added.text, added.kernel = n.parseKernelLabel(text)
	}
	labels := append(*n.labels.Load(), added)
	n.labels.Store(&labels)
}

// handle takes a handle off the front of b. The second number is its label or its address.
func (n *names) handle(b []byte) (code, second uint64, rest []byte) {
	code, b = uvarint(b)
	if code&format.KindMask == format.RawKind || n.kinds[code&format.KindMask].Labelled {
		second, b = uvarint(b)
		if code&format.KindMask == n.queueKind && n.version > 1 {
			var device uint64
			device, b = uvarint(b)
			second |= device << labelBits
		}
	}
	return code, second, b
}

func (n *names) object(code, second uint64) Object {
	kind := n.kinds[code&format.KindMask].Name
	if kind == "" {
		return Object{Number: second}
	}
	o := Object{Kind: kind, Number: code >> format.NumberShift, Released: code&format.ReleasedBit != 0}
	if labels, index := *n.labels.Load(), second%(1<<labelBits); index < uint64(len(labels)) {
		o.Label, o.Device = labels[index].text, labels[index].device
	}
	if code&format.KindMask == n.deviceKind {
		o.Device = o.Number
	} else if n.version > 1 {
		o.Device = second >> labelBits
	}
	return o
}

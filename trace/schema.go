package trace

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cltap/trace/format"
)

// Schema describes the functions and types of one trace, as the recorder knew them.
type Schema struct {
	Kinds     []Kind      `json:"kinds"` // a handle's kind is 1 + its index here
	Types     []*Type     `json:"types"`
	Functions []*Function `json:"functions"`
	Facts     []*Constant `json:"facts"`

	status, bytes, number *Type
}

// Kind is a kind of OpenCL object.
type Kind struct {
	Name     string `json:"name"`
	Labelled bool   `json:"labelled,omitempty"`
}

// Class says what the values of a type are.
type Class string

// The classes of type.
const (
	ClassUnsigned   Class = "unsigned"
	ClassSigned     Class = "signed"
	ClassBool       Class = "bool"
	ClassEnum       Class = "enum"
	ClassFlags      Class = "flags"
	ClassAddress    Class = "address"
	ClassHandle     Class = "handle"
	ClassChar       Class = "char"
	ClassByte       Class = "byte"
	ClassStruct     Class = "struct"
	ClassProperties Class = "properties"
	// ClassText is the element of an array of strings.
	ClassText Class = "text"
)

// Type says how to read and print a value.
type Type struct {
	Name   string      `json:"name"`
	Class  Class       `json:"class"`
	Size   int         `json:"size"`
	Names  []*Constant `json:"names,omitempty"`
	Fields []*Constant `json:"fields,omitempty"` // each Value is the field's offset

	constants map[uint64]*Constant
}

// Constant is a named value, with the type of what goes with it if it is a query or a key.
type Constant struct {
	Name     string `json:"n"`
	Value    int64  `json:"v,omitempty"`
	TypeName string `json:"t,omitempty"`
	Array    bool   `json:"a,omitempty"`
	End      int64  `json:"e,omitempty"` // what ends an Array inside a property list

	typ *Type
}

// Role says what a function does.
type Role string

// The roles.
const (
	RoleOther    Role = ""
	RoleQuery    Role = "query"
	RoleCreate   Role = "create"
	RoleRetain   Role = "retain"
	RoleRelease  Role = "release"
	RoleBuild    Role = "build"
	RoleSetArg   Role = "setarg"
	RoleLaunch   Role = "launch"
	RoleTransfer Role = "transfer"
	RoleMap      Role = "map"
	RoleEnqueue  Role = "enqueue"
	RoleWait     Role = "wait"
	RoleAlloc    Role = "alloc"
	RoleFree     Role = "free"
)

// Function is an OpenCL function.
type Function struct {
	Index  int     `json:"-"` // in Schema.Functions
	Name   string  `json:"name"`
	Role   Role    `json:"role,omitempty"`
	Params []Param `json:"params,omitempty"`
	// HasStack marks a function whose entry record starts with the number of the call's stack.
	HasStack bool `json:"stack,omitempty"`

	// Indexes in Params, or -1.
	blocking, queue, kernel int
	command                 string
}

// Enqueues reports whether the function puts a command on a queue.
func (f *Function) Enqueues() bool {
	return f.Role == RoleLaunch || f.Role == RoleTransfer || f.Role == RoleMap || f.Role == RoleEnqueue
}

// FindParam returns the index in Params of the first of the names that the function has, or -1.
func (f *Function) FindParam(names ...string) int {
	return slices.IndexFunc(f.Params, func(p Param) bool { return slices.Contains(names, p.Name) })
}

// Param is a parameter of a function, or its result.
type Param struct {
	Name     string `json:"name"`
	TypeName string `json:"type"`
	Out      bool   `json:"out,omitempty"`     // in the exit record
	Pointer  bool   `json:"pointer,omitempty"` // starts with a tag
	Array    bool   `json:"array,omitempty"`
	// Query names the earlier parameter whose constant gives this one's type.
	Query string `json:"query,omitempty"`

	typ                *Type
	query              int      // index in Params, or -1
	preceding          []*Param // those before it in the same record
	isHandle, isNumber bool
}

// StatusName returns the name of a status code, or its number if it has none.
func (s *Schema) StatusName(status int32) string {
	if c := s.status.constants[uint64(uint32(status))]; c != nil {
		return c.Name
	}
	return strconv.Itoa(int(status))
}

// lastSchema saves parsing the same text again for each process of a run.
var lastSchema struct {
	sync.Mutex
	text   string
	schema *Schema
}

func parseSchema(text []byte, isCompressed bool) (*Schema, error) {
	lastSchema.Lock()
	defer lastSchema.Unlock()
	if lastSchema.schema == nil || lastSchema.text != string(text) {
		s, err := decodeSchema(text, isCompressed)
		if err != nil {
			return nil, err
		}
		lastSchema.text, lastSchema.schema = string(text), s
	}
	return lastSchema.schema, nil
}

func decodeSchema(text []byte, isCompressed bool) (*Schema, error) {
	if isCompressed {
		decompressor, err := gzip.NewReader(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		if text, err = io.ReadAll(io.LimitReader(decompressor, maxDescription)); err != nil {
			return nil, err
		}
	}
	s := new(Schema)
	if err := json.Unmarshal(text, s); err != nil {
		return nil, err
	}
	return s, s.link()
}

// link replaces the names by which the schema's parts refer to each other, and checks them.
func (s *Schema) link() (err error) {
	if slices.Contains(s.Types, nil) || slices.Contains(s.Functions, nil) {
		return fmt.Errorf("a type or function is null")
	}
	if len(s.Kinds) >= format.RawKind ||
		slices.ContainsFunc(s.Kinds, func(k Kind) bool { return !plainText([]byte(k.Name)) }) {
		return fmt.Errorf("the kinds of object are %v", s.Kinds)
	}
	s.bytes = &Type{Name: "uint8_t", Class: ClassByte, Size: 1}
	s.number = &Type{Name: "void *", Class: ClassAddress, Size: 8}
	types := make(map[string]*Type, len(s.Types))
	for _, t := range s.Types {
		if t.Size < 1 || t.Class != ClassStruct && t.Size > 8 {
			return fmt.Errorf("type %q has size %d", t.Name, t.Size)
		}
		types[t.Name] = t
	}
	find := func(name string) *Type {
		if types[name] == nil {
			err = fmt.Errorf("type %q is not defined", name)
			return s.bytes
		}
		return types[name]
	}
	constants := slices.Clone(s.Facts)
	for _, t := range s.Types {
		constants = append(append(constants, t.Names...), t.Fields...)
	}
	for _, c := range constants {
		if c == nil {
			return fmt.Errorf("a constant is null")
		} else if !plainText([]byte(c.Name)) {
			return fmt.Errorf("%q is no name", c.Name)
		} else if c.TypeName != "" {
			c.typ = find(c.TypeName)
		}
	}
	for _, t := range s.Types {
		if err := t.link(); err != nil {
			return err
		}
	}
	if s.status = types["status"]; s.status == nil {
		s.status = s.number
	}
	for i, f := range s.Functions {
		if !plainText([]byte(f.Name)) ||
			slices.ContainsFunc(f.Params, func(p Param) bool { return !plainText([]byte(p.Name)) }) {
			return fmt.Errorf("function %q has what is no name", f.Name)
		}
		f.Index = i
		f.link(find)
	}
	return err
}

func (t *Type) link() error {
	t.constants = make(map[uint64]*Constant, len(t.Names))
	for _, c := range slices.Backward(t.Names) { // the first of two names wins
		t.constants[t.truncate(uint64(c.Value))] = c
	}
	if t.Class == ClassStruct && len(t.Fields) == 0 {
		return fmt.Errorf("struct %q has no fields", t.Name)
	}
	for _, f := range t.Fields {
		if f.typ == nil || f.typ.Class == ClassStruct || f.typ.Class == ClassProperties || f.Value < 0 {
			return fmt.Errorf("field %q of %q is not a plain value", f.Name, t.Name)
		}
	}
	return nil
}

func (t *Type) truncate(n uint64) uint64 {
	return n << (64 - 8*min(t.Size, 8)) >> (64 - 8*min(t.Size, 8))
}

func (f *Function) link(find func(string) *Type) {
	var inputs, outputs []*Param
	for i := range f.Params {
		p := &f.Params[i]
		p.typ = find(p.TypeName)
		p.query = slices.IndexFunc(f.Params[:i], func(q Param) bool { return q.Name == p.Query })
		p.isHandle = p.typ.Class == ClassHandle && (p.query < 0 || !p.Pointer)
		p.isNumber = !p.Pointer && p.query < 0 && !p.isHandle && p.typ.Class != ClassStruct && p.typ.Class != ClassText
		record := &inputs
		if p.Out {
			record = &outputs
		}
		p.preceding, *record = *record, append(*record, p)
	}
	input := func(match func(Param) bool) int {
		return slices.IndexFunc(f.Params, func(p Param) bool { return !p.Out && match(p) })
	}
	f.blocking = input(func(p Param) bool { return strings.HasPrefix(p.Name, "blocking") })
	f.queue = input(func(p Param) bool { return p.TypeName == "cl_command_queue" })
	f.kernel = input(func(p Param) bool { return p.TypeName == "cl_kernel" })
	f.command = strings.TrimPrefix(f.Name, "clEnqueue")
}

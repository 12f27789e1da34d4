package api

import (
	"regexp"
	"slices"
	"testing"
)

func TestTypesAreConsistent(t *testing.T) {
	values := map[string]int64{}
	for i, typ := range Types {
		if TypeNamed(typ.Name) != &Types[i] {
			t.Errorf("%s is stated twice", typ.Name)
		}
		for _, c := range typ.Names {
			if v, ok := values[c.Name]; ok && v != c.Value {
				t.Errorf("%s has two values", c.Name)
			}
			values[c.Name] = c.Value
			if (c.Type != "" || typ.Class == PropertyList) && TypeNamed(c.Type) == nil {
				t.Errorf("%s has the unknown type %q", c.Name, c.Type)
			}
		}
		for _, f := range typ.Fields {
			if !slices.ContainsFunc(Types[:i], func(t Type) bool { return t.Name == f.Type }) {
				t.Errorf("%s.%s has the type %q, which is not stated before it", typ.Name, f.Name, f.Type)
			}
		}
	}
}

var identifier = regexp.MustCompile(`[a-z_]\w*`)

func TestFunctionsAreConsistent(t *testing.T) {
	known := []string{"sizeof", "size_t", "pixel_size", "mem_size", "result"}
	seen := map[string]bool{}
	for _, f := range Functions {
		if seen[f.Name] {
			t.Errorf("%s is stated twice", f.Name)
		}
		seen[f.Name] = true
		if f.Returns != "void" && TypeNamed(f.Returns) == nil {
			t.Errorf("%s returns the unknown type %q", f.Name, f.Returns)
		}
		expressions := f.Bytes
		for i, p := range f.Params {
			if f.Param(p.Name) != &f.Params[i] {
				t.Errorf("%s has two parameters called %s", f.Name, p.Name)
			}
			if problem := checkParam(f, p); problem != "" {
				t.Errorf("%s: %s %s", f.Name, p.Name, problem)
			}
			expressions += " " + p.Len + " " + p.Count + " " + p.Query
		}
		for _, name := range identifier.FindAllString(expressions, -1) {
			if f.Param(name) == nil && !slices.Contains(known, name) {
				t.Errorf("%s refers to %s, which is not a parameter", f.Name, name)
			}
		}
	}
	if len(Dispatch) != 150 {
		t.Errorf("the dispatch table has %d slots, want 150", len(Dispatch))
	}
	for _, name := range Dispatch {
		if name != "" && !seen[name] {
			t.Errorf("the slot %s has no function", name)
		}
	}
}

func checkParam(f Function, p Param) string {
	typ := TypeNamed(p.Type)
	switch {
	case typ == nil:
		return "has the unknown type " + p.Type
	case (p.Pass == Properties) != (typ.Class == PropertyList):
		return "is a property list by only one of its type and its passing"
	case p.Len == "" && slices.Contains([]Pass{In, Out, Info, KernelArg, Texts}, p.Pass):
		return "has no length"
	case p.Pass == Info && slices.ContainsFunc(TypeNamed(f.Param(p.Query).Type).Names, func(c Constant) bool { return c.Type == "" }):
		return "answers a query that has no result type"
	}
	for _, inner := range p.Signature {
		if problem := checkParam(f, inner); problem != "" {
			return "has a parameter that " + problem
		}
	}
	return ""
}

package api

import "slices"

// Functions holds every entry point that a driver on Linux can have.
var Functions = slices.Concat(objectFunctions, memoryFunctions, programFunctions, enqueueFunctions,
	commandBufferFunctions, drafts(), sharingFunctions, extensionFunctions, unregisteredFunctions)

// Types holds every type that Functions use. A type comes after those that it is made of.
var Types = slices.Concat(scalars, handles, enums, bitFields, deviceQueries, objectQueries,
	propertyLists, structs)

// TypeNamed returns the type with that name, or nil.
func TypeNamed(name string) *Type {
	if i := slices.IndexFunc(Types, func(t Type) bool { return t.Name == name }); i >= 0 {
		return &Types[i]
	}
	return nil
}

// Param returns the parameter with that name, or nil.
func (f Function) Param(name string) *Param {
	if i := slices.IndexFunc(f.Params, func(p Param) bool { return p.Name == name }); i >= 0 {
		return &f.Params[i]
	}
	return nil
}

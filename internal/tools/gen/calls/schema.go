package calls

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/klauspost/compress/gzip"

	"cltap/internal/opencl/api"
	"cltap/trace"
)

// GenerateSchema returns layer/schema_gen.json.gz, which tells a reader what the interceptors write.
func GenerateSchema() []byte {
	s := trace.Schema{Kinds: listKinds(), Types: []*trace.Type{
		{Name: "text", Class: trace.ClassText, Size: 1},
		{Name: "code", Class: trace.ClassStruct, Size: 16, Fields: []*trace.Constant{
			{Name: "size", TypeName: "size_t"}, {Name: "hash", Value: 8, TypeName: "void *"},
		}},
	}}
	for _, t := range api.Types {
		s.Types = append(s.Types, schemaType(t))
	}
	for _, f := range listRecordedFunctions() {
		s.Functions = append(s.Functions, schemaFunction(f))
	}
	for _, fact := range api.Facts {
		s.Facts = append(s.Facts, schemaConstant(findFactResult(fact)))
	}
	// The module pins this compressor, so the file does not change with the toolchain.
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestCompression)
	if err == nil {
		err = errors.Join(json.NewEncoder(writer).Encode(s), writer.Close())
	}
	if err != nil {
		panic(err)
	}
	return compressed.Bytes()
}

func schemaConstant(c api.Constant) *trace.Constant {
	return &trace.Constant{Name: c.Name, Value: c.Value, TypeName: c.Type, Array: c.Array, End: c.End}
}

func schemaType(t api.Type) *trace.Type {
	out := &trace.Type{Name: t.Name, Class: trace.Class(t.Class), Size: t.Size}
	for _, c := range t.Names {
		out.Names = append(out.Names, schemaConstant(c))
	}
	offset := 0
	for _, f := range t.Fields {
		size := api.TypeNamed(f.Type).Size
		offset = (offset + size - 1) / size * size
		out.Fields = append(out.Fields, &trace.Constant{Name: f.Name, Value: int64(offset), TypeName: f.Type})
		offset += size
	}
	return out
}

func schemaFunction(f api.Function) *trace.Function {
	out := &trace.Function{Name: f.PublicName(), Role: trace.Role(f.Role), HasStack: hasStack(f)}
	for _, p := range f.Params {
		param := trace.Param{
			Name: p.Name, TypeName: p.Type, Query: p.Query, Out: p.Pass == api.Out || p.Pass == api.Info,
			Pointer: !slices.Contains([]api.Pass{api.ByValue, api.Callback, api.UserData}, p.Pass),
			Array:   p.Len != "1" && (p.Pass == api.In || p.Pass == api.Out) || p.Pass == api.Texts,
		}
		switch p.Pass {
		case api.Status:
			continue
		case api.Texts:
			param.TypeName = "text"
		case api.Code:
			param.TypeName = "code"
		}
		out.Params = append(out.Params, param)
	}
	if hasResult(f) {
		out.Params = append(out.Params, trace.Param{Name: "result", TypeName: f.Returns, Out: true})
	}
	return out
}

func hasResult(f api.Function) bool { return f.Returns != "cl_int" && f.Returns != "void" }

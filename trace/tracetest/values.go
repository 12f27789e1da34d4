package tracetest

import (
	"fmt"
	"slices"

	"cltap/trace"
	"cltap/trace/format"
)

// Args holds a call's arguments and results by parameter name. A value is an int, a uint64, a trace.Object, a slice
// of uint64 or of trace.Object, a string, or the []byte that a pointer leads to. What is left out is 0 or NULL.
type Args map[string]any

// appendArgs appends either the inputs or the outputs of a call.
func (w *Writer) appendArgs(dst []byte, function *trace.Function, args Args, isOutput bool) []byte {
	for name := range args {
		if function.FindParam(name) < 0 {
			panic(fmt.Sprintf("tracetest: %s has no parameter %s", function.Name, name))
		}
	}
	for _, param := range function.Params {
		if param.Out != isOutput {
			continue
		}
		data, isEncoded := w.encodeValue(args[param.Name])
		switch {
		case len(data) == 0:
			dst = append(dst, format.TagNull) // which is also the number 0 and the NULL handle
		case !param.Pointer:
			dst = append(dst, data...)
		case isEncoded:
			dst = append(appendNumbers(dst, format.TagData+2*uint64(len(data))+1), data...)
		default:
			dst = append(appendNumbers(dst, format.TagData+2*uint64(len(data))), data...)
		}
	}
	return dst
}

func (w *Writer) encodeValue(value any) (data []byte, isEncoded bool) {
	switch value := value.(type) {
	case nil:
		return nil, false
	case int:
		return appendNumbers(nil, uint64(value)), true
	case uint64:
		return appendNumbers(nil, value), true
	case []uint64:
		return appendNumbers(nil, value...), true
	case trace.Object:
		return w.appendHandle(nil, value), true
	case []trace.Object:
		for _, object := range value {
			data = w.appendHandle(data, object)
		}
		return data, true
	case string:
		return []byte(value), false
	case []byte:
		return value, false
	}
	panic(fmt.Sprintf("tracetest: cannot encode a %T", value))
}

func (w *Writer) appendHandle(dst []byte, object trace.Object) []byte {
	if object.Kind == "" {
		return appendNumbers(dst, format.RawKind, object.Number)
	}
	index := slices.IndexFunc(w.schema.Kinds, func(kind trace.Kind) bool { return kind.Name == object.Kind })
	code := object.Number<<format.NumberShift | uint64(index+1)
	if object.Released {
		code |= format.ReleasedBit
	}
	dst = appendNumbers(dst, code)
	if w.schema.Kinds[index].Labelled {
		dst = appendNumbers(dst, w.findLabel(object.Label))
	}
	if object.Kind == "queue" {
		dst = appendNumbers(dst, object.Device)
	}
	return dst
}

func (w *Writer) findLabel(text string) uint64 {
	number, isKnown := w.labels[text]
	if !isKnown && text != "" {
		number = uint64(len(w.labels) + 1)
		w.labels[text] = number
		w.names.appendRecord(format.OpLabel, w.Now, []byte(text))
	}
	return number
}

package trace

import (
	"cltap/internal/container"
	"cltap/internal/text"
)

// ArgumentEncoder writes the arguments of one trace's calls as JSON. The zero value is ready for use.
type ArgumentEncoder struct {
	formatter ArgumentFormatter
	keys      [][]string // for each function, `"name":` for each parameter
}

// Append appends a call's arguments as a JSON object, in order. An output that the call did not
// write is left out.
func (a *ArgumentEncoder) Append(dst []byte, call *Call) []byte {
	keys := container.GrowTo(&a.keys, call.Function.Index)
	for _, param := range call.Function.Params[len(*keys):] {
		*keys = append(*keys, string(text.AppendJSONString(nil, param.Name))+":")
	}
	dst = a.formatter.appendArguments(append(dst, '{'), call, *keys, true)
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, '}')
}

package trace

import (
	"cltap/internal/container"
	"cltap/trace/format"
)

// maxCachedInputSize is the size of the largest inputs whose text an ArgumentFormatter keeps.
const maxCachedInputSize = 1024

// bypassCountAfterMiss spares the copying for a function whose first argument keeps changing, as clReleaseEvent's does.
const bypassCountAfterMiss = 15

// ArgumentFormatter formats the arguments of one trace's calls. A loop repeats most of its inputs, so the formatter
// reuses the text of the leading inputs that a call shares with the previous call of its function.
// The zero value is ready for use.
type ArgumentFormatter struct {
	caches []inputCache // by Function.Index
	// argumentCaches serves clSetKernelArg, whose calls differ from the previous one in the kernel or the index.
	argumentCaches [64]inputCache
	argumentSetter *Function
}

// inputCache holds the leading inputs of a function's latest call, as recorded and as text.
type inputCache struct {
	inputs, text []byte
	ends         []inputEnd // one for each of those parameters
	bypassCount  int        // of the next calls, which are not to be kept
}

type inputEnd struct{ inputOffset, textOffset int }

// truncateToMatch drops the parameters from the first one that differs in inputs.
func (c *inputCache) truncateToMatch(inputs []byte) {
	if len(inputs) >= len(c.inputs) && string(inputs[:len(c.inputs)]) == string(c.inputs) {
		return
	}
	commonSize := 0
	for commonSize < len(inputs) && inputs[commonSize] == c.inputs[commonSize] {
		commonSize++
	}
	count := 0
	var end inputEnd
	for ; c.ends[count].inputOffset <= commonSize; count++ {
		end = c.ends[count]
	}
	c.inputs, c.text, c.ends = c.inputs[:end.inputOffset], c.text[:end.textOffset], c.ends[:count]
	if count == 0 {
		c.bypassCount = bypassCountAfterMiss
	}
}

// AppendText appends the call's first len(prefixes) arguments as text, each after its prefix. A function's prefixes
// must be the same in every call.
func (f *ArgumentFormatter) AppendText(dst []byte, call *Call, prefixes []string) []byte {
	return f.appendArguments(dst, call, prefixes, false)
}

func (f *ArgumentFormatter) findCache(call *Call) *inputCache {
	if f.argumentSetter == nil && call.Function.Name == "clSetKernelArg" {
		f.argumentSetter = call.Function
	}
	if call.Function != f.argumentSetter {
		return container.GrowTo(&f.caches, call.Function.Index)
	}
	code, _, rest := call.names.handle(call.entry)
	index, _ := uvarint(rest)
	return &f.argumentCaches[(code>>format.NumberShift*11+index)%uint64(len(f.argumentCaches))]
}

// appendArguments, with isJSON, leaves out an Absent value and puts a comma after any other.
func (f *ArgumentFormatter) appendArguments(dst []byte, call *Call, prefixes []string, isJSON bool) []byte {
	function := call.Function
	cache := f.findCache(call)
	cache.truncateToMatch(call.entry)
	textStart := len(dst)
	dst = append(dst, cache.text...)

	inputs, outputs := call.entry[len(cache.inputs):], call.exit
	end := inputEnd{len(cache.inputs), len(cache.text)}
	isCacheable := len(call.entry) <= maxCachedInputSize && cache.bypassCount == 0
	cache.bypassCount = max(cache.bypassCount-1, 0)
	for index := len(cache.ends); index < len(prefixes); index++ {
		var value Value
		param := &function.Params[index]
		isCacheable = isCacheable && !param.Out && len(inputs) > 0
		if param.Out {
			outputs = call.decodeParam(&value, param, outputs)
		} else {
			inputs = call.decodeParam(&value, param, inputs)
		}
		if !isJSON {
			dst = value.appendText(append(dst, prefixes[index]...))
		} else if value.form != Absent {
			dst = append(value.appendJSON(append(dst, prefixes[index]...)), ',')
		}
		// After a value that is cut off, inputs is nil.
		if isCacheable && inputs != nil {
			end = inputEnd{len(call.entry) - len(inputs), len(dst) - textStart}
			cache.ends = append(cache.ends, end)
		}
	}
	if end.inputOffset > len(cache.inputs) {
		cache.inputs = append(cache.inputs, call.entry[len(cache.inputs):end.inputOffset]...)
		cache.text = append(cache.text, dst[textStart+len(cache.text):textStart+end.textOffset]...)
	}
	return dst
}

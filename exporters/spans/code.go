package spans

import (
	"strings"

	"cltap/internal/analysis/symbolize"
	"cltap/internal/container"
	"cltap/trace"
)

// stackAttributes is what is computed once for each stack.
type stackAttributes struct {
	callSite   []Attribute
	stackTrace []byte // nil until a span needs it
}

// findStackAttributes returns nil for a call without a stack.
func (c *Converter) findStackAttributes(call *trace.Call) *stackAttributes {
	stack := call.GetStack()
	if stack == nil {
		return nil
	}
	cached := container.GrowTo(&c.stacks, int(stack.Number))
	if *cached == nil {
		site, scratch := symbolize.FindCallSite(stack), Span{textLimit: c.span.textLimit}
		scratch.addString("code.function.name", site.Function)
		scratch.addString("code.file.path", site.File)
		if site.Line > 0 {
			scratch.addInt("code.line.number", int64(site.Line))
		} else {
			scratch.addString("opencl.code.address", site.FormatFullLocation())
		}
		*cached = &stackAttributes{callSite: scratch.Attributes}
	}
	return *cached
}

func (c *Converter) addCallSite(call *trace.Call) {
	if attributes := c.findStackAttributes(call); attributes != nil {
		c.span.Attributes = append(c.span.Attributes, attributes.callSite...)
	}
}

// addStackTrace is for failed and blocked spans only, since a stack is many times the size of a span.
func (c *Converter) addStackTrace(call *trace.Call) {
	attributes := c.findStackAttributes(call)
	if attributes == nil {
		return
	}
	if attributes.stackTrace == nil {
		var lines []string
		if resolved := symbolize.ResolveStack(call.GetStack()); resolved != nil {
			for _, frame := range resolved.Frames {
				lines = append(lines, frame.FormatFull())
			}
		}
		attributes.stackTrace = []byte(Clean(strings.Join(lines, "\n"), c.span.textLimit))
	}
	if len(attributes.stackTrace) > 0 {
		c.span.Attributes = append(c.span.Attributes, Attribute{Key: "code.stacktrace", Kind: Text, Text: attributes.stackTrace})
	}
}

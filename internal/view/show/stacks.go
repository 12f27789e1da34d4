package show

import (
	"encoding/json"
	"fmt"

	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
	"cltap/trace"
)

// maxCachedStackBytes bounds the text that a stackCache holds.
const maxCachedStackBytes = 16 << 20

// stackCache holds the text of each stack that has been printed. Its zero value is ready for use.
type stackCache struct {
	texts map[*trace.Stack][]byte
	size  int
}

// findText returns nothing for a call that has no stack.
func (c *stackCache) findText(call *trace.Call, format func(*symbolize.Stack) []byte) []byte {
	stack := call.GetStack()
	formatted, isCached := c.texts[stack]
	if isCached {
		return formatted
	}
	if resolved := symbolize.ResolveStack(stack); resolved != nil {
		formatted = format(resolved)
	}
	if c.size += len(formatted); c.texts == nil || c.size > maxCachedStackBytes {
		c.texts, c.size = map[*trace.Stack][]byte{}, len(formatted)
	}
	c.texts[stack] = formatted
	return formatted
}

// formatStack returns a line for each frame, and marks the call site.
func (f *textFormat) formatStack(stack *symbolize.Stack) (lines []byte) {
	for i, frame := range stack.Frames {
		colour, mark := f.dim, "  "
		if i == stack.CallSiteIndex {
			colour, mark = "", "> "
		}
		lines = fmt.Appendf(lines, "        %s%sat %s%s\n", colour, mark, text.Line(frame.FormatFull()), f.reset)
	}
	if stack.IsTruncated {
		lines = fmt.Appendf(lines, "          %s… (the outer frames were not recorded)%s\n", f.dim, f.reset)
	}
	for _, frame := range stack.Frames {
		f.stackNotes.add(frame.Note)
	}
	return lines
}

// formatStack returns the keys of a call that describe its stack.
func (f *jsonFormat) formatStack(stack *symbolize.Stack) []byte {
	// A struct of strings and numbers cannot fail to be marshalled.
	callSite, _ := json.Marshal(stack.Frames[stack.CallSiteIndex])
	frames, _ := json.Marshal(stack)
	return text.EscapeEncodedJSON(fmt.Appendf(nil, `,"call_site":%s,"stack":%s`, callSite, frames))
}

// noteList holds distinct sentences, in the order in which they were added.
type noteList struct {
	notes   []string
	isAdded map[string]bool
}

func (l *noteList) add(note string) {
	if note == "" || l.isAdded[note] {
		return
	}
	if l.isAdded == nil {
		l.isAdded = map[string]bool{}
	}
	l.notes, l.isAdded[note] = append(l.notes, note), true
}

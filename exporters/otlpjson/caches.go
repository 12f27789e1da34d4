package otlpjson

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"cltap/exporters/spans"
	"cltap/internal/text"
)

// Consecutive spans mostly share their trace id, their parent, their thread and the leading digits of their times.
// These caches format each of them once.

// attributeCache holds the last attribute that it encoded for each length of key.
type attributeCache [32]struct {
	attribute spans.Attribute
	encoded   []byte
}

func (c *attributeCache) appendAttributes(dst []byte, attributes []spans.Attribute) []byte {
	for index := range attributes {
		a := &attributes[index]
		entry := &c[len(a.Key)%len(c)]
		if cached := &entry.attribute; a.Kind == spans.Ints || a.Kind != cached.Kind || a.Int != cached.Int ||
			a.Key != cached.Key || !bytes.Equal(a.Text, cached.Text) || entry.encoded == nil {
			cached.Key, cached.Kind, cached.Int, cached.Text = a.Key, a.Kind, a.Int, append(cached.Text[:0], a.Text...)
			entry.encoded = appendAttributes(entry.encoded[:0], attributes[index:index+1])
		}
		dst = append(dst, entry.encoded...)
	}
	return dst
}

// nameCache holds the fields between the ids and the start time, for the last span with each length of name.
type nameCache [32]struct {
	name    string
	flags   uint32
	encoded []byte
}

func (c *nameCache) appendFields(dst []byte, name string, flags uint32) []byte {
	entry := &c[len(name)%len(c)]
	if entry.name != name || entry.flags != flags || entry.encoded == nil {
		b := strconv.AppendUint(append(entry.encoded[:0], `","flags":`...), uint64(flags), 10)
		b = text.AppendJSONEscaped(append(b, `,"name":"`...), name)
		entry.name, entry.flags, entry.encoded = name, flags, append(b, `","kind":1,"startTimeUnixNano":"`...)
	}
	return append(dst, entry.encoded...)
}

// hexCache holds the last id that it formatted.
type hexCache struct{ id, text []byte }

func (c *hexCache) appendID(dst, id []byte) []byte {
	if !bytes.Equal(c.id, id) {
		c.id, c.text = append(c.id[:0], id...), hex.AppendEncode(c.text[:0], id)
	}
	return append(dst, c.text...)
}

// timeFormatter holds the digits of the last millisecond that it formatted.
type timeFormatter struct {
	milliseconds uint64
	digits       []byte
}

func (f *timeFormatter) appendTime(dst []byte, nanoseconds uint64) []byte {
	milliseconds, remainder := nanoseconds/1e6, uint32(nanoseconds%1e6)
	if milliseconds == 0 {
		return strconv.AppendUint(dst, nanoseconds, 10)
	}
	if milliseconds != f.milliseconds {
		f.milliseconds, f.digits = milliseconds, strconv.AppendUint(f.digits[:0], milliseconds, 10)
	}
	high, low := &threeDigits[remainder/1000], &threeDigits[remainder%1000]
	return append(append(dst, f.digits...), high[0], high[1], high[2], low[0], low[1], low[2])
}

var threeDigits = func() (digits [1000][3]byte) {
	for number := range digits {
		digits[number] = [3]byte{'0' + byte(number/100), '0' + byte(number/10%10), '0' + byte(number%10)}
	}
	return digits
}()

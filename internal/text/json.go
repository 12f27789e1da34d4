package text

import (
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var isPlainInJSON = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// AppendJSONString appends s as a quoted JSON string. Unlike jsontext.AppendQuote, it escapes every character that
// a terminal would act on, such as U+009B and U+202E. Invalid UTF-8 becomes U+FFFD.
func AppendJSONString[T string | []byte](dst []byte, s T) []byte {
	return append(AppendJSONEscaped(append(dst, '"'), s), '"')
}

// AppendJSONEscaped is AppendJSONString without the quotes.
func AppendJSONEscaped[T string | []byte](dst []byte, s T) []byte {
	for i := range len(s) {
		if !isPlainInJSON[s[i]] {
			return appendEscapedRunes(append(dst, s[:i]...), string(s[i:]))
		}
	}
	return append(dst, s...)
}

func appendEscapedRunes(dst []byte, s string) []byte {
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case unicode.IsGraphic(r):
			dst = utf8.AppendRune(dst, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
	}
	return dst
}

// EscapeEncodedJSON takes the output of another JSON encoder, and escapes what AppendJSONString would have escaped.
// Every encoder escapes the characters below U+0020, and characters above U+007E occur only inside strings.
func EscapeEncodedJSON(encoded []byte) []byte {
	if !slices.ContainsFunc(encoded, func(b byte) bool { return b > '~' }) {
		return encoded
	}
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r <= '~' {
			escaped = append(escaped, byte(r))
		} else {
			escaped = appendEscapedRunes(escaped, string(r))
		}
	}
	return escaped
}

// JSONWriter applies EscapeEncodedJSON to each write, which must not end inside a character.
type JSONWriter struct{ Output io.Writer }

func (w JSONWriter) Write(encoded []byte) (int, error) {
	if _, err := w.Output.Write(EscapeEncodedJSON(encoded)); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

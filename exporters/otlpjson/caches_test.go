package otlpjson

import (
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"cltap/exporters/spans"
)

func TestCachedTimesEqualFormattedOnes(t *testing.T) {
	times := rapid.OneOf(rapid.Uint64(), rapid.Uint64Range(0, 3e6), rapid.Uint64Range(1e18, 1e18+3e6))
	rapid.Check(t, func(t *rapid.T) {
		var formatter timeFormatter
		for _, time := range rapid.SliceOf(times).Draw(t, "times") {
			if actual := string(formatter.appendTime(nil, time)); actual != strconv.FormatUint(time, 10) {
				t.Fatalf("%d becomes %s", time, actual)
			}
		}
	})
}

func TestCachedFieldsEqualEncodedOnes(t *testing.T) {
	texts := rapid.SampledFrom([]string{"", "a", "b", "\"", "ab"})
	attributes := rapid.Custom(func(t *rapid.T) spans.Attribute {
		return spans.Attribute{
			Key:  texts.Draw(t, "key"),
			Kind: rapid.SampledFrom([]spans.Kind{spans.Text, spans.Int, spans.Ints, spans.True}).Draw(t, "kind"),
			Int:  rapid.Int64Range(0, 1).Draw(t, "int"),
			Text: []byte(texts.Draw(t, "text")),
			Ints: rapid.SliceOfN(rapid.Int64Range(0, 1), 0, 1).Draw(t, "ints"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		var cache attributeCache
		var names nameCache
		for _, list := range rapid.SliceOf(rapid.SliceOf(attributes)).Draw(t, "lists") {
			name, flags := texts.Draw(t, "name"), rapid.Uint32Range(0, 1).Draw(t, "flags")
			actual := cache.appendAttributes(names.appendFields(nil, name, flags), list)
			expected := appendAttributes(new(nameCache).appendFields(nil, name, flags), list)
			if string(actual) != string(expected) {
				t.Fatalf("got %s, expected %s", actual, expected)
			}
		}
	})
}

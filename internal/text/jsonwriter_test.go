package text_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"cltap/internal/text"
)

func TestJSONWriterKeepsTheValueAndPrintsNoControlCharacter(t *testing.T) {
	characters := rapid.OneOf(rapid.Rune(), rapid.SampledFrom([]rune("\x1b\x7f\u009b\u202e\U000e0001\\\"é")))
	rapid.Check(t, func(t *rapid.T) {
		expected := rapid.StringOf(characters).Draw(t, "value")
		var output strings.Builder
		if err := json.NewEncoder(text.JSONWriter{Output: &output}).Encode(expected); err != nil {
			t.Fatal(err)
		}
		var decoded string
		if err := json.Unmarshal([]byte(output.String()), &decoded); err != nil || decoded != expected {
			t.Fatalf("%q decodes to %q: %v", &output, decoded, err)
		}
		if strings.ContainsFunc(strings.TrimSuffix(output.String(), "\n"), func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%q has a control character", &output)
		}
	})
}

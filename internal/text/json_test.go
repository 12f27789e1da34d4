package text

import (
	"encoding/json/v2"
	"strings"
	"testing"
	"unicode"
)

func FuzzAppendJSONString(f *testing.F) {
	for _, seed := range []string{"", "plain", "a\"b\\c\n\x00\x7f", "\u009b\u202e\U000e0001", "é\xff×"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		encoded := AppendJSONString(nil, s)
		var decoded string
		if err := json.Unmarshal(encoded, &decoded); err != nil || decoded != string([]rune(s)) {
			t.Errorf("%q is encoded as %s, which decodes to %q with error %v", s, encoded, decoded, err)
		}
		if strings.ContainsFunc(string(encoded), func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%q has a raw control character", encoded)
		}
	})
}

package text_test

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"cltap/internal/text"
)

func TestQuotedWordsSurvivePrintingAndTheShell(t *testing.T) {
	pieces := []string{"a", "/", " ", "'", `"`, `\`, "$(id)", "`", "~", "*", "!", "#", "=", "\n", "\r", "\x1b", "\xff", "é", "7"}
	random := rand.New(rand.NewPCG(1, 2))
	script, expected := `printf '%s\0'`, ""
	for range 500 {
		word := ""
		for range random.IntN(6) {
			word += pieces[random.IntN(len(pieces))]
		}
		script, expected = script+" "+text.Line(text.QuoteWord(word)), expected+word+"\x00"
	}
	bash := exec.Command("bash")
	bash.Stdin = strings.NewReader(script)
	if got, err := bash.Output(); err != nil || string(got) != expected {
		t.Errorf("%v: got %q, expected %q", err, got, expected)
	}
}

func TestQuotedPathIsNoOption(t *testing.T) {
	if quoted := text.QuotePath("-r f"); quoted != "'./-r f'" {
		t.Errorf("got %s", quoted)
	}
}

package text

import "testing"

func TestLineEscapesWhatATerminalActsOn(t *testing.T) {
	for in, want := range map[string]string{
		"blur":          "blur",
		"a\x1b[2Jb\n":   `a\x1b[2Jb\n`,
		"\"größe\"\xff": `"größe"\xff`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestDurationKeepsThreeDigits(t *testing.T) {
	for ns, want := range map[int64]string{87: "87 ns", 1250000: "1.25 ms", 999999: "1 ms", 3600e9: "1h0m0s"} {
		if got := Duration(ns); got != want {
			t.Errorf("Duration(%d) = %q, want %q", ns, got, want)
		}
	}
}

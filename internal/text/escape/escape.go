// Package escape makes text from a traced program or a driver safe to print. The library links it, so it imports
// nothing that costs start-up time.
package escape

import (
	"strconv"
	"strings"
	"unicode"
)

var (
	unquoter = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	spacer   = strings.NewReplacer("\r\n", "\n", "\t", "    ")
)

func isPrintableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

func needsEscape(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }

// Line turns whatever a terminal would act on, or is not UTF-8, into a Go escape.
func Line(s string) string {
	if isPrintableASCII(s) || !strings.ContainsFunc(s, needsEscape) {
		return s
	}
	quoted := strconv.QuoteToGraphic(s)
	return unquoter.Replace(quoted[1 : len(quoted)-1])
}

// Lines is Line for text that keeps its line breaks, such as a build log.
func Lines(s string) string {
	if isPrintableASCII(s) {
		return s
	}
	lines := strings.Split(spacer.Replace(s), "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

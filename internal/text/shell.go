package text

import (
	"fmt"
	"strings"
)

func needsShellQuoting(r rune) bool {
	isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !isAlphanumeric && !strings.ContainsRune("_@%+:,./-", r)
}

// QuoteWord returns one shell word, which stays the same word when it is printed and pasted.
func QuoteWord(word string) string {
	switch {
	case word != "" && !strings.ContainsFunc(word, needsShellQuoting):
		return word
	case Line(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	quoted := []byte("$'")
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + "'"
}

// QuotePath quotes a path for this system's shell. It also keeps the path from being parsed as an option.
func QuotePath(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return quotePath(path)
}

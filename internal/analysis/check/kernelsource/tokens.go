package kernelsource

import (
	"slices"
	"strings"
)

// token is an identifier, a number, an operator, or `"` for any string or character literal.
type token struct {
	text string
	// conditionalCount is the number of conditional directives, such as #if and #endif, before the token.
	conditionalCount int
	// closer is the index of the bracket that matches an opening one, or 0.
	closer int
}

var longOperators = []string{
	"<<=", ">>=", "++", "--", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=",
	"|=", "^=", "##",
}

func isIdentifierByte(b byte) bool {
	return b == '_' || b >= '0' && b <= '9' || b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= 0x80
}

func isIdentifier(text string) bool {
	return text != "" && isIdentifierByte(text[0]) && (text[0] < '0' || text[0] > '9')
}

// cutToken takes the first token off text. It returns "" for a space or a comment, and "\n" for the end of a line.
func cutToken(text string) (first, rest string) {
	switch b := text[0]; {
	case b == '\n':
		return "\n", text[1:]
	case b <= ' ':
		return "", text[1:]
	case strings.HasPrefix(text, "//"):
		if end := strings.IndexByte(text, '\n'); end >= 0 {
			return "", text[end:]
		}
		return "", ""
	case strings.HasPrefix(text, "/*"):
		_, rest, _ = strings.Cut(text[2:], "*/")
		return "", rest
	case b == '"' || b == '\'':
		return `"`, skipLiteral(text)
	case isIdentifierByte(b):
		isNumber, end := b >= '0' && b <= '9', 1
		for end < len(text) && (isIdentifierByte(text[end]) || isNumber && text[end] == '.') {
			end++
		}
		return text[:end], text[end:]
	}
	for _, operator := range longOperators {
		if strings.HasPrefix(text, operator) {
			return operator, text[len(operator):]
		}
	}
	return text[:1], text[1:]
}

func skipLiteral(text string) string {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '\n':
			return text[i:]
		case text[0]:
			return text[i+1:]
		}
	}
	return ""
}

// splitLines returns the tokens of each logical line that has any.
func splitLines(text string) (lines [][]string) {
	text = strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text) + "\n"
	var line []string
	for text != "" {
		var word string
		switch word, text = cutToken(text); {
		case word == "\n" && len(line) > 0:
			lines, line = append(lines, line), nil
		case word != "" && word != "\n":
			line = append(line, word)
		}
	}
	if len(line) > 0 {
		lines = append(lines, line)
	}
	return lines
}

func matchBrackets(tokens []token) {
	var openers [3][]int
	for i := range tokens {
		if kind := slices.Index([]string{"(", "[", "{"}, tokens[i].text); kind >= 0 {
			openers[kind] = append(openers[kind], i)
		} else if kind := slices.Index([]string{")", "]", "}"}, tokens[i].text); kind >= 0 && len(openers[kind]) > 0 {
			last := len(openers[kind]) - 1
			tokens[openers[kind][last]].closer = i
			openers[kind] = openers[kind][:last]
		}
	}
}

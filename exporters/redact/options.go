package redact

import (
	"regexp"
	"strings"
)

const whitespace = " \t\r\n\v\f"

var (
	// A macro definition up to its value. Compilers accept the flag and the name in one word or in two.
	definitionPattern = regexp.MustCompile(`^["'\\]*(?:-Wp,)?(?:[-/]D|--define-macro=?)["'\s\\]*(?:[A-Za-z_$][\w$]*)?`)
	macroNamePattern  = regexp.MustCompile(`^["'\\]*[A-Za-z_$][\w$]*`)
	optionNamePattern = regexp.MustCompile(`^--?[A-Za-z][\w-]*`)
	// Options whose values are versions, numbers of the compiler's own, paths or names.
	publicOptionPattern = regexp.MustCompile(`^(?:-(?:cl-[a-z0-9-]+|spir-std)=(?:CLC?\+*|clc?\+*)?[0-9.]+|-[IU][^=\s]*|-I"[^"=]*")$`)
	// The operand of -I, -U, -include or -x.
	publicOperandPattern = regexp.MustCompile(`^(?:[^-=\s][^=\s]*|"[^"=]*")$`)
)

// FilterBuildOptions replaces the value of each macro definition with its size: -DKEY<32 bytes>. It does the same to
// the value of an unknown option, and to a word that is no option, since that may be the rest of a value with spaces.
func FilterBuildOptions(options string) string {
	var result strings.Builder
	previousWord := ""
	for rest := options; rest != ""; {
		trimmed := strings.TrimLeft(rest, whitespace)
		result.WriteString(rest[:len(rest)-len(trimmed)])
		word := trimmed[:findWordEnd(trimmed)]
		if word != "" {
			result.WriteString(filterWord(word, previousWord))
		}
		previousWord, rest = word, trimmed[len(word):]
	}
	return result.String()
}

func filterWord(word, previousWord string) string {
	switch previousWord {
	case "-I", "-U", "-include", "-isystem", "-x":
		if publicOperandPattern.MatchString(word) {
			return word
		}
	case "-D", "/D", "--define-macro":
		return redactValue(word, macroNamePattern.FindString(word))
	}
	if name := definitionPattern.FindString(word); name != "" {
		return redactValue(word, name)
	}
	if publicOptionPattern.MatchString(word) {
		return word
	}
	return redactValue(word, optionNamePattern.FindString(word))
}

// redactValue keeps name, which is a prefix of word, and replaces the rest with its size.
func redactValue(word, name string) string {
	value := word[len(name):]
	if value == "" {
		return word
	}
	if quoteIndex := strings.IndexAny(name, `"'`); quoteIndex >= 0 {
		value = strings.TrimSuffix(value, name[quoteIndex:quoteIndex+1])
		name = strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(name)
	}
	if value == "" {
		return name
	}
	// Without the equals sign, the size cannot be mistaken for the value.
	return name + formatSize(len(strings.TrimPrefix(value, "=")))
}

// findWordEnd returns the index of the first whitespace outside quotes and brackets. Drivers disagree on quoting, so
// it takes the longest reading: an escaped quote also opens a string, and an unclosed one extends to the end.
func findWordEnd(options string) int {
	openQuote, bracketDepth := "", 0
	for index := 0; index < len(options); {
		token := options[index : index+1]
		if token == `\` && index+1 < len(options) {
			token = options[index : index+2]
		}
		switch {
		case openQuote != "":
			if token == openQuote {
				openQuote = ""
			}
		case token == `"` || token == "'" || token == `\"` || token == `\'`:
			openQuote = token
		case token == "(" || token == "[" || token == "{":
			bracketDepth++
		case token == ")" || token == "]" || token == "}":
			bracketDepth = max(bracketDepth-1, 0)
		case bracketDepth == 0 && strings.Contains(whitespace, token):
			return index
		}
		index += len(token)
	}
	return len(options)
}

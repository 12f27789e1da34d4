package redact

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"cltap/internal/text"
)

const (
	severityPattern = `(?:fatal error|catastrophic error|error|warning|note|remark)`
	locationPattern = `(?:<[a-z -]+>|[\w./+@~-]+):\d+(?::\d+)?`
	placeholder     = "…"
	// maxDiagnosticCount bounds the work for one log. An attribute has no space for more.
	maxDiagnosticCount = 200
)

var (
	// The prefix of a diagnostic, up to its message.
	diagnosticPattern = regexp.MustCompile(`^(?:` + strings.Join([]string{
		locationPattern + `: ` + severityPattern,                                                    // clang, NVIDIA, rusticl
		severityPattern + `: ` + locationPattern + `(?: <Spelling=` + locationPattern + `>)?`,       // PoCL
		`"[\w./+@~-]+", line \d+: ` + severityPattern,                                               // EDG
		`ptxas (?:application ptx input, line \d+; )?(?:error|fatal|warning) *`,                     // NVIDIA's assembler
		`(?i:error|error in processing command line|error\(s\) while linking|invalid build option)`, // no location
	}, "|") + `):`)
	// The line with which a compiler marks a column of the source line above it.
	caretPattern = regexp.MustCompile(`^[\s|~]*\^[\s~^]*$`)
	// A quoted fragment, a word or number, or any other character.
	tokenPattern = regexp.MustCompile(`'[^']*'|"[^"]*"|[\pL\pN_$]+(?:[-.'][\pL\pN_$]+)*|\S`)
	// Quoted punctuation, or a built-in type.
	publicQuotePattern = regexp.MustCompile(
		`^'(?:[;,(){}\[\]]|(?:(?:__)?(?:private|global|local|constant|generic) |const |unsigned )*` +
			`(?:void|bool|size_t|(?:u?(?:char|short|int|long)|half|float|double)(?:2|3|4|8|16)?)(?: \*(?:__private)?)?)'$`)
)

//go:embed vocabulary.txt
var vocabularyText string

// loadVocabulary returns the words of compilers' own messages.
var loadVocabulary = sync.OnceValue(func() map[string]bool {
	vocabulary := map[string]bool{}
	for word := range strings.FieldsSeq(vocabularyText) {
		vocabulary[word] = true
	}
	return vocabulary
})

// FilterBuildLog keeps the location, the severity and the compiler's wording of each diagnostic, and drops all other lines.
// A message can quote source text too, with or without quotation marks (#error), so only known words of it are kept.
func FilterBuildLog(log string) string {
	if strings.Trim(log, whitespace+"\x00") == "" {
		return ""
	}
	var diagnostics []string
	lines := strings.Split(log, "\n")
	for index, line := range lines {
		if len(diagnostics) == maxDiagnosticCount {
			break
		}
		isSourceLine := index+1 < len(lines) && caretPattern.MatchString(lines[index+1])
		if prefix := diagnosticPattern.FindString(line); prefix != "" && !isSourceLine {
			diagnostics = append(diagnostics, prefix+filterMessage(strings.TrimRight(line[len(prefix):], whitespace)))
		}
	}
	summary := fmt.Sprintf("<redacted from a log of %s>", text.Plural(len(log), "byte"))
	return strings.Join(append(diagnostics, summary), "\n")
}

// filterMessage replaces each run of unknown tokens with one placeholder.
func filterMessage(message string) string {
	var result strings.Builder
	previousEnd, isInRedactedRun := 0, false
	for _, bounds := range tokenPattern.FindAllStringIndex(message, -1) {
		token, followsSpace := message[bounds[0]:bounds[1]], bounds[0] > previousEnd
		previousEnd = bounds[1]
		isPublic := isPublicToken(token, isInRedactedRun)
		if !isPublic && isInRedactedRun {
			continue
		}
		if followsSpace {
			result.WriteByte(' ')
		}
		if isInRedactedRun = !isPublic; isInRedactedRun {
			token = placeholder
		}
		result.WriteString(token)
	}
	return result.String()
}

func isPublicToken(token string, isInRedactedRun bool) bool {
	if len(token) == 1 && strings.Contains(",;:()", token) {
		return !isInRedactedRun
	}
	return loadVocabulary()[strings.ToLower(token)] || publicQuotePattern.MatchString(token)
}

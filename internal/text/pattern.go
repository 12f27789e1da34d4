package text

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Patterns are names or shell patterns from a command line. They match in any letter case, and a slash is an ordinary
// character.
type Patterns []string

func normalizeName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "/", "\x00") }

// Match reports whether name equals or matches one of the patterns. A malformed pattern is only a name.
func (p Patterns) Match(name string) bool {
	name = normalizeName(name)
	return slices.ContainsFunc(p, func(pattern string) bool {
		if pattern = normalizeName(pattern); pattern == name {
			return true
		}
		isMatch, _ := path.Match(strings.TrimSpace(pattern), name)
		return isMatch
	})
}

// Validate returns an error for the first malformed pattern. It suits names that hold no special character.
func (p Patterns) Validate(flag string) error {
	for _, pattern := range p {
		if _, err := path.Match(normalizeName(pattern), ""); err != nil {
			return fmt.Errorf("%s %q: %w", flag, pattern, err)
		}
	}
	return nil
}

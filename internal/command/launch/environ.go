package launch

import (
	"slices"
	"strings"
)

// Environ is an environment, as NAME=value.
type Environ []string

// Get returns a variable's value, or "".
func (e Environ) Get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e Environ) lookup(name string) (value string, isSet bool) {
	for _, pair := range e {
		if value, isSet := cutVariable(pair, name); isSet {
			return value, true
		}
	}
	return "", false
}

// With returns a copy in which a variable has a value. An empty value removes it.
func (e Environ) With(name, value string) Environ {
	changed := slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		_, isMatch := cutVariable(pair, name)
		return isMatch
	})
	if value == "" {
		return changed
	}
	return append(changed, name+"="+value)
}

// cutVariable returns the value of a NAME=value pair, if the pair has the given name.
func cutVariable(pair, name string) (value string, isMatch bool) {
	pairName, value, hasValue := strings.Cut(pair, "=")
	return value, hasValue && isSameVariableName(pairName, name)
}

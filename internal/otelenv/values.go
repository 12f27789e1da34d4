package otelenv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The SDK specification has an invalid value reported and then treated as unset. The program's own SDK reads the same
// variables, and may support values that cltap does not.

// WarnOfValue reports a value that is ignored.
func WarnOfValue(variable, value, expected string, warn func(string)) {
	warn(fmt.Sprintf("ignoring %s=%q: expected %s", variable, value, expected))
}

// ParseEnum returns value in lower case if allowed contains it. Otherwise it returns "", and warns unless value is empty.
func ParseEnum(variable, value string, allowed []string, warn func(string)) string {
	normalized := strings.ToLower(strings.TrimSpace(value))
	if normalized == "" || slices.Contains(allowed, normalized) {
		return normalized
	}
	WarnOfValue(variable, value, "one of "+strings.Join(allowed, ", "), warn)
	return ""
}

// ParseInteger returns value and true if it is an integer of at least minimum. Otherwise it warns unless value is empty.
func ParseInteger(variable, value string, minimum int, warn func(string)) (int, bool) {
	if value = strings.TrimSpace(value); value == "" {
		return 0, false
	}
	number, err := strconv.ParseInt(value, 10, 32)
	if err != nil || int(number) < minimum {
		WarnOfValue(variable, value, fmt.Sprintf("an integer of at least %d", minimum), warn)
		return 0, false
	}
	return int(number), true
}

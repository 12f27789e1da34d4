//go:build linux

package machine

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// VersionRange is the half-open range [From, Before). An empty bound is unlimited.
type VersionRange struct{ From, Before string }

// Contains compares the first dotted number in version. A version without one is only in the unlimited range.
func (r VersionRange) Contains(version string) bool {
	numbers := parseVersion(version)
	if numbers == nil {
		return r == VersionRange{}
	}
	return slices.Compare(numbers, parseVersion(r.From)) >= 0 && (r.Before == "" || slices.Compare(numbers, parseVersion(r.Before)) < 0)
}

var dottedNumber = regexp.MustCompile(`\d+(\.\d+)*`)

func parseVersion(version string) (numbers []int) {
	for field := range strings.FieldsFuncSeq(dottedNumber.FindString(version), func(r rune) bool { return r == '.' }) {
		number, _ := strconv.Atoi(field)
		numbers = append(numbers, number)
	}
	return numbers
}

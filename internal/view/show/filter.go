package show

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"cltap/internal/text"
	"cltap/trace"
)

// Filter picks calls. A call must meet every condition that is set.
type Filter struct {
	Functions []string // shell patterns, in any letter case, with or without the leading "cl"
	Kernels   []string // shell patterns, in any letter case
	Objects   []string // such as "mem#1"
	Threads   []int
	Calls     Span
	Errors    bool // only what failed or never finished
	Least     time.Duration
}

// Span is a stretch of call numbers, and a flag value: "120", "100-130", "100-" or "-30". The
// zero Span holds every call.
type Span struct{ First, Last uint64 }

// Set parses a span.
func (s *Span) Set(value string) error {
	first, last, isRange := strings.Cut(value, "-")
	if !isRange {
		last = first
	}
	parse := func(number string, defaultNumber uint64) uint64 {
		if number = strings.TrimLeft(strings.TrimSpace(number), "#"); number == "" && isRange {
			return defaultNumber
		}
		n, err := strconv.ParseUint(strings.ReplaceAll(number, ",", ""), 10, 64)
		if err != nil {
			return 0
		}
		return n
	}
	span := Span{parse(first, 1), parse(last, math.MaxUint64)}
	if span.First == 0 || span.Last < span.First {
		return fmt.Errorf("want a call number from 1, or a span such as 100-130")
	}
	*s = span
	return nil
}

func (s *Span) String() string {
	if *s == (Span{}) {
		return ""
	}
	return fmt.Sprintf("%d-%d", s.First, s.Last)
}

// Type names the flag's value in help.
func (*Span) Type() string { return "span" }

// selectsCalls reports whether the filter asks for certain calls, so that nothing else is to be shown.
func (f *Filter) selectsCalls() bool {
	return len(f.Functions)+len(f.Kernels)+len(f.Objects)+len(f.Threads) > 0 || f.Least > 0 || f.Calls != Span{}
}

// Selective reports whether any condition is set.
func (f *Filter) Selective() bool { return f.Errors || f.selectsCalls() }

// selectFunctions says which of a schema's functions are selected. A pattern that fits none is a mistake.
func (f *Filter) selectFunctions(schema *trace.Schema) ([]bool, error) {
	isSelected := slices.Repeat([]bool{len(f.Functions) == 0}, len(schema.Functions))
	if err := text.Patterns(f.Functions).Validate("--function"); err != nil {
		return nil, err
	}
	for _, argument := range f.Functions {
		pattern, found := text.Patterns{argument}, false
		for i, function := range schema.Functions {
			if pattern.Match(function.Name) || pattern.Match(strings.TrimPrefix(function.Name, "cl")) {
				isSelected[i], found = true, true
			}
		}
		if !found {
			return nil,
				fmt.Errorf("--function %q fits no OpenCL function; use * for part of a name, as in '*Buffer*'", argument)
		}
	}
	return isSelected, nil
}

// matchesCall applies all but Functions, Kernels and Objects, to a call or to the command that it enqueued.
func (f *Filter) matchesCall(number uint64, thread int, duration int64, isFailure bool) bool {
	return (isFailure || !f.Errors) &&
		(f.Least <= 0 || duration >= int64(f.Least)) &&
		(f.Calls.Last == 0 || f.Calls.First <= number && number <= f.Calls.Last) &&
		(len(f.Threads) == 0 || slices.Contains(f.Threads, thread))
}

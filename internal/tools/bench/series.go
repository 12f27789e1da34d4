package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"cltap/internal/text"
)

// A series is the repeated runs of one case.
type series struct {
	name string
	once func() (figures, error)
	runs []figures
	err  error // why interleaveAll stopped running it
}

// interleave runs every case once a round, so that a noisy spell falls on all of them, and starts
// each round one case further on.
func interleave(rounds int, cases []*series) error {
	for round := range rounds {
		for i := range cases {
			s := cases[(i+round)%len(cases)]
			result, err := s.once()
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			s.runs = append(s.runs, result)
		}
	}
	return nil
}

// failedLabel replaces the figures of a case that failed.
const failedLabel = "FAILED"

// interleaveAll is like interleave, but a case that fails is only left out of the later rounds.
// It returns the errors of all such cases.
func interleaveAll(ctx context.Context, rounds int, cases []*series) error {
	var failures []error
	for round := range rounds {
		for i := range cases {
			if err := ctx.Err(); err != nil {
				return err
			}
			s := cases[(i+round)%len(cases)]
			if s.err == nil {
				s.err = interleave(1, []*series{s})
				failures = append(failures, s.err)
			}
		}
	}
	return errors.Join(failures...)
}

// named finds a case, or gives an empty one, whose figures are NaN and print as blanks.
func named(cases []*series, name string) *series {
	if i := slices.IndexFunc(cases, func(s *series) bool { return s.name == name }); i >= 0 {
		return cases[i]
	}
	return &series{}
}

func (s *series) sorted(figure string) (values []float64) {
	for _, run := range s.runs {
		if value, ok := run[figure]; ok {
			values = append(values, value)
		}
	}
	if values == nil {
		return []float64{math.NaN()}
	}
	slices.Sort(values)
	return values
}

func (s *series) median(figure string) float64 {
	return getMedian(s.sorted(figure))
}

// spread is half the distance between the quartiles, as a share of the median.
func (s *series) spread(figure string) string {
	values := s.sorted(figure)
	quarter := len(values) / 4
	return fmt.Sprintf("±%.1f%%", 50*(values[len(values)-1-quarter]-values[quarter])/s.median(figure))
}

// number prints three significant digits, and nothing for a figure that was not measured.
func number(v float64) string {
	switch {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return ""
	case math.Abs(v) >= 99.95:
		return text.Count(int64(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func duration(seconds float64) string { return text.Duration(int64(seconds * 1e9)) }

// table prints a Markdown table that also reads well as text.
func (b *bench) table(title string, columns []string, lines [][]string) error {
	fmt.Fprintf(b.out, "\n### %s\n\n", title)
	w := tabwriter.NewWriter(b.out, 0, 0, 1, ' ', 0)
	for _, cells := range slices.Concat([][]string{columns, slices.Repeat([]string{"---"}, len(columns))}, lines) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| "))
	}
	return w.Flush()
}

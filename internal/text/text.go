// Package text prepares values for a person at a terminal.
package text

import (
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"cltap/internal/text/escape"
)

// Line makes text from a traced program or a driver safe to print on one line.
func Line(s string) string { return escape.Line(s) }

// Lines is Line for text that keeps its line breaks, such as a build log.
func Lines(s string) string { return escape.Lines(s) }

// Duration prints nanoseconds to three significant digits: "87 ns", "1.25 ms", "312 s".
func Duration(ns int64) string {
	value, unit := float64(ns), "ns"
	for _, next := range []string{"µs", "ms", "s"} {
		if value > -999.5 && value < 999.5 {
			break
		}
		value, unit = value/1000, next
	}
	if value >= 999.5 || value <= -999.5 {
		return time.Duration(ns).Round(time.Second).String()
	}
	return strconv.FormatFloat(value, 'g', 3, 64) + " " + unit
}

// Bytes prints a size in binary units: "4.0 KiB".
func Bytes(n uint64) string { return humanize.IBytes(n) }

// Count prints a whole number with thousands separators.
func Count[N int | int64 | uint64](n N) string { return humanize.Comma(int64(n)) }

// Plural prints a count and its noun: "1 call", "9,000 calls".
func Plural[N int | int64 | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Truncate cuts s to about maxBytes, and marks the cut with an ellipsis.
func Truncate(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxBytes], "") + "…"
}

// Percent prints a share of 1: "12.5%".
func Percent(share float64) string {
	if share > 0 && share < 0.0005 {
		return "<0.1%"
	}
	return strconv.FormatFloat(share*100, 'f', 1, 64) + "%"
}

// MarkEstimate puts a tilde before a figure that is an estimate.
func MarkEstimate(isEstimated bool, figure string) string {
	if isEstimated {
		return "~" + figure
	}
	return figure
}

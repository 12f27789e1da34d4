package differential

import (
	"fmt"
	"slices"
	"strings"

	"cltap/internal/testenv"
)

const (
	seedPrefix       = "seed value="
	contextLineCount = 8
)

// findDifferences describes the first difference in the output of each seed, and any difference in
// how the two runs ended. It returns "" if there is none.
func findDifferences(actual, expected testenv.Result) string {
	var report strings.Builder
	actualSeeds, expectedSeeds := splitBySeed(actual.Stdout), splitBySeed(expected.Stdout)
	for i := range min(len(actualSeeds), len(expectedSeeds)) {
		report.WriteString(findFirstDifference(actualSeeds[i], expectedSeeds[i]))
	}
	if len(actualSeeds) != len(expectedSeeds) {
		fmt.Fprintf(&report, "%d seeds began, expected %d\n", len(actualSeeds), len(expectedSeeds))
	}
	if actual.Status != expected.Status || actual.Signal != expected.Signal {
		fmt.Fprintf(&report, "exit status %d and signal %d, expected %d and %d\n",
			actual.Status, actual.Signal, expected.Status, expected.Signal)
	}
	// Threads write to stderr in any order.
	if !slices.Equal(slices.Sorted(strings.Lines(actual.Stderr)), slices.Sorted(strings.Lines(expected.Stderr))) {
		fmt.Fprintf(&report, "stderr:\n%.1000s\nexpected:\n%.1000s\n", actual.Stderr, expected.Stderr)
	}
	return report.String()
}

// splitBySeed returns the lines of each seed, followed by a line that marks their end.
func splitBySeed(output string) (seeds [][]string) {
	for _, text := range strings.Split(output, seedPrefix)[1:] {
		seeds = append(seeds, strings.Split(seedPrefix+text+"(end of output)", "\n"))
	}
	return seeds
}

func findFirstDifference(actual, expected []string) string {
	for i := range min(len(actual), len(expected)) {
		if actual[i] != expected[i] {
			return fmt.Sprintf("%s, line %d:\n    %s\n  actual:   %s\n  expected: %s\n", findLastSeed(actual), i+1,
				strings.Join(actual[max(0, i-contextLineCount):i], "\n    "), actual[i], expected[i])
		}
	}
	return ""
}

// findLastSeed returns "seed N" for the last seed that began in lines.
func findLastSeed(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if rest, ok := strings.CutPrefix(line, seedPrefix); ok {
			return "seed " + strings.Fields(rest)[0]
		}
	}
	return "no seed"
}

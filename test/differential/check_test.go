package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

var (
	objectStatePattern    = regexp.MustCompile(`^ +(\d+): `)
	referenceCountPattern = regexp.MustCompile(` references=\d+`)
)

// removeReferenceCounts also removes the lines that reported only a change of one. A driver's counts include its pending
// commands, and so the instrumentation's.
func removeReferenceCounts(result testenv.Result) testenv.Result {
	var output strings.Builder
	states := map[string]string{}
	for line := range strings.Lines(referenceCountPattern.ReplaceAllString(result.Stdout, "")) {
		if match := objectStatePattern.FindStringSubmatch(line); match == nil || states[match[1]] != line {
			output.WriteString(line)
			if match != nil {
				states[match[1]] = line
			}
		}
	}
	result.Stdout = output.String()
	return result
}

func TestRandomProgramsBehaveAsUncheckedUnderCheck(t *testing.T) {
	for _, profile := range driverProfiles {
		for seeds := range slices.Chunk(listSeeds(t), seedsPerProcess) {
			t.Run(fmt.Sprintf("%s/seeds=%d-%d", profile.driver, seeds[0], seeds[len(seeds)-1]), func(t *testing.T) {
				t.Parallel()
				var script strings.Builder
				for _, seed := range seeds {
					script.WriteString(generateScript(seed, profile))
				}
				interpreter := testenv.Compile(t, "testdata/interpreter.c", "-lOpenCL")
				setup := testenv.Setup{Drivers: []testenv.Driver{profile.driver}, Stdin: script.String()}
				unchecked := setup.Run(t, interpreter)
				// The scripts use released objects on purpose, and must have none of these findings.
				checked := setup.Run(t, testenv.InstrumentedCltap(t), "check", "--report", "report.txt",
					"--only", "overrun,race,nan,host-memory-changed,mapped", "--", interpreter)
				if profile.driver == testenv.Rusticl { // It advances events and runs destructors at other moments then.
					checked.Succeeded(t)
					return
				}
				if differences := findDifferences(removeReferenceCounts(checked), removeReferenceCounts(unchecked)); differences != "" {
					report := setup.Run(t, "cat", checked.Home+"/report.txt").Stdout
					t.Fatalf("the checked run differs from the unchecked run:\n%s\n%s", differences, report)
				}
			})
		}
	}
}

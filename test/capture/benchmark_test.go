//go:build linux

package capture

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"cltap/internal/testenv"
)

func measureSeconds(run func()) float64 {
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

func reportMedian(b *testing.B, samples []float64, unit string) {
	slices.Sort(samples)
	b.ReportMetric(samples[len(samples)/2], unit)
}

// newWarmSetup returns a setup whose runs share a compiler cache that has the scenario's kernels.
func newWarmSetup(b *testing.B, scenario string) testenv.Setup {
	setup := testenv.Setup{Env: []string{"POCL_CACHE_DIR=" + b.TempDir(), "POCL_MEMORY_LIMIT=8"}}
	runCapture(b, setup, "--kernel *", compileLaunches(b), scenario, "1")
	return setup
}

// BenchmarkOneLaunchOfAMillion reports the time of cltap capture over that of cltap run.
func BenchmarkOneLaunchOfAMillion(b *testing.B) {
	setup, program := newWarmSetup(b, "many"), compileLaunches(b)
	var ratios []float64
	for b.Loop() {
		runSeconds := measureSeconds(func() { setup.Run(b, testenv.Cltap(b), "run", "--", program, "many", "1000000").Succeeded(b) })
		captureSeconds := measureSeconds(func() {
			result, _ := runCapture(b, setup, "--kernel add --nth 999999", program, "many", "1000000")
			result.Succeeded(b)
		})
		ratios = append(ratios, captureSeconds/runSeconds)
	}
	reportMedian(b, ratios, "capture/run")
}

// BenchmarkGibibyteBuffer reports the time that saving a buffer before and after a launch adds, over that of writing two
// such files, and the peak memory that it adds to the largest process.
func BenchmarkGibibyteBuffer(b *testing.B) {
	const sizeMiB = 1024
	setup, program := newWarmSetup(b, "large"), compileLaunches(b)
	var ratios, addedMiB []float64
	for b.Loop() {
		directory := filepath.Join(b.TempDir(), "capture")
		run := func(argv ...string) (seconds, peakMiB float64) {
			process := setup.Command(b, slices.Concat([]string{testenv.Cltap(b)}, argv, []string{"--", program, "large", strconv.Itoa(sizeMiB)})...)
			seconds = measureSeconds(func() { process.Finish(b).Succeeded(b) })
			return seconds, float64(process.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
		}
		runSeconds, runMiB := run("run")
		captureSeconds, captureMiB := run("capture", "--kernel", "store", "-o", directory)
		testenv.Must(b, os.RemoveAll(directory))
		writeSeconds := measureSeconds(func() { writeFile(b, directory, 2*sizeMiB) })
		testenv.Must(b, os.Remove(directory))
		ratios, addedMiB = append(ratios, (captureSeconds-runSeconds)/writeSeconds), append(addedMiB, captureMiB-runMiB)
	}
	reportMedian(b, ratios, "save/write")
	reportMedian(b, addedMiB, "added-MiB")
}

func writeFile(b *testing.B, path string, sizeMiB int) {
	file, err := os.Create(path)
	testenv.Must(b, err)
	defer file.Close()
	chunk := slices.Repeat([]byte{7}, 1<<20)
	for range sizeMiB {
		_, err := file.Write(chunk)
		testenv.Must(b, err)
	}
}

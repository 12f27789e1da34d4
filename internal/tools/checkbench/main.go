// Command checkbench measures what cltap check costs a program on the first OpenCL device:
//
//	go run ./internal/tools/checkbench -build build
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed c/workload.c
var workloadSource string

type measurement struct{ loopSeconds, wallSeconds float64 }

func main() {
	buildDirectory := flag.String("build", "build", "the directory with bin/cltap")
	roundCount := flag.Int("rounds", 7, "how many pairs of runs to take the median of")
	flag.Parse()
	if err := runBenchmarks(filepath.Join(*buildDirectory, "bin", "cltap"), max(*roundCount, 1)); err != nil {
		log.Fatal(err)
	}
}

func runBenchmarks(cltap string, roundCount int) error {
	directory, err := os.MkdirTemp("", "checkbench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	workload := filepath.Join(directory, "workload")
	compiler := exec.Command("cc", "-O2", "-x", "c", "-", "-o", workload, "-lOpenCL")
	compiler.Stdin = strings.NewReader(workloadSource)
	if output, err := compiler.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", compiler, err, output)
	}
	calibration, err := exec.Command(workload, "calibrate").Output()
	if err != nil {
		return fmt.Errorf("%s calibrate: %w", workload, err)
	}
	fmt.Println("| Workload | Checks | Bare loop | Loop, times bare | Whole run, times bare |\n| --- | --- | --- | --- | --- |")
	for _, benchmark := range []struct {
		title, checks    string
		flags, arguments []string
	}{
		{"Kernels of 1 ms", "`--only overrun`", []string{"--only", "overrun"}, []string{"kernels", strings.TrimSpace(string(calibration)), "1000"}},
		{"Jobs of 2,000 iterations", "All", nil, []string{"service", "2000", "1000"}},
		{"Jobs of 100 iterations", "All", nil, []string{"service", "100", "10000"}},
	} {
		bareCommand := append([]string{workload}, benchmark.arguments...)
		checkedCommand := slices.Concat([]string{cltap, "check", "-o", directory}, benchmark.flags, []string{"--"}, bareCommand)
		var bareSeconds, loopRatios, wallRatios []float64
		for range roundCount {
			bare, err := measureRun(bareCommand)
			if err != nil {
				return err
			}
			checked, err := measureRun(checkedCommand)
			if err != nil {
				return err
			}
			bareSeconds = append(bareSeconds, bare.loopSeconds)
			loopRatios = append(loopRatios, checked.loopSeconds/bare.loopSeconds)
			wallRatios = append(wallRatios, checked.wallSeconds/bare.wallSeconds)
		}
		fmt.Printf("| %s | %s | %.2f s | %.3f | %.3f |\n", benchmark.title, benchmark.checks, computeMedian(bareSeconds),
			computeMedian(loopRatios), computeMedian(wallRatios))
	}
	return nil
}

func measureRun(command []string) (measurement, error) {
	var stderr strings.Builder
	process := exec.Command(command[0], command[1:]...)
	process.Stderr = &stderr
	start := time.Now()
	output, err := process.Output()
	wallSeconds := time.Since(start).Seconds()
	if err != nil {
		return measurement{}, fmt.Errorf("%v: %w\n%s", process, err, &stderr)
	}
	loopSeconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return measurement{loopSeconds, wallSeconds}, err
}

func computeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

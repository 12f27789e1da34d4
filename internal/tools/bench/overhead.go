package main

import (
	"crypto/md5"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"cltap/internal/config"
	"cltap/internal/text"
)

const perCall = "ns_per_call"

var stormLoops = map[string]struct {
	calls     int // in one iteration
	functions []string
}{
	"info":   {1, []string{"clGetDeviceInfo"}},
	"setarg": {2, []string{"clSetKernelArg"}},
	"churn":  {3, []string{"clCreateUserEvent", "clSetUserEventStatus", "clReleaseEvent"}},
	"launch": {3, []string{"clSetKernelArg", "clEnqueueNDRangeKernel", "clFinish", "clEnqueueReadBuffer"}},
}

// storm is examples/callstorm.c, with the calls shared among the threads.
func (b *bench) storm(mode string, calls, threads int) workload {
	loop := stormLoops[mode]
	return workload{name: mode, calls: calls, functions: loop.functions, argv: func(calls int) []string {
		return []string{b.example("callstorm"), mode, strconv.Itoa(max(1, calls/threads/loop.calls)), strconv.Itoa(threads)}
	}}
}

// program is a workload whose size is fixed.
func program(name string, argv ...string) workload {
	return workload{name: name, argv: func(int) []string { return argv }}
}

// callTracers are those that record each call with nothing else switched on.
func (b *bench) callTracers() []tracer {
	return b.chosen(b.floor(), b.proxy(), b.inPlace(), b.thapiWith(), b.clinterceptTimeline())
}

func added(cases []*series, name, figure string) float64 {
	return named(cases, name).median(figure) - named(cases, bareName).median(figure)
}

func (b *bench) overhead(w workload) error {
	totals := b.clinterceptWith("CLIntercept totals", "HostPerformanceTiming")
	cases := b.cases(w, append(b.callTracers(), b.chosen(b.underRun(), totals)[1:]...))
	if err := interleave(b.rounds, cases); err != nil {
		return err
	}
	lines := [][]string{{bareName, number(cases[0].median(perCall)), cases[0].spread(perCall), "", "", "", ""}}
	for _, s := range cases[1:] {
		cost := added(cases, s.name, perCall)
		lines = append(lines, []string{s.name, number(s.median(perCall)), s.spread(perCall), number(cost),
			number(cost / added(cases, floorName, perCall)), number(added(cases, thapiName, perCall) / cost),
			number(s.median("bytes") / s.median("loop_calls"))})
	}
	return b.table(fmt.Sprintf("%s, %s", w.name, text.Plural(w.calls, "call")),
		[]string{"", "ns a call", "spread", "ns added", "times the floor", "THAPI adds this many times more", "bytes a call"}, lines)
}

func (b *bench) threadScaling() error {
	each := max(1, b.calls/2)
	return b.scaling("threads: setarg, "+text.Plural(each, "call")+" in each", each, each*b.threads, b.callTracers())
}

// atLimit is how a program that is left on spends its time: each new call replaces an old one.
func (b *bench) atLimit() error {
	const limit = "128MiB"
	calls := 16 * b.calls
	tracers := []tracer{
		b.dropIn(cltapProxyName, "proxy", config.EnvTraceLimit+"="+limit), b.dropIn(cltapInPlace, "inplace", config.EnvTraceLimit+"="+limit),
	}
	return b.scaling("limit: setarg, "+text.Plural(calls, "call")+" in a trace of "+limit, calls, calls, b.chosen(tracers...))
}

// scaling compares one thread with many, given the calls of each run.
func (b *bench) scaling(title string, alone, together int, tracers []tracer) error {
	one := b.cases(b.storm("setarg", alone, 1), tracers)
	many := b.cases(b.storm("setarg", together, b.threads), tracers)
	if err := interleave(b.rounds, slices.Concat(one, many)); err != nil {
		return err
	}
	var lines [][]string
	for _, s := range one[1:] {
		first, second := added(one, s.name, perCall), added(many, s.name, perCall)
		lines = append(lines, []string{s.name, number(first), number(second), number(second / first)})
	}
	return b.table(title, []string{"", "ns added, 1 thread", "ns added, " + text.Plural(b.threads, "thread"), "ratio"}, lines)
}

func (b *bench) slowest() error {
	cases := b.cases(b.shape("slowest", b.calls, "clSetKernelArg"), b.callTracers())
	if err := interleave(b.rounds, cases); err != nil {
		return err
	}
	var lines [][]string
	for _, s := range cases {
		line := []string{s.name}
		for _, figure := range []string{"p50", "p99", "p9999", "max"} {
			line = append(line, text.Duration(int64(s.median(figure))))
		}
		lines = append(lines, line)
	}
	return b.table("slowest: each of "+text.Plural(b.calls, "call")+" timed alone", []string{"", "median", "99%", "99.99%", "slowest"}, lines)
}

var realPrograms = []string{
	"clpeak --global-bandwidth --kernel-latency",
	fmt.Sprintf("hashcat --quiet --force --potfile-disable --restore-disable --logfile-disable --hwmon-disable --backend-ignore-cuda "+
		"--opencl-device-types=1,2 -n 8 -u 256 -m 0 -a 3 %x ?l?l?l?l?l?l", md5.Sum([]byte("traces"))),
	"ffmpeg -nostdin -v error -init_hw_device opencl=cl -filter_hw_device cl -f lavfi -i testsrc2=s=1280x720:d=2 " +
		"-vf format=yuv420p,hwupload,unsharp_opencl,hwdownload,format=yuv420p -f null -",
}

func (b *bench) programs() error {
	var lines [][]string
	for _, command := range realPrograms {
		argv := strings.Fields(command)
		if !picks(b.shapes, argv[0]) {
			continue
		}
		if _, err := exec.LookPath(argv[0]); err != nil {
			lines = append(lines, []string{argv[0], "is not installed", "", "", ""})
			continue
		}
		if _, err := b.measure(nil, argv, false); err != nil { // It caches its kernels.
			return err
		}
		cases := b.cases(program(argv[0], argv...), b.chosen(b.proxy(), b.inPlace()))
		if err := interleave(b.rounds, cases); err != nil {
			return err
		}
		for _, s := range cases {
			lines = append(lines, []string{argv[0], s.name, duration(s.median("wall")), s.spread("wall"),
				fmt.Sprintf("%+.1f%%", 100*added(cases, s.name, "wall")/cases[0].median("wall"))})
		}
	}
	return b.table("programs", []string{"", "", "time", "spread", "added"}, lines)
}

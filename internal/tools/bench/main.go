// Command bench measures what tracing costs and how fast traces are read, beside a floor and any
// peers whose paths it is given. It prints Markdown tables. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	build, driver, loader, scratch string
	thapi, clintercept             string
	rows, tracers, verbs, shapes   string
	workloads, loopCases           string
	startupTimeout                 time.Duration
	calls, readCalls               int
	rounds, threads                int
	scale                          float64
	keep                           bool
}

// A row is one line of the table of targets.
type row struct {
	name    string
	measure func(*bench) error
}

var rows = []row{
	{"info", func(b *bench) error { return b.overhead(b.storm("info", b.calls, 1)) }},
	{"setarg", func(b *bench) error { return b.overhead(b.storm("setarg", b.calls, 1)) }},
	{"churn", func(b *bench) error { return b.overhead(b.storm("churn", b.calls, 1)) }},
	{"stacks", (*bench).measureStacks},
	{"threads", (*bench).threadScaling},
	{"limit", (*bench).atLimit},
	{"loops", (*bench).measureLoops},
	{"accuracy", (*bench).measureAccuracy},
	{"startup", (*bench).measureStartup},
	{"slowest", (*bench).slowest},
	{"readers", (*bench).readers},
	{"wide", (*bench).wide},
	{"programs", (*bench).programs},
}

func parse(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.build, "build", "build", "the `folder` that holds bin/, lib/ and examples/")
	flags.StringVar(&o.driver, "driver", "", "the driver's `library` (default: the first registered one with a device)")
	flags.StringVar(&o.loader, "loader", "", "a `folder` with the libOpenCL.so.1 to use (default: the system's)")
	flags.StringVar(&o.scratch, "scratch", "", "where traces are written; its file system matters (default: the temporary `folder`)")
	flags.StringVar(&o.thapi, "thapi", "", "THAPI's OpenCL tracer `library`; needs lttng and babeltrace2 on PATH")
	flags.StringVar(&o.clintercept, "clintercept", "", "CLIntercept's `library`")
	flags.StringVar(&o.rows, "rows", "info,setarg,churn,stacks,threads,limit,loops,accuracy,startup,slowest,readers",
		"`names` between commas, or all: "+strings.Join(rowNames(), ", "))
	flags.StringVar(&o.tracers, "tracers", "all", "keep only the tracers whose names hold one of these `words`; bare always runs")
	flags.StringVar(&o.verbs, "verbs", "all", "the same for the commands of the readers and wide rows (`words`)")
	flags.StringVar(&o.shapes, "shapes", "all", "the same for the shapes of the wide row, and the programs (`words`)")
	flags.StringVar(&o.workloads, "workloads", "all",
		"comma-separated `names` of workloads for the loops and accuracy rows: "+strings.Join(loopNames, ", "))
	flags.StringVar(&o.loopCases, "cases", "all",
		"comma-separated `names` of cases for the loops row, besides bare: "+strings.Join(getLoopCaseKeys(), ", "))
	flags.DurationVar(&o.startupTimeout, "startup-timeout", 5*time.Minute,
		"the startup row adds rounds until each added time is known within 0.1 ms, or for this `duration`")
	flags.IntVar(&o.calls, "calls", 5_000_000, "calls in one timed loop")
	flags.IntVar(&o.readCalls, "read-calls", 1_000_000, "calls that each reader of the readers row reads")
	flags.IntVar(&o.rounds, "rounds", 5, "runs of each case, of which the median is shown")
	flags.IntVar(&o.threads, "threads", min(8, runtime.NumCPU()), "threads in the threads row")
	flags.Float64Var(&o.scale, "scale", 1,
		"multiplies the size of each wide shape, and the iteration count of each loop")
	flags.BoolVar(&o.keep, "keep", false, "keep the traces of the readers and wide rows, for profiling")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; rows are picked with -rows", flags.Arg(0))
	}
	if min(o.calls, o.readCalls, o.rounds, o.threads) < 1 || o.scale <= 0 {
		return o, fmt.Errorf("-calls, -read-calls, -rounds, -threads and -scale must be positive")
	}
	for name := range strings.SplitSeq(o.rows, ",") {
		if name != "all" && !slices.Contains(rowNames(), name) {
			return o, fmt.Errorf("no row is named %q; there are %s", name, strings.Join(rowNames(), ", "))
		}
	}
	return o, errors.Join(checkSelection("-workloads", o.workloads, loopNames),
		checkSelection("-cases", o.loopCases, getLoopCaseKeys()))
}

// checkSelection fails if a comma-separated selection has a name that is neither valid nor "all".
func checkSelection(flagName, selection string, validNames []string) error {
	for name := range strings.SplitSeq(selection, ",") {
		if name != "all" && !slices.Contains(validNames, name) {
			return fmt.Errorf("%s: unknown name %q, expected all or one of %s",
				flagName, name, strings.Join(validNames, ", "))
		}
	}
	return nil
}

// isSelected reports whether a comma-separated selection has exactly that name, or "all".
func isSelected(selection, name string) bool {
	names := strings.Split(selection, ",")
	return slices.Contains(names, name) || slices.Contains(names, "all")
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

// picks reports whether a list of words between commas picks a name.
func picks(words, name string) bool {
	return slices.ContainsFunc(strings.Split(words, ","), func(word string) bool {
		return word == "all" || strings.Contains(strings.ToLower(name), strings.ToLower(word))
	})
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	b := &bench{options: o, ctx: ctx, out: out}
	defer b.close()
	if err := b.open(); err != nil {
		return err
	}
	var failures []error
	for _, r := range rows {
		if !picks(o.rows, r.name) || ctx.Err() != nil {
			continue
		}
		if err := r.measure(b); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

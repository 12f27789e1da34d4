package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/diff"
	"cltap/internal/analysis/report"
	"cltap/internal/text"
	"cltap/internal/view/reporttext"
)

// The exit statuses of diff.
const gateFailed, runsIncomparable = 1, 2

var diffFormats = []string{"text", "markdown", "json"}

func newDiffCommand() *cobra.Command {
	var options diffOptions
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what changed between two runs, and fail on a regression",
		Long: `Diff compares exits, errors, launches, bytes, memory and leaks, and the time of each kernel,
transfer, range and function, from A to B. Each of the two is a trace, a directory of traces, or a
.json file saved from cltap report --json. Several runs in one directory are repeated samples.

It exits with 1 if something fails --fail-over, and with 2 if it could not compare.`,
		Example: `  cltap diff before/ after/
  cltap diff --fail-over 10% baseline.json after/
  cltap diff --fail-over 10% --format markdown before/ after/
  cltap diff --pid 4021,4188`,
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := options.compare(cmd, args)
			switch {
			case err != nil:
				return exitError{runsIncomparable, err}
			case d.Gate == nil:
			case len(d.Incomparable) > 0:
				return exitError{runsIncomparable, errors.New(text.Line(reporttext.DescribeVerdict(d)))}
			case d.Gate.Failed > 0:
				return exitError{gateFailed, errors.New(text.Line(reporttext.DescribeVerdict(d)))}
			case options.format == "text":
				fmt.Fprintf(cmd.OutOrStdout(), "\n%s.\n", reporttext.DescribeVerdict(d))
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{runsIncomparable, err} })
	options.declare(cmd)
	cmd.Flags().StringVar(&options.failOver, "fail-over", "",
		"exit with 1 on a new failure, or if anything grew by more than this `percentage`, such as 10%")
	cmd.Flags().DurationVar(&options.minGrowth, "ignore-under", time.Millisecond,
		"with --fail-over, let any time pass that grew by less than this")
	cmd.Flags().StringVarP(&options.format, "format", "f", "text", strings.Join(diffFormats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(diffFormats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

type diffOptions struct {
	reportOutput
	failOver, format string
	minGrowth        time.Duration
}

// parseFlags normalizes the format, and returns the limit of --fail-over as a share.
func (o *diffOptions) parseFlags(cmd *cobra.Command) (limit float64, err error) {
	switch o.format = strings.ToLower(o.format); {
	case !slices.Contains(diffFormats, o.format):
		return 0, fmt.Errorf("there is no format %q: choose from %s", o.format, strings.Join(diffFormats, ", "))
	case o.json && cmd.Flags().Changed("format") && o.format != "json":
		return 0, fmt.Errorf("--json cannot be combined with --format %s", o.format)
	case o.json:
		o.format = "json"
	}
	number, isPercentage := strings.CutSuffix(strings.TrimSpace(o.failOver), "%")
	limit, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
	isValid := err == nil && isPercentage && limit >= 0 && !math.IsInf(limit, 0)
	if cmd.Flags().Changed("fail-over") && !isValid {
		return 0, fmt.Errorf("--fail-over takes a percentage such as 10%%, not %q", o.failOver)
	}
	return limit / 100, nil
}

// compare prints the difference, and returns it.
func (o *diffOptions) compare(cmd *cobra.Command, args []string) (*diff.Diff, error) {
	if len(args) != 2 && (len(args) != 0 || len(o.pids) != 2) {
		return nil, errors.New("diff takes two runs to compare: cltap diff A B, or cltap diff --pid A,B")
	}
	if len(o.pids) > 2 {
		return nil, errors.New("--pid takes one id for both sides, or one for each")
	}
	limit, err := o.parseFlags(cmd)
	if err != nil {
		return nil, err
	}
	var names [2]string
	var reports [2]*report.Report
	for side := range reports {
		var process processFlags
		if len(o.pids) > 0 {
			process.pids = []int{o.pids[side%len(o.pids)]}
			names[side] = fmt.Sprintf("pid %d", process.pids[0])
		}
		var sideArgs []string
		if len(args) > 0 {
			sideArgs, names[side] = args[side:side+1], strings.TrimSpace(args[side]+" "+names[side])
		}
		if reports[side], err = o.loadReport(cmd, process, sideArgs); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(reports[side].ListRuns(), func(run *report.Report) bool { return run.Calls == 0 }) {
			if reports[side].RunCount > 1 {
				names[side] = "a run in " + names[side]
			}
			return nil, fmt.Errorf("%s, so there is nothing to compare",
				strings.TrimSpace(names[side]+" holds no OpenCL calls "+o.selection.Describe()))
		}
	}
	d := diff.Compare(reports[0], reports[1])
	if cmd.Flags().Changed("fail-over") {
		d.Judge(limit, o.minGrowth.Nanoseconds())
	}
	switch out := cmd.OutOrStdout(); o.format {
	case "json":
		return d, writeIndentedJSON(out, d)
	case "markdown":
		return d, reporttext.WriteDiffMarkdown(out, d, names[0], names[1], o.rows())
	default:
		return d, reporttext.WriteDiff(out, d, names[0], names[1], o.rows())
	}
}

// loadReport returns one side. For traces of several runs, only the fields about its runs are set.
func (o *diffOptions) loadReport(cmd *cobra.Command, process processFlags, args []string) (*report.Report, error) {
	if len(args) > 0 && strings.EqualFold(filepath.Ext(args[0]), ".json") {
		if len(process.pids) > 0 {
			return nil, fmt.Errorf("--pid needs traces, and %s is a saved report", args[0])
		}
		return o.readSavedReport(args[0])
	}
	files, err := process.findTraces(args)
	if err != nil {
		return nil, err
	}
	runs, isComplete := report.GroupRuns(files)
	side := &report.Report{RunCount: len(runs), HasIncompleteRuns: !isComplete}
	for _, runFiles := range runs {
		window, err := o.resolveWindow(cmd, runFiles)
		if err != nil {
			return nil, err
		}
		run, err := buildReport(cmd, runFiles, window)
		if err != nil {
			return nil, err
		}
		side.Runs = append(side.Runs, run)
	}
	return side, nil
}

func (o *diffOptions) readSavedReport(path string) (*report.Report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := report.Read(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if saved, requested := r.Window.Describe(), o.selection.Describe(); saved != requested {
		return nil, fmt.Errorf("%s covers the calls %s, not those %s: give diff and report the same --from, --to, --last and --range",
			path, cmp.Or(saved, "of the whole run"), cmp.Or(requested, "of the whole run"))
	}
	return r, nil
}

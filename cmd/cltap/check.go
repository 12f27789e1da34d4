package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/check"
	"cltap/internal/command/launch"
	"cltap/internal/config"
	"cltap/internal/view/checktext"
	"cltap/internal/view/progress"
	"cltap/trace"
)

// The exit statuses of check, beside 0.
const hasFindingsStatus, checkFailedStatus = 1, 2

type checkOptions struct {
	processFlags
	isJSON                   bool
	reportPath               string
	onlyCodes, excludedCodes []string
}

func newCheckCommand() *cobra.Command {
	var options checkOptions
	cmd := &cobra.Command{
		Use:   "check [flags] {-- CMD [ARG...] | [TRACE]}",
		Short: "Find overruns, races, NaNs and other causes of wrong results",
		Long: `With a command, check runs it on the real device with guard bytes around its buffers, compares the
memory of each launch before and after, and reports on stderr. With a trace, or by default the newest
one, it reports on stdout what the trace is enough for.

The codes are ` + joinCodes(check.Codes) + `.

It exits with 0 if there are no findings, 1 if there are, and 2 if it could not check or CMD failed.`,
		Example: `  cltap check -- ./app --size 1024
  cltap check --only overrun -- ./app
  cltap check --json traces/`,
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := options.run(cmd, args)
			switch {
			case err != nil:
				return exitError{checkFailedStatus, err}
			case len(report.Findings) > 0:
				return exitError{status: hasFindingsStatus}
			case len(report.Errors) > 0:
				return exitError{status: checkFailedStatus}
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{checkFailedStatus, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	options.declareProcess(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.isJSON, "json", false, "print JSON on stdout; without --report, CMD's stdout then goes to stderr")
	flags.StringVar(&options.reportPath, "report", "", "write the report to this `file`")
	flags.StringSliceVar(&options.onlyCodes, "only", nil, "check only these `codes`, between commas")
	flags.StringSliceVar(&options.excludedCodes, "skip", nil, "do not check these `codes`, between commas")
	for _, setting := range config.All {
		if slices.Contains([]string{config.EnvDir, config.EnvMode, config.EnvPrograms}, setting.Variable) {
			flags.VarP(&settingFlag{kind: setting.Value}, setting.Flag, setting.Short, setting.Doc)
		}
	}
	return cmd
}

func joinCodes(codes []check.Code) string {
	var names []string
	for _, code := range codes {
		names = append(names, string(code))
	}
	return strings.Join(names, ", ")
}

func (o *checkOptions) selectCodes() (codes []check.Code, err error) {
	for _, name := range slices.Concat(o.onlyCodes, o.excludedCodes) {
		if !slices.Contains(check.Codes, check.Code(name)) {
			return nil, fmt.Errorf("unknown code %q, expected one of %s", name, joinCodes(check.Codes))
		}
	}
	for _, code := range check.Codes {
		if (len(o.onlyCodes) == 0 || slices.Contains(o.onlyCodes, string(code))) && !slices.Contains(o.excludedCodes, string(code)) {
			codes = append(codes, code)
		}
	}
	if len(codes) == 0 {
		return nil, errors.New("--only and --skip leave no code to check")
	}
	return codes, nil
}

func (o *checkOptions) run(cmd *cobra.Command, args []string) (report *check.Report, err error) {
	codes, err := o.selectCodes()
	if err != nil {
		return nil, err
	}
	hasCommand := cmd.ArgsLenAtDash() >= 0
	if hasCommand && (cmd.ArgsLenAtDash() > 0 || len(args) == 0) || !hasCommand && len(args) > 1 {
		return nil, errors.New("check takes a command or one trace: cltap check -- CMD [ARG...], or cltap check TRACE")
	}
	if hasCommand && len(o.pids) > 0 {
		return nil, errors.New("--pid selects from a trace, and cannot be used with a command")
	}
	var paths []string
	if !hasCommand {
		if len(args) == 1 && isExecutable(args[0]) {
			return nil, fmt.Errorf("%s is a program, not a trace: to run it, use cltap check -- %[1]s", args[0])
		}
		if paths, err = o.findTraces(args); err != nil {
			return nil, err
		}
	}
	makeReport := func() (*check.Report, error) {
		if hasCommand {
			return o.checkCommand(cmd, args, codes)
		}
		return checkTraces(paths, codes), nil
	}
	if o.reportPath == "" {
		output := cmd.OutOrStdout()
		if hasCommand && !o.isJSON {
			output = cmd.ErrOrStderr()
		}
		return o.writeReport(output, makeReport)
	}
	file, err := createOutput(o.reportPath, paths, false)
	if err != nil {
		return nil, err
	}
	report, err = o.writeReport(file, makeReport)
	return report, file.Finish(err)
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && filepath.Ext(path) != trace.Extension
}

func (o *checkOptions) writeReport(output io.Writer, makeReport func() (*check.Report, error)) (*check.Report, error) {
	report, err := makeReport()
	if err != nil {
		return nil, err
	}
	if o.isJSON {
		return report, writeIndentedJSON(output, report)
	}
	return report, checktext.Write(output, report)
}

func checkTraces(paths []string, codes []check.Code) *check.Report {
	report := check.Check(paths, codes, progress.New(os.Stderr, "Checking", paths))
	if len(report.UninstrumentedProcesses) > 0 {
		report.Notes = append(report.Notes, "a trace of cltap run is not enough for overrun, nan and host-memory-changed, "+
			"and shows little of what kernels read and write: use cltap check -- CMD for those")
	}
	return report
}

// selectFeatures returns the instrumentation that the codes need.
func selectFeatures(codes []check.Code) []string {
	features := []string{config.FeatureSources}
	if slices.Contains(codes, check.Overrun) {
		features = append(features, config.FeatureGuards)
	}
	if slices.Contains(codes, check.NaN) || slices.Contains(codes, check.Race) {
		features = append(features, config.FeatureContents)
	}
	if slices.Contains(codes, check.HostMemoryChanged) {
		features = append(features, config.FeatureHostMemory)
	}
	return features
}

func (o *checkOptions) checkCommand(cmd *cobra.Command, command []string, codes []check.Code) (*check.Report, error) {
	env, err := settingsEnviron(cmd)
	if err != nil {
		return nil, err
	}
	run, err := launch.PrepareInstrumented(command, env, selectFeatures(codes))
	if err != nil {
		return nil, err
	}
	defer run.Close()
	if o.isJSON && o.reportPath == "" {
		run.Stdout = os.Stderr
	}
	outcome, err := run.Execute()
	if err != nil {
		return nil, err
	}
	if err := run.Annotate(outcome, nil); err != nil {
		run.Warnings = append(run.Warnings, err.Error())
	}
	report := check.Check(outcome.Traces, codes, progress.New(os.Stderr, "Checking", outcome.Traces))
	if !outcome.Called {
		report.Errors = []string{"no OpenCL calls were captured: " + run.WhyNothing()}
	} else {
		report.Notes = append(report.Notes, run.Where(outcome))
	}
	report.Notes = append(report.Notes, run.Warnings...)
	for _, process := range report.UninstrumentedProcesses {
		report.Errors = append(report.Errors, process+" did not load "+config.InstrumentationName)
	}
	if exit := outcome.Exit; exit.Signal != "" {
		report.Errors = append(report.Errors, fmt.Sprintf("%s was ended by %s; cltap report says where", command[0], exit.Signal))
	} else if exit.Status != 0 {
		report.Errors = append(report.Errors, fmt.Sprintf("%s exited with status %d", command[0], exit.Status))
	}
	return report, nil
}

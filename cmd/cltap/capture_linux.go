package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/check"
	"cltap/internal/command/capture"
	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/launch"
	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/trace"
)

type captureOptions struct {
	capture.Options
	keepsFindings bool
	maxSize       string
}

func newCaptureCommand() *cobra.Command {
	var options captureOptions
	cmd := &cobra.Command{
		Use:   "capture --kernel PATTERN -o DIR [flags] -- CMD [ARG...]",
		Short: "Save a kernel launch with its program and memory, for cltap replay",
		Long: `Runs CMD, and saves the first launch of a matching kernel in it or its children: the source, headers and
options, the work sizes, every argument, and each buffer and image before and after. The inputs are
saved before the launch, so a kernel that crashes is captured too.

cltap ends as CMD did. The status is 125 if no launch was saved or a selected one could not be.`,
		Example: `  cltap capture --kernel blur -o blur-capture -- ./app
  cltap capture --kernel 'Xgemm*' --nth 100 --count 3 -o captures -- ./app
  cltap capture --failing -o crash -- ./app`,
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome, err := options.run(cmd, args)
			if failure, isStartError := errors.AsType[*launch.StartError](err); isStartError {
				return exitError{failure.Status, err}
			} else if err != nil {
				return exitError{runFailed, err}
			}
			outcome.Mirror()
			return exitError{status: outcome.Exit.Status}
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{runFailed, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	flags := cmd.Flags()
	flags.SetInterspersed(false) // Flags after CMD are its own.
	flags.StringSliceVar(&options.Patterns, "kernel", nil, "capture kernels with these names or shell `patterns`, between commas")
	flags.StringVarP(&options.Directory, "output", "o", "", "write the capture to this new or empty `directory`")
	flags.Uint64Var(&options.FirstNumber, "nth", 1, "start at the `N`th matching launch")
	flags.Uint64Var(&options.Count, "count", 1, "save `N` launches; with more than 1, each in a subdirectory")
	flags.BoolVar(&options.KeepsFailures, "failing", false, "keep only a launch that is rejected, fails, or does not finish")
	flags.BoolVar(&options.keepsFindings, "finding", false, "keep only a launch that has a finding of cltap check")
	flags.StringVar(&options.maxSize, "max-size", "4GiB", "refuse a launch whose inputs and outputs may exceed this `size`; 0 is no limit")
	flags.BoolVar(&options.RefusesBinaries, "refuse-binaries", false, "fail clCreateProgramWithBinary, so that a program with a cache builds its source")
	for _, setting := range config.All {
		if setting.Variable == config.EnvMode {
			flags.VarP(&settingFlag{kind: setting.Value}, setting.Flag, setting.Short, setting.Doc)
		}
	}
	return cmd
}

func (o *captureOptions) resolve(command []string) (err error) {
	if o.keepsFindings {
		o.FindingCodes = check.Codes
	}
	if len(o.Patterns) == 0 && (o.KeepsFailures || o.keepsFindings) {
		o.Patterns = []string{"*"}
	}
	for index, pattern := range o.Patterns {
		o.Patterns[index] = strings.TrimSpace(pattern)
	}
	switch {
	case len(command) == 0:
		return errors.New("name a program to run: cltap capture --kernel PATTERN -o DIR -- CMD [ARG...]")
	case len(o.Patterns) == 0 || slices.Contains(o.Patterns, ""):
		return errors.New("--kernel is missing or empty: expected a kernel's name or a pattern such as 'blur*'")
	case o.Directory == "":
		return errors.New("-o is missing: expected a new or empty directory")
	case o.FirstNumber == 0 || o.Count == 0:
		return fmt.Errorf("--nth is %d and --count is %d, expected at least 1 for each", o.FirstNumber, o.Count)
	}
	if o.MaxSize, err = config.ParseSize(o.maxSize); err != nil {
		return fmt.Errorf("--max-size %q: %w", o.maxSize, err)
	}
	return text.Patterns(o.Patterns).Validate("--kernel")
}

func (o *captureOptions) run(cmd *cobra.Command, command []string) (*launch.Outcome, error) {
	if err := o.resolve(command); err != nil {
		return nil, err
	}
	env, err := settingsEnviron(cmd)
	if err != nil {
		return nil, err
	}
	env = env.With(config.EnvDir, os.Getenv(config.EnvDir)) // Here -o is not the directory of the traces.
	session, err := capture.Start(o.Options)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	features := []string{config.FeatureCapture}
	if o.keepsFindings {
		features = append(features, selectFeatures(o.FindingCodes)...)
	}
	run, err := launch.PrepareInstrumented(command, env.With(config.EnvCaptureSession, session.GetDirectory()), features)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	session.Serve(run.ListTraces)
	outcome, err := run.Execute()
	if err != nil {
		return nil, err
	}
	printWarning(run.Annotate(outcome, nil))
	result := session.Finish()
	for _, warning := range run.Warnings {
		printNotice(warning)
	}
	return outcome, o.reportResult(result, run, outcome)
}

func (o *captureOptions) reportResult(result capture.Result, run *launch.Run, outcome *launch.Outcome) error {
	for _, saved := range result.Saved {
		printCapture(saved)
	}
	isConditional := o.KeepsFailures || o.keepsFindings
	failure := errors.Join(result.Errors...)
	if omittedCount := result.ErrorCount - len(result.Errors); omittedCount > 0 {
		failure = fmt.Errorf("%w\nand %s more", failure, text.Count(omittedCount))
	}
	matched := text.Plural(result.LaunchCount, "launch") + " matched " + text.Line(strings.Join(o.Patterns, ","))
	switch {
	case failure != nil && (!isConditional || len(result.Saved) == 0):
		return failure
	case len(result.Saved) > 0:
		printWarning(failure)
		if uint64(len(result.Saved)) < o.Count {
			printNotice(fmt.Sprintf("saved %d of the %d launches of --count: %s", len(result.Saved), o.Count, matched))
		}
		printNotice("next: cltap replay " + text.QuotePath(result.Saved[0].Directory))
		return nil
	case !outcome.Called:
		return errors.New("nothing was saved, since no OpenCL calls were captured: " + run.WhyNothing())
	case result.LaunchCount == 0:
		return fmt.Errorf("nothing was saved: %s. %s", matched, describeLaunchedKernels(outcome.Traces))
	case result.LaunchCount < o.FirstNumber:
		return fmt.Errorf("nothing was saved: --nth is %d, but only %s", o.FirstNumber, matched)
	case isConditional:
		return fmt.Errorf("nothing was saved: %s, and none met the condition of --failing or --finding", matched)
	}
	return fmt.Errorf("nothing was saved: %s, but the process ended before it had described one", matched)
}

func printCapture(saved capture.Saved) {
	m := saved.Manifest
	ending := map[manifest.State]string{
		manifest.Rejected:   "; the driver rejected it with " + capture.FormatStatus(m.Result.Status),
		manifest.Failed:     "; it failed with " + capture.FormatStatus(m.Result.Status),
		manifest.Unfinished: "; the process ended before its outputs were saved",
	}[m.Result.State]
	var memorySize uint64
	for _, memory := range m.Memory {
		memorySize += uint64(memory.Size)
	}
	printNotice(fmt.Sprintf("saved launch %d (%s), with %s and %s of memory, in %s%s", m.Origin.LaunchNumber,
		text.Line(m.Kernel), text.Plural(len(m.Arguments), "argument"), text.Bytes(memorySize), text.QuotePath(saved.Directory), ending))
	for _, line := range slices.Concat(m.Result.Findings, m.Notes) {
		printNotice("  " + text.Line(line))
	}
}

func describeLaunchedKernels(tracePaths []string) string {
	const maxNameCount, maxNameSize = 40, 100
	names := map[string]bool{}
	for _, path := range tracePaths {
		reader, err := trace.Open(path)
		if err != nil {
			continue
		}
		for event := range reader.Events() {
			call, isCall := event.(*trace.Call)
			if isCall && len(names) < maxNameCount && (call.Function.Name == "clEnqueueNDRangeKernel" || call.Function.Name == "clEnqueueTask") {
				names[text.Line(text.Truncate(call.CommandName(), maxNameSize))] = true
			}
		}
		reader.Close()
	}
	if len(names) == 0 {
		return "The program called neither clEnqueueNDRangeKernel nor clEnqueueTask"
	}
	return "The launched kernels include " + strings.Join(slices.Sorted(maps.Keys(names)), ", ")
}

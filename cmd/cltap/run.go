package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"cltap/exporters/pipeline"
	"cltap/internal/analysis/report"
	"cltap/internal/command/doctor"
	"cltap/internal/command/launch"
	"cltap/internal/command/programs"
	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/internal/tracedir"
	"cltap/internal/view/progress"
	"cltap/internal/view/reporttext"
	"cltap/trace"
)

// runFailed is the status when cltap itself fails, as env and timeout have it.
const runFailed = 125

func newRunCommand() *cobra.Command {
	var runCount int
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARG...]",
		Short: "Trace a program and its children",
		Long: `Runs CMD and records every OpenCL call of it and of the processes that it starts. CMD keeps its
own loader, platforms and standard streams, and gets the signals that are sent to cltap. A summary
follows on stderr.

cltap ends as CMD did. The status is 127 if CMD was not found, 126 if it could not be run, and 125
if cltap itself could not get ready.`,
		Example: `  cltap run -- ./app --size 1024
  cltap run -o traces --device-time all -- python3 train.py
  cltap run -o before --repeat 5 -- ./app`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exitError{runFailed, errors.New("name a program to run: cltap run -- CMD [ARG...]")}
			}
			if runCount < 1 {
				return exitError{runFailed, fmt.Errorf("--repeat %d: expected at least 1", runCount)}
			}
			env, err := settingsEnviron(cmd)
			if err != nil {
				return exitError{runFailed, err}
			}
			env, cleanup, err := applyProgramFlags(cmd, env)
			if err != nil {
				return exitError{runFailed, err}
			}
			outcome, err := runTraced(args, env, runCount)
			cleanup()
			if failure := new(launch.StartError); errors.As(err, &failure) {
				return exitError{failure.Status, err}
			} else if err != nil {
				return exitError{runFailed, err}
			}
			outcome.Mirror()
			return exitError{status: outcome.Exit.Status}
		},
	}
	cmd.Flags().IntVar(&runCount, "repeat", 1, "run CMD `N` times, as samples for cltap diff; stops at a run that fails")
	addReplaceFlag(cmd)
	cmd.Flags().SetInterspersed(false) // Flags after CMD are its own.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{runFailed, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	for _, s := range config.All {
		switch {
		case s.Flag == "":
		case s.Value == "":
			cmd.Flags().BoolP(s.Flag, s.Short, false, s.Doc)
		default:
			cmd.Flags().VarP(&settingFlag{kind: s.Value}, s.Flag, s.Short, s.Doc)
		}
	}
	return cmd
}

// settingFlag is a string flag that help shows with the name of its value.
type settingFlag struct{ kind, value string }

func (f *settingFlag) Type() string           { return f.kind }
func (f *settingFlag) String() string         { return f.value }
func (f *settingFlag) Set(value string) error { f.value = value; return nil }

// settingsEnviron is cltap's environment, with the variable of each flag that was given.
func settingsEnviron(cmd *cobra.Command) (launch.Environ, error) {
	env := launch.Environ(os.Environ())
	for _, s := range config.All {
		if flag := cmd.Flags().Lookup(s.Flag); flag != nil && flag.Changed {
			if err := s.Check(flag.Value.String()); err != nil {
				return nil, fmt.Errorf("--%s %q: %w", s.Flag, flag.Value, err)
			}
			env = env.With(s.Variable, flag.Value.String())
		}
	}
	return env, nil
}

func printNotice(message string) { fmt.Fprintln(os.Stderr, "cltap:", text.Lines(message)) }

func printWarning(err error) {
	if err != nil {
		printNotice(err.Error())
	}
}

// runTraced runs the command up to runCount times, with all traces in one directory. It returns the last outcome.
func runTraced(command []string, env launch.Environ, runCount int) (*launch.Outcome, error) {
	firstRun, err := launch.Prepare(command, env)
	if err != nil {
		return nil, err
	}
	defer firstRun.Close() // It protects the directory against pruning.
	for run, runNumber := firstRun, 1; ; runNumber++ {
		outcome, isLast, err := executeRun(run, command[0], env, runNumber, runCount)
		if run != firstRun {
			run.Close()
		}
		if err != nil || isLast {
			return outcome, err
		}
		if run, err = launch.Prepare(command, env.With(config.EnvDir, firstRun.Dir)); err != nil {
			return nil, err
		}
	}
}

// executeRun prints one line for a run that another follows, and the summary for the last.
func executeRun(
	run *launch.Run, program string, env launch.Environ, runNumber, runCount int,
) (outcome *launch.Outcome, isLast bool, err error) {
	live, err := pipeline.StartLive(run.Dir, run.ID, os.Stderr)
	printWarning(err)
	// A program may handle a termination signal and exit with 0, which must still end the repetition.
	terminations := make(chan os.Signal, 1)
	if runCount > 1 {
		launch.NotifyTermination(terminations)
		defer signal.Stop(terminations)
	}
	monitor, start := launch.StartUsageMonitor(), time.Now()
	outcome, err = run.Execute()
	elapsed, usage := time.Since(start), monitor.Stop()
	for _, warning := range run.Warnings {
		printNotice(warning)
	}
	if err != nil {
		return nil, true, err
	}

	// Nothing that goes wrong from here on may change how cltap ends.
	diagnosis, err := doctor.Diagnose(program, env, outcome.Traces, outcome.Exit)
	printWarning(err)
	if diagnosis != nil && !outcome.Called {
		printNotice("the loader finds no platform, so clGetPlatformIDs returns CL_PLATFORM_NOT_FOUND_KHR (-1001)")
	}
	printWarning(run.Annotate(outcome, diagnosis))
	printWarning(outcome.RecordResult(usage))
	if runCount > 1 {
		printNotice(fmt.Sprintf("run %d of %d took %s", runNumber, runCount, text.Duration(elapsed.Nanoseconds())))
	}
	isLast = runNumber == runCount || outcome.Exit.Status != 0 || len(outcome.Traces) == 0 || len(terminations) > 0
	if isLast {
		printRunSummary(run, outcome)
	} else if run.Settings.SavePrograms {
		savePrograms(run, outcome)
	}
	if isLast && runNumber < runCount {
		printNotice(fmt.Sprintf("stopped after run %d of %d", runNumber, runCount))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	live.SetProgress(progress.New(os.Stderr, "Sending", outcome.Traces))
	printWarning(live.Finish(ctx))
	return outcome, isLast || len(terminations) > 0, nil
}

func savePrograms(run *launch.Run, outcome *launch.Outcome) {
	directory := filepath.Join(run.Dir, programs.Directory)
	savedCount, err := programs.Save(directory, outcome.Traces)
	printWarning(err)
	printNotice(text.Plural(savedCount, "build") + " saved in " + directory)
}

func printRunSummary(run *launch.Run, outcome *launch.Outcome) {
	if len(outcome.Traces) == 0 {
		printNotice("no OpenCL calls were captured: " + run.WhyNothing())
		return
	}
	printWarning(reporttext.Summarize(os.Stderr, outcome.Traces))
	fmt.Fprintln(os.Stderr)
	if run.Settings.SavePrograms {
		savePrograms(run, outcome)
	}
	printNotice(run.Where(outcome))
	if run.Settings.DefaultDir && tracedir.IsLargeRun(run.Dir, run.Settings.FolderLimit) {
		printNotice("this run takes over half of " + config.EnvFolderLimit +
			", so it is the first to be pruned. To keep it: " + moveCommand + " " + text.QuotePath(run.Dir) + " .")
	}
	paths, _ := trace.Find(run.Dir)
	if runs, _ := report.GroupRuns(paths); len(runs) > 1 {
		printNotice(fmt.Sprintf("%s now holds %d runs, which cltap diff takes as repeated samples", run.Dir, len(runs)))
	}
}

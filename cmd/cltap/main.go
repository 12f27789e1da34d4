// Command cltap runs OpenCL programs under the tracer and reads their traces.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/trace"
)

// exitError ends cltap with a chosen status. A nil cause prints nothing.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

// buildTimeVerbs is filled by files that only the Makefile builds.
var buildTimeVerbs []func() *cobra.Command

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cltap",
		Short: "Trace, profile and debug OpenCL programs",
		Long: `cltap records every OpenCL call of a program, with its arguments, timing and errors, and
turns them into reports, timelines and OpenTelemetry spans. The program needs no change.`,
		Example: `  cltap run -- ./app     # trace a program and summarise it
  cltap report           # where the time went in the newest trace
  cltap doctor           # why a platform is missing`,
		Version:       fmt.Sprintf("%s, trace format %d", config.Version, trace.Version),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, verb := range []func() *cobra.Command{
		// One constructor a line, each from the file named after its verb.
		newShowCommand,
		newRunCommand,
		newCheckCommand,
		newCaptureCommand,
		newReplayCommand,
		newReportCommand,
		newDiffCommand,
		newListCommand,
		newTopCommand,
		newDoctorCommand,
		newInstallCommand,
		newUninstallCommand,
		newExportCommand,
	} {
		root.AddCommand(verb())
	}
	for _, verb := range buildTimeVerbs {
		root.AddCommand(verb())
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	restrictCommands(root)
	addBuiltInExamples(root)
	return root
}

// addBuiltInExamples gives an example to each verb that cobra supplies.
func addBuiltInExamples(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, verb := range root.Commands() {
		switch verb.Name() {
		case "help":
			verb.Example = "  cltap help run"
		case "completion":
			verb.Example = "  cltap completion bash > cltap.bash"
			for _, shell := range verb.Commands() {
				shell.Example = fmt.Sprintf("  cltap completion %s > cltap.%[1]s", shell.Name())
			}
		}
	}
}

func main() {
	limitMemory()
	exit := exitError{cause: newRootCommand().Execute()}
	if exit.cause != nil && !errors.As(exit.cause, &exit) {
		exit.status = 1
	}
	if exit.cause != nil && !isBrokenPipe(exit.cause) {
		fmt.Fprintln(os.Stderr, "cltap:", text.Lines(exit.cause.Error()))
	}
	os.Exit(exit.status)
}

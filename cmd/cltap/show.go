package main

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"cltap/internal/text"
	"cltap/internal/view/progress"
	"cltap/internal/view/show"
)

func newShowCommand() *cobra.Command {
	var options show.Options
	var window windowFlags
	command := &cobra.Command{
		Use:   "show [flags] [TRACE]",
		Short: "Print the calls, one a line",
		Long: `Print the calls of a trace, one a line, in the order in which they returned: number, seconds
since the program began, process/thread, arguments, result and duration.

TRACE is a file or a folder of them. Left out, it is the newest.`,
		Example: `  cltap show
  cltap show --errors --stacks
  cltap show --function 'enqueue*' --min-duration 1ms
  cltap show --json | jq 'select(.function == "clCreateBuffer") | .args.size'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if options.Least < 0 {
				return fmt.Errorf("--min-duration %s is negative", options.Least)
			}
			files, err := window.findTraces(args)
			if err != nil {
				return err
			}
			if options.Window, err = window.resolveWindow(command, files); err != nil {
				return err
			}
			reserveHeap()
			out := command.OutOrStdout()
			options.Colour = progress.Coloured(out)
			bar := progress.Beside(out, command.ErrOrStderr(), "Reading", files)
			if options.Selective() && progress.IsTerminal(out) { // a search may print nothing for long
				bar = progress.New(command.ErrOrStderr(), "Searching", files)
			}
			notices, err := show.Write(out, files, options, bar)
			bar.Clear()
			if errors.Is(err, syscall.EPIPE) {
				return nil
			}
			for _, notice := range notices {
				command.PrintErrln("cltap:", text.Line(notice))
			}
			return err
		},
	}
	window.declareWindow(command)
	flags := command.Flags()
	flags.BoolVar(&options.JSON, "json", false, "print one JSON object a line")
	flags.StringSliceVarP(&options.Functions, "function", "f", nil, "only functions that fit one of these `patterns`, in any letter case")
	flags.StringSliceVarP(&options.Kernels, "kernel", "k", nil, "only calls about a kernel whose name fits one of these `patterns`")
	flags.StringSliceVar(&options.Objects, "object", nil, "only calls that use one of these `objects`, such as mem#1, and launches that have one bound")
	flags.IntSliceVarP(&options.Threads, "thread", "t", nil, "only the threads with these `ids`")
	flags.BoolVarP(&options.Errors, "errors", "e", false, "only what failed or never finished")
	flags.DurationVarP(&options.Least, "min-duration", "d", 0, "only calls that took at least this long, such as 50us or 1ms")
	flags.VarP(&options.Calls, "calls", "n", "only the calls with these numbers, such as 120 or 100-130")
	flags.BoolVar(&options.Commands, "commands", false, "also print each kernel and transfer that was timed on the device")
	flags.BoolVar(&options.Stacks, "stacks", false, "print the call stack of each call that has one")
	return command
}

package main

import (
	"errors"
	"math"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"cltap/internal/view/list"
	"cltap/internal/view/progress"
)

func newListCommand() *cobra.Command {
	var process processFlags
	var isJSON, readsAll bool
	cmd := &cobra.Command{
		Use:   "list [TRACE]",
		Short: "List the stored and running traces",
		Long: `List prints each trace's program, pid, start, state, calls, errors and size, oldest first.

TRACE is a file or a directory. Left out, it is the default directory, and whatever this user's
processes are recording elsewhere.`,
		Example: `  cltap list
  cltap list --json traces/
  cltap report --pid 4021`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := process.listTraces(args)
			if err != nil {
				return err
			}
			readLimit := int64(list.DefaultReadLimit)
			if readsAll {
				readLimit = math.MaxInt64
			}
			bar := progress.New(cmd.ErrOrStderr(), "Reading", paths)
			entries, readError := list.Read(paths, readLimit, bar)
			bar.Clear()
			switch {
			case isJSON:
				return errors.Join(readError, writeIndentedJSON(cmd.OutOrStdout(), entries))
			case len(paths) == 0:
				printNotice("there is no trace yet: make one with cltap run -- COMMAND")
			case len(entries) > 0:
				width, _, _ := term.GetSize(int(os.Stdout.Fd())) // It is 0 without a terminal.
				return errors.Join(readError, list.Write(cmd.OutOrStdout(), entries, max(width, 0)))
			}
			return readError
		},
	}
	process.declareProcess(cmd)
	cmd.Flags().BoolVar(&isJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&readsAll, "all", false, "read large traces whole, to count all their errors")
	return cmd
}

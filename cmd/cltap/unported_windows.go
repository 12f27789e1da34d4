package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

const notPortedStatus = 2

func newNotPortedError(feature string) error {
	return exitError{notPortedStatus, fmt.Errorf("%s is not available on Windows", feature)}
}

// newUnportedCommand returns a subcommand that only says that it is not available, whatever its arguments are.
func newUnportedCommand(name string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: "Not available on Windows", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return newNotPortedError(name) },
	}
}

func newCaptureCommand() *cobra.Command { return newUnportedCommand("capture") }
func newReplayCommand() *cobra.Command  { return newUnportedCommand("replay") }

// restrictCommands makes check refuse a command, which needs the instrumentation library.
func restrictCommands(root *cobra.Command) {
	check, _, _ := root.Find([]string{"check"})
	check.Long += "\n\nOn Windows it checks only traces."
	check.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.ArgsLenAtDash() >= 0 {
			return newNotPortedError("check -- CMD")
		}
		return nil
	}
}

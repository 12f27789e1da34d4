package main

import "github.com/spf13/cobra"

// moveCommand is the shell's command that moves a directory.
const moveCommand = "mv"

// isBrokenPipe is false, since a write to a standard stream without a reader ends cltap by SIGPIPE.
func isBrokenPipe(error) bool { return false }

// restrictCommands does nothing: every subcommand is complete on Linux.
func restrictCommands(*cobra.Command) {}

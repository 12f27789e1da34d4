package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"cltap/internal/command/install"
	"cltap/internal/text"
)

// changeFunction installs or uninstalls. It returns a sentence that says what it did, and a line for each loader.
type changeFunction func(context.Context, *install.Target) (done string, checks []string, err error)

func runChange(cmd *cobra.Command, target *install.Target, change changeFunction) error {
	// An interrupt undoes the change, rather than leaving it unchecked.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	done, checks, err := change(ctx, target)
	if err != nil {
		return err
	}
	if len(target.Loaders) == 0 {
		checks = []string{"this machine has no ICD loader, so nothing was checked"}
	}
	fmt.Fprintln(cmd.OutOrStdout(), text.Line(done))
	for _, check := range checks {
		fmt.Fprintln(cmd.OutOrStdout(), "  "+text.Line(check))
	}
	return nil
}

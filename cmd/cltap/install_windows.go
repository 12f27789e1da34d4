package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cltap/internal/command/install"
	"cltap/internal/config"
)

const registryHelp = "It needs an elevated prompt, and changes only cltap's value under\n" + install.LayersKey + "."

func newInstallCommand() *cobra.Command {
	return newRegistryCommand(&cobra.Command{
		Use:   "install",
		Short: "Register cltap.dll, so that every OpenCL program is traced",
		Long: `Install registers cltap.dll as a layer. It then checks that each loader lists the same platforms as
before and that the library is loaded, and undoes the change if not.

` + registryHelp,
		Example: "  cltap install",
	}, func(ctx context.Context, target *install.Target) (string, []string, error) {
		library, err := config.Library()
		if err != nil {
			return "", nil, err
		}
		lines, err := target.Install(ctx, library)
		return "Registered " + library + " under " + install.LayersKey, lines, err
	})
}

func newUninstallCommand() *cobra.Command {
	return newRegistryCommand(&cobra.Command{
		Use:   "uninstall",
		Short: "Unregister cltap.dll",
		Long: `Uninstall removes each cltap.dll from the registered layers. It then checks that no loader has lost a
device, and undoes the change if one has.

` + registryHelp,
		Example: "  cltap uninstall",
	}, func(ctx context.Context, target *install.Target) (string, []string, error) {
		removed, lines, err := target.Uninstall(ctx)
		if errors.Is(err, install.ErrAbsent) {
			return "There is no " + config.LibraryName + " under " + install.LayersKey, nil, nil
		}
		return "Removed " + strings.Join(removed, " and ") + " from " + install.LayersKey, lines, err
	})
}

// newRegistryCommand completes a subcommand that changes the registered layers.
func newRegistryCommand(cmd *cobra.Command, change changeFunction) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runChange(cmd, install.Find(os.Environ()), change) }
	return cmd
}

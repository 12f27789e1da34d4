package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"cltap/internal/command/install"
	"cltap/internal/config"
)

const directoryHelp = `FOLDER is a vendors folder or a conda prefix. Left out, it is /etc/OpenCL/vendors.
No other file is touched.`

func newInstallCommand() *cobra.Command {
	return newVendorsCommand(&cobra.Command{
		Use:   "install [FOLDER]",
		Short: "Add layer.icd, so that every OpenCL program is traced",
		Long: `Install writes layer.icd beside the vendors' files. It then checks that each loader lists the same
platforms as before, and takes the file away again if not.

` + directoryHelp,
		Example: `  sudo cltap install
  cltap install --conda
  cltap install ~/vendors`,
	}, func(ctx context.Context, target *install.Target) (string, []string, error) {
		library, err := config.Library()
		if err != nil {
			return "", nil, err
		}
		lines, err := target.Install(ctx, library)
		return "Installed " + target.File() + ", which names " + library, lines, err
	})
}

func newUninstallCommand() *cobra.Command {
	return newVendorsCommand(&cobra.Command{
		Use:   "uninstall [FOLDER]",
		Short: "Remove layer.icd",
		Long: `Uninstall removes cltap's layer.icd. It then checks that no loader has lost a device, and puts the
file back if one has.

` + directoryHelp,
		Example: `  sudo cltap uninstall
  cltap uninstall --conda`,
	}, func(ctx context.Context, target *install.Target) (string, []string, error) {
		lines, err := target.Uninstall(ctx)
		if errors.Is(err, install.ErrAbsent) {
			return "There is no " + target.File(), nil, nil
		}
		return "Removed " + target.File(), lines, err
	})
}

// newVendorsCommand completes a subcommand that changes a vendors directory.
func newVendorsCommand(cmd *cobra.Command, change changeFunction) *cobra.Command {
	conda := cmd.Flags().Bool("conda", false, "use the active conda environment")
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *conda {
			args = append(args, os.Getenv("CONDA_PREFIX"))
		}
		switch {
		case len(args) > 1:
			return errors.New("give a folder or --conda, not both")
		case *conda && args[0] == "":
			return errors.New("no conda environment is active: CONDA_PREFIX is not set")
		case len(args) == 1 && args[0] == "":
			return errors.New("the folder's name is empty")
		}
		target, err := install.Find(append(args, "")[0], os.Environ())
		if err != nil {
			return err
		}
		return runChange(cmd, target, change)
	}
	return cmd
}

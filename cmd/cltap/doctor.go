package main

import (
	"errors"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"cltap/internal/command/doctor"
)

func newDoctorCommand() *cobra.Command {
	const faults, unchecked = 1, 2
	var asJSON bool
	var options doctor.Options
	cmd := &cobra.Command{
		Use:   "doctor [-- CMD...]",
		Short: "Say why an OpenCL platform is missing, and how to get it back",
		Long: `Doctor follows the chain from libOpenCL to each device, and ends with the cause of every fault, the
evidence and a fix to paste. It changes nothing and needs no root.

With CMD, it runs that program and examines the loader, variables and libraries that the program got.

It exits 0 when all is healthy, 1 for faults, and 2 when it could not check.`,
		Example: `  cltap doctor
  cltap doctor -- python train.py
  cltap doctor --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Timeout <= 0 {
				return exitError{unchecked, errors.New("--timeout must be more than 0")}
			}
			options.Env, options.Command = os.Environ(), args
			options.Stdout, options.Stderr = os.Stdout, os.Stderr
			if asJSON {
				options.Stdout = os.Stderr
			}
			if len(args) > 0 {
				// Ctrl-C ends the program, and the verdict follows.
				interrupts := make(chan os.Signal, 1)
				signal.Notify(interrupts, os.Interrupt)
				defer signal.Stop(interrupts)
			}
			report, err := doctor.Examine(options)
			if err == nil && asJSON {
				err = writeIndentedJSON(cmd.OutOrStdout(), report)
			} else if err == nil {
				err = report.WriteText(cmd.OutOrStdout())
			}
			switch {
			case err != nil:
				return exitError{unchecked, err}
			case !report.Healthy:
				return exitError{status: faults}
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print everything as JSON; CMD's own output goes to stderr")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", doctor.DefaultTimeout, "how long a driver may take before it counts as hanging")
	cmd.Flags().StringVar(&options.Root, "root", "", "read dev, etc, proc, sys and the system's libraries below this `DIR`")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{unchecked, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	return cmd
}

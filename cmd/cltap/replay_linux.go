package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"cltap/internal/command/replay"
	"cltap/internal/text"
)

// replayFailed is the status when the launch could not run.
const replayFailed = 2

type replayFlags struct {
	replay.RunOptions
	edit         replay.Edit
	buildOptions string
	programPath  string
	printsJSON   bool
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [flags] DIR",
		Short: "Run, compare and time a captured kernel launch",
		Long: `Runs the launch that cltap capture saved in DIR, compares its outputs with the captured ones, and
times it. The inputs are restored before each launch. It needs a driver, but no ICD loader.

The status is 0 if the outputs are equal, 1 if they are different, and 2 if the launch could not run.
For a capture without outputs, it is 0 if the launch completes.`,
		Example: `  cltap replay blur
  cltap replay blur --source edited.cl --tolerance 1e-6
  cltap replay blur --device oclgrind
  cltap replay blur --tune
  cltap replay blur --emit-c report.c`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.validate(cmd, args); err != nil {
				return exitError{replayFailed, err}
			}
			if !cmd.Flags().Changed("emit-c") {
				return runReplay(args[0], &f)
			}
			if err := replay.EmitProgram(args[0], f.programPath, f.edit, f.Tolerance, printNotice); err != nil {
				return exitError{replayFailed, err}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Device, "device", "",
		"run on this `DEVICE`: its number, a part of its name or its platform's, or the path of a driver or an .icd file")
	flags.StringVar(&f.edit.SourcePath, "source", "", "build this `FILE` in place of the captured source")
	flags.StringVar(&f.buildOptions, "options", "", "build with these `OPTIONS` in place of the captured ones")
	flags.StringVar(&f.edit.ExtraOptions, "extra-options", "", "append these `OPTIONS` to the build options")
	flags.Float64Var(&f.Tolerance.Relative, "tolerance", 0, "accept this relative `ERROR` in floats")
	flags.Float64Var(&f.Tolerance.Absolute, "absolute-tolerance", 0, "accept this absolute `ERROR` in floats")
	flags.IntVar(&f.WarmupCount, "warmup", 2, "launch `N` times between the compared launch and the timed ones")
	flags.IntVar(&f.RepeatCount, "repeat", 0, "time `N` launches (default 20, or down to 5 if they are slow)")
	flags.BoolVar(&f.ShouldTune, "tune", false, "try the valid local sizes, and rank those with equal outputs")
	flags.DurationVar(&f.Timeout, "timeout", 0, "stop a build or a launch after this `DURATION` (default 1m, or 1h on Oclgrind)")
	flags.StringVar(&f.programPath, "emit-c", "", "write the launch as a standalone C program to `FILE`, or - for stdout, and run nothing")
	flags.BoolVar(&f.printsJSON, "json", false, "print the result as JSON")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{replayFailed, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	return cmd
}

// validate also sets the fields that depend on whether a flag was given.
func (f *replayFlags) validate(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if len(args) != 1 {
		return fmt.Errorf("expected the directory of one capture, got %d arguments: cltap replay DIR", len(args))
	}
	for name, value := range map[string]float64{
		"tolerance": f.Tolerance.Relative, "absolute-tolerance": f.Tolerance.Absolute,
		"warmup": float64(f.WarmupCount), "repeat": float64(f.RepeatCount), "timeout": float64(f.Timeout),
	} {
		if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("--%s %s: expected a finite value that is not negative", name, flags.Lookup(name).Value)
		}
	}
	for _, name := range []string{"source", "emit-c"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return fmt.Errorf("--%s: expected the path of a file", name)
		}
	}
	for _, name := range []string{"device", "warmup", "repeat", "tune", "timeout", "json"} {
		if flags.Changed("emit-c") && flags.Changed(name) {
			return fmt.Errorf("--%s does not apply to --emit-c, which runs nothing", name)
		}
	}
	if flags.Changed("options") {
		f.edit.Options = &f.buildOptions
	}
	if !flags.Changed("repeat") {
		f.RepeatCount = replay.AutomaticRepeatCount
	}
	return nil
}

func runReplay(directory string, f *replayFlags) error {
	result := replay.Run(directory, f.edit, f.RunOptions)
	var err error
	if f.printsJSON {
		var encoded []byte
		if encoded, err = json.Marshal(result, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)); err == nil {
			_, err = os.Stdout.Write(text.EscapeEncodedJSON(append(encoded, '\n')))
		}
	} else {
		err = result.WriteText(os.Stdout)
	}
	if result.Verdict == replay.Failed {
		err = errors.New("could not run: " + result.Error)
	}
	if err != nil {
		return exitError{replayFailed, err}
	}
	return exitError{status: result.Verdict.GetExitStatus()}
}

package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"cltap/internal/command/launch"
	"cltap/internal/command/programs"
	"cltap/internal/config"
)

const replaceFlag = "replace"

func addReplaceFlag(cmd *cobra.Command) {
	cmd.Flags().String(replaceFlag, "", "build with the edited sources and options in `DIR`, which --save-programs wrote")
}

// applyProgramFlags returns the environment for --replace and --save-programs, and a function to call after the run.
func applyProgramFlags(cmd *cobra.Command, env launch.Environ) (_ launch.Environ, cleanup func(), err error) {
	cleanup = func() {}
	flag := cmd.Flags().Lookup(replaceFlag)
	if settings, _ := config.Load(env.Get); settings.SavePrograms || flag.Changed {
		env = launch.DisableBinaryCaches(env)
	}
	if !flag.Changed {
		return env, cleanup, nil
	}
	if flag.Value.String() == "" {
		return nil, nil, fmt.Errorf("--%s: expected a directory", replaceFlag)
	}
	rules, err := programs.LoadRules(flag.Value.String())
	if err != nil {
		return nil, nil, fmt.Errorf("--%s: %w", replaceFlag, err)
	}
	for _, warning := range rules.Warnings {
		printNotice(warning)
	}
	if rules.IsEmpty() {
		return env, cleanup, nil
	}
	if env, err = launch.EnableInstrumentation(env, []string{config.FeatureReplace}); err != nil {
		return nil, nil, err
	}
	path, err := rules.WriteTemporaryFile()
	if err != nil {
		return nil, nil, fmt.Errorf("--%s: %w", replaceFlag, err)
	}
	return env.With(config.EnvReplacementRules, path), func() { os.Remove(path) }, nil
}

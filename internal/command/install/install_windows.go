package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"cltap/internal/command/doctor"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/config"
	"cltap/trace"
)

// Target is the machine's list of layers, and the loaders that read it.
type Target struct {
	Loaders []string
	env     []string
	// isTraced says of each loader whether its latest probe left a trace.
	isTraced map[string]bool
}

// Find returns the target as a program with the environment sees it, if that sets none of cltap's variables.
func Find(env []string) *Target {
	// Without the OTEL_* variables, a probe exports nothing.
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		return strings.HasPrefix(strings.ToUpper(pair), "CLTAP_") || strings.HasPrefix(strings.ToUpper(pair), "OTEL_")
	})
	return &Target{Loaders: doctor.ListLoaders(env), env: env, isTraced: map[string]bool{}}
}

func (t *Target) probeLoader(loader string) (diagnosis.ProbeResult, error) {
	directory, err := os.MkdirTemp("", "cltap-install-")
	if err != nil {
		return diagnosis.ProbeResult{}, err
	}
	defer os.RemoveAll(directory)
	result, err := doctor.Platforms(doctor.Options{Env: append(slices.Clone(t.env), config.EnvDir+"="+directory)}, loader)
	paths, _ := trace.Find(directory)
	t.isTraced[loader] = len(paths) > 0
	return result, err
}

// replaceValues is applyChange for cltap's values in the registry.
func (t *Target) replaceValues(ctx context.Context, old, replacement registrations, c change) ([]string, error) {
	c.location = LayersKey
	c.apply = func() error { return replaceRegistrations(old, replacement) }
	c.undo = func() error { return replaceRegistrations(replacement, old) }
	return t.applyChange(ctx, c)
}

// Install registers the library in place of any other copy, and returns what the loaders list with it.
func (t *Target) Install(ctx context.Context, library string) (lines []string, err error) {
	old, err := readRegistrations()
	if err != nil {
		return nil, err
	}
	if library, err = resolvePath(library); err != nil {
		return nil, err
	}
	if err := checkPermissions(library); err != nil {
		return nil, err
	}
	// A library that does not load would leave the platforms as they are, and trace nothing.
	verifyTracing := func() error {
		if len(t.Loaders) == 0 || slices.Contains(slices.Collect(maps.Values(t.isTraced)), true) {
			return nil
		}
		return fmt.Errorf("a program that uses %s was not traced: that loader has no layers, or cannot load %s",
			strings.Join(t.Loaders, " or "), library)
	}
	// The lowest priority puts the library next to the drivers, where it also sees the calls of other layers.
	replacement := registrations{shortenDirectory(library): 0}
	lines, err = t.replaceValues(ctx, old, replacement, change{isAcceptable: hasSamePlatforms, verify: verifyTracing})
	for index := range lines {
		if !t.isTraced[t.Loaders[index]] {
			lines[index] += ", and did not load the library: use cltap run for its programs"
		}
	}
	return lines, err
}

// Uninstall removes each copy of the library from the registry. It returns their paths, and what the loaders list
// without them.
func (t *Target) Uninstall(ctx context.Context) (removed, lines []string, err error) {
	old, err := readRegistrations()
	if len(old) == 0 {
		return nil, nil, cmp.Or(err, ErrAbsent)
	}
	lines, err = t.replaceValues(ctx, old, nil, change{isAcceptable: hasLostNoDevice})
	return slices.Sorted(maps.Keys(old)), lines, err
}

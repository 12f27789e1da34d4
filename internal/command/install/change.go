// Package install registers the library with the ICD loaders and removes it, and takes either step back if the loaders
// then list other platforms.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
)

// ErrAbsent says that there is nothing to uninstall.
var ErrAbsent = errors.New("not installed")

// A change is one edit of the registration.
type change struct {
	location     string // what is edited
	apply, undo  func() error
	isAcceptable func(before, after diagnosis.ProbeResult) bool
	verify       func() error // a further check after apply, or nil
}

func describePlatforms(result diagnosis.ProbeResult) string {
	if result.Termination != nil {
		return "nothing, as it " + result.Termination.String()
	}
	var names []string
	for _, platform := range result.Platforms {
		names = append(names, fmt.Sprintf("%s (devices: %d)", platform.Name, len(platform.Devices)))
	}
	return cmp.Or(strings.Join(names, ", "), "no platform")
}

func hasSamePlatforms(before, after diagnosis.ProbeResult) bool {
	return after.Termination == nil && describePlatforms(before) == describePlatforms(after)
}

// hasLostNoDevice is the condition for a removal, which may repair a machine.
func hasLostNoDevice(before, after diagnosis.ProbeResult) bool {
	return len(after.ListDevices()) >= len(before.ListDevices())
}

func (t *Target) probeLoaders() (results []diagnosis.ProbeResult, err error) {
	for _, loader := range t.Loaders {
		result, err := t.probeLoader(loader)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// applyChange undoes the change unless each loader's results are acceptable. It returns what the loaders now list.
func (t *Target) applyChange(ctx context.Context, c change) ([]string, error) {
	before, err := t.probeLoaders()
	if err != nil {
		return nil, err
	}
	if err := c.apply(); err != nil {
		return nil, err
	}
	after, err := t.probeLoaders()
	var lines []string
	for i, result := range after {
		lines = append(lines, t.Loaders[i]+" lists "+describePlatforms(result))
		if err == nil && !c.isAcceptable(before[i], result) {
			err = fmt.Errorf("%s listed %s, and after the change %s", t.Loaders[i], describePlatforms(before[i]), describePlatforms(result))
		}
	}
	if err == nil && c.verify != nil {
		err = c.verify()
	}
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		return lines, nil
	}
	if undoErr := c.undo(); undoErr != nil {
		return nil, fmt.Errorf("%w; %s could not be put back: %w", err, c.location, undoErr)
	}
	return nil, fmt.Errorf("%w; the change is undone, and cltap doctor may say more", err)
}

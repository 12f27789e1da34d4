package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// describe returns "program#1 (blur, sharpen)".
func (b *buildTotals) describe() string {
	if len(b.Kernels) == 0 {
		return b.Object
	}
	return b.Object + " (" + strings.Join(b.Kernels, ", ") + ")"
}

func (p *processTotals) checkRebuilds() Advice {
	var worst *buildTotals
	var atStake int64
	for key, build := range p.builds {
		if key != (model.Build{}) && build.repeatCount >= minRebuilds {
			if atStake += build.repeatTime; worst == nil || build.repeatTime > worst.repeatTime {
				worst = build
			}
		}
	}
	if worst == nil {
		return Advice{}
	}
	title, subject := "One source is built again and again", "The "+worst.From+" of "+worst.describe()+" was built"
	if worst.From != "source" {
		title = "One program is built again and again"
	}
	switch worst.From {
	case "link":
		subject = "The inputs of " + worst.describe() + " were linked"
	case "":
		subject = "The code of " + worst.describe() + " was built"
	}
	return Advice{
		Code: "rebuild", Title: title, AtStake: atStake,
		Evidence: fmt.Sprintf("%s %s, %d of them with the same options and devices as before. Those took %s.",
			subject, text.Plural(worst.Count, "time"), worst.repeatCount, text.Duration(worst.repeatTime)),
		Fix:      "Build it once, and keep the program and its context.",
		Location: Location{Stack: worst.repeatStack},
	}
}

// findLaunchedBuilds returns nil if the process has launched no kernel, or may use one in a way that it cannot tell.
func (p *processTotals) findLaunchedBuilds() map[model.Build]bool {
	m := p.model
	if p.process.HasStoppedEarly() || p.isTruncated || m.GetWindow() != nil || m.CompleteFrom != 0 {
		return nil
	}
	for _, f := range p.functions {
		isRecorded := f != nil && strings.HasPrefix(f.Name, "clCommandNDRange")
		if isRecorded || f != nil && f.Role == trace.RoleLaunch && f.failureCount > 0 {
			return nil
		}
	}
	var builds map[model.Build]bool
	for _, shape := range m.Shapes {
		if shape.FullName == model.OtherKernels {
			return nil
		} else if shape.IsKernel() && builds == nil {
			builds = map[model.Build]bool{}
		}
		if shape.IsKernel() {
			builds[shape.Build] = true
		}
	}
	return builds
}

func (p *processTotals) checkUnusedPrograms() Advice {
	launchedBuilds := p.findLaunchedBuilds()
	if launchedBuilds == nil {
		return Advice{}
	}
	var unused []*buildTotals
	var atStake int64
	for key, build := range p.builds {
		// A program whose binaries are fetched is built for a cache, and a build that fails may be a probe.
		hasPurpose := launchedBuilds[key] || build.isIntermediate || build.FetchTime > 0 || build.Failures > 0
		if !hasPurpose && key.From != "" {
			unused, atStake = append(unused, build), atStake+build.Time
		}
	}
	if len(unused) == 0 {
		return Advice{}
	}
	worst := slices.MaxFunc(unused, func(a, b *buildTotals) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(b.Object, a.Object))
	})
	evidence := fmt.Sprintf("No kernel of %s was launched. Building it took %s.", worst.describe(), text.Duration(atStake))
	if len(unused) > 1 {
		evidence = fmt.Sprintf("Of %s, %d had no kernel launched. Building them took %s, and %s took the longest, %s.",
			text.Plural(len(p.builds), "program"), len(unused), text.Duration(atStake), worst.describe(),
			text.Duration(worst.Time))
	}
	return Advice{
		Code: "unused-program", Title: "Programs are built and never used", AtStake: atStake, Evidence: evidence,
		Fix: "Build each program when one of its kernels is first needed.", Location: Location{Stack: worst.firstStack},
	}
}

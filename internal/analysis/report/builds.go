package report

import (
	"slices"
	"strings"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

const (
	// MaxBuildKernels is the most names in Program.Kernels.
	MaxBuildKernels = 4
	maxBuilds       = 10_000 // beyond which the rest are counted together
	maxBuildTargets = 64
)

// buildTotals is the builds of one program text with one set of options.
type buildTotals struct {
	Program
	// repeatCount and repeatTime cover the successful builds for one of targets, which it had been built for before.
	targets     []string
	repeatCount uint64
	repeatTime  int64
	// These are the stacks of the first build and of the latest repeat.
	firstStack, repeatStack *trace.Stack
	// isIntermediate marks code that was compiled for a later link, or linked into a library.
	isIntermediate bool
}

func isBinaryFetch(getProgramInfo *trace.Call) bool {
	const binarySizes, binaries = 0x1165, 0x1166
	query := getProgramInfo.Arg("param_name").Uint()
	return query == binarySizes || query == binaries
}

func (p *processTotals) findBuild(program *model.Program) *buildTotals {
	key, object := program.Build, program.Object.String()
	if len(p.builds) >= maxBuilds && p.builds[key] == nil {
		key, object = model.Build{}, "(others)"
	}
	if p.builds[key] == nil {
		p.builds[key] = &buildTotals{Program: Program{
			Object: object, ID: key.GetID(), From: key.From, Size: key.Size, Options: key.Options, Kernels: []string{},
			PID: p.model.Reader.Process.PID, Processes: 1,
		}}
	}
	return p.builds[key]
}

// addBuildTime takes a call that builds, compiles, links or fetches binaries, whether it succeeded or not.
func (p *processTotals) addBuildTime(call *trace.Call) {
	program, elapsed := p.model.Effects.Program, call.End-call.Start
	if program == nil {
		build := p.findBuild(p.model.FindProgram(call.Arg("program").Object()))
		build.Time += elapsed
		build.FetchTime += elapsed
		return
	}
	build := p.findBuild(program)
	if build.Count++; build.Count == 1 {
		build.firstStack = call.GetStack()
	}
	build.isIntermediate = call.Function.Name == "clCompileProgram" || strings.Contains(program.Options, "-create-library")
	build.Time += elapsed
	switch {
	case call.Status != 0:
		build.Failures++
	case slices.Contains(build.targets, program.Target):
		build.repeatCount++
		build.repeatTime += elapsed
		build.repeatStack = call.GetStack()
	case len(build.targets) < maxBuildTargets:
		build.targets = append(build.targets, program.Target)
	}
}

func (p *processTotals) addKernelNames(call *trace.Call, _ *thread) {
	program := p.model.Effects.Program
	if program == nil || p.builds[program.Build] == nil {
		return
	}
	for _, kernel := range call.ArgAt(call.Function.FindParam("result", "kernels")).Objects(nil) {
		p.builds[program.Build].addKernelName(text.Truncate(kernel.Label, model.MaxNameLength))
	}
}

func (p *Program) addKernelName(name string) {
	if len(p.Kernels) < MaxBuildKernels && name != "" && !slices.Contains(p.Kernels, name) {
		p.Kernels = append(p.Kernels, name)
	}
}

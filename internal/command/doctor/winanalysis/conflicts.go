package winanalysis

import (
	"fmt"
	"slices"

	"cltap/internal/command/doctor/diagnosis"
)

// compareWithLoader explains a loader that terminates, or lists less than its drivers do alone. It withholds every
// driver and layer from the real loader, and then admits them one by one.
func (a *analysis) compareWithLoader() {
	if a.effective == nil || a.effective.result.hasPlatforms(a.listExpectedPlatforms()) {
		return
	}
	var terminating []string
	var candidates []*driver
	for _, d := range a.drivers {
		switch {
		case !d.isLoaded() || d.result == nil:
		case d.result.Termination != nil:
			terminating = append(terminating, d.listLoadNames()...)
		default:
			candidates = append(candidates, d)
		}
	}
	if len(terminating) > 0 && a.probeWithout(terminating).hasPlatforms(a.listExpectedPlatforms()) {
		return
	}
	for _, layer := range a.Layers {
		if layer.SkipReason == "" {
			candidates = append(candidates, &driver{path: layer.Library, registrations: []*Registration{layer}})
		}
	}
	withheld := slices.Concat(terminating, listLoadNames(candidates))
	if result := a.probeWithout(withheld); result.Termination != nil {
		a.addFinding(diagnosis.Finding{
			Code: diagnosis.LoaderBroken, Advice: "Reinstall the display driver, which replaces " + loaderName + ".",
			Cause: fmt.Sprintf("A process that used %s with no driver or layer %s.", a.effective.Path, result.Termination),
		})
		return
	}
	a.admitCandidates(candidates, terminating)
}

func listLoadNames(drivers []*driver) (names []string) {
	for _, d := range drivers {
		names = append(names, d.listLoadNames()...)
	}
	return names
}

func (a *analysis) probeWithout(withheld []string) *Result {
	return a.probe(Request{Loader: a.effective.Path, Withheld: withheld})
}

// rankCandidate orders the drivers with a GPU first, and the layers last.
func rankCandidate(d *driver) int {
	switch {
	case d.result == nil:
		return 3
	case slices.ContainsFunc(d.result.ListDevices(), func(device diagnosis.Device) bool { return device.Type == "GPU" }):
		return 0
	case d.hasDevices():
		return 1
	}
	return 2
}

// admitCandidates reports each candidate whose admission costs a platform. A reported one stays withheld.
func (a *analysis) admitCandidates(candidates []*driver, rejected []string) {
	slices.SortStableFunc(candidates, func(a, b *driver) int { return rankCandidate(a) - rankCandidate(b) })
	var admitted []*driver
	var platforms []string
	for index, candidate := range candidates {
		withheld := slices.Concat(rejected, listLoadNames(candidates[index+1:]))
		expected := slices.Concat(platforms, candidate.result.listUsablePlatforms())
		result := a.probeWithout(withheld)
		if result.hasPlatforms(expected) {
			admitted, platforms = append(admitted, candidate), expected
			continue
		}
		finding := diagnosis.Finding{Evidence: []string{
			candidate.listActive()[0].describe(), "with it, the loader lists " + result.Describe(),
			"without it, the loader lists " + a.probeWithout(slices.Concat(withheld, candidate.listLoadNames())).Describe(),
		}}
		switch {
		case candidate.result == nil:
			a.explainLayer(&finding, candidate.registrations[0], platforms)
		case a.probeWithout(slices.Concat(withheld, listLoadNames(admitted))).hasPlatforms(candidate.result.listUsablePlatforms()):
			finding.Code, finding.Cause = diagnosis.DriverConflict, candidate.path+" works alone, and fails together with the other drivers."
			a.offerDisabling(&finding, candidate)
		default:
			finding.Code, finding.Cause = diagnosis.LoaderDisagrees, fmt.Sprintf("%s works alone, and not under %s.", candidate.path, a.effective.Path)
		}
		a.addFinding(finding)
		rejected = slices.Concat(rejected, candidate.listLoadNames())
	}
}

func (a *analysis) explainLayer(finding *diagnosis.Finding, layer *Registration, platforms []string) {
	finding.Code, finding.Cause = diagnosis.LayerBroken, "The layer "+layer.Library+" breaks the listing of platforms."
	finding.Fix = a.formatReplace([]*Registration{layer}, "")
	if layer.Source == FromVariable {
		finding.Tried = a.tryVariables(map[string]string{layer.Location: a.getFixedVariable(layer.Location)}, platforms)
	}
}

package diff

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/container"
)

// renameTolerance is by what share the launches of a renamed kernel may differ from those under its old name.
const renameTolerance = 0.1

// kernelMatching decides which kernels share a row.
type kernelMatching struct {
	// sharedLabels has the kernels that both sides have, and whose name is ambiguous in either. Each is compared with
	// itself. The other kernels of a name are compared together, so that an edited one is compared with what it was.
	sharedLabels map[string]bool
	renamedRows  map[string]string // by the old and by the new name
	// removedNames has the kernels that every run of A launched, and that B lacks under any name.
	removedNames []string
}

func (m *kernelMatching) getRowName(kernel report.Work) string {
	if label := model.FormatLabel(kernel.Name, kernel.Program); m.sharedLabels[label] {
		return label
	}
	return cmp.Or(m.renamedRows[kernel.Name], kernel.Name)
}

// kernelUsage is one side's launches of the kernels of one row.
type kernelUsage struct {
	name              string
	runCount          int
	launchCount, time float64 // means over the side's runs
}

func matchKernels(before, after runSet) *kernelMatching {
	m := &kernelMatching{sharedLabels: map[string]bool{}, renamedRows: map[string]string{}}
	labelsBefore := map[[2]string]string{}
	for _, run := range before {
		for _, kernel := range run.Kernels {
			labelsBefore[[2]string{kernel.Name, kernel.Program}] = kernel.Label
		}
	}
	for _, run := range after {
		for _, kernel := range run.Kernels {
			labelBefore, isInBoth := labelsBefore[[2]string{kernel.Name, kernel.Program}]
			if isInBoth && (labelBefore != kernel.Name || kernel.Label != kernel.Name) {
				m.sharedLabels[model.FormatLabel(kernel.Name, kernel.Program)] = true
			}
		}
	}
	usageBefore, usageAfter := m.sumUsage(before), m.sumUsage(after)
	added := listMissing(usageAfter, usageBefore)
	for _, removed := range listMissing(usageBefore, usageAfter) {
		if index := findRenamed(removed, added); index >= 0 {
			row := removed.name + " → " + added[index].name
			m.renamedRows[removed.name], m.renamedRows[added[index].name] = row, row
			added = slices.Delete(added, index, index+1)
		} else if removed.runCount == len(before) {
			m.removedNames = append(m.removedNames, removed.name)
		}
	}
	return m
}

func (m *kernelMatching) sumUsage(runs runSet) map[string]*kernelUsage {
	usageByName := map[string]*kernelUsage{}
	for _, run := range runs {
		isCounted := map[string]bool{}
		for _, kernel := range run.Kernels {
			name := m.getRowName(kernel)
			usage := container.FindOrCreate(usageByName, name)
			usage.name = name
			usage.launchCount += float64(kernel.Count) / float64(len(runs))
			usage.time += float64(kernel.Device.Total-kernel.FirstLaunch) / float64(len(runs))
			if !isCounted[name] {
				isCounted[name] = true
				usage.runCount++
			}
		}
	}
	return usageByName
}

// listMissing returns the kernels of one side that the other lacks, longest first.
func listMissing(side, other map[string]*kernelUsage) []*kernelUsage {
	missing := slices.DeleteFunc(slices.Collect(maps.Values(side)), func(u *kernelUsage) bool { return other[u.name] != nil })
	slices.SortFunc(missing, func(a, b *kernelUsage) int {
		return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(a.name, b.name))
	})
	return missing
}

// findRenamed returns the index of the added kernel with about as many launches and the nearest time, or -1.
func findRenamed(removed *kernelUsage, added []*kernelUsage) int {
	bestIndex, bestDistance := -1, math.Inf(1)
	for index, candidate := range added {
		distance := math.Abs(candidate.time - removed.time)
		if math.Abs(candidate.launchCount-removed.launchCount) <= renameTolerance*removed.launchCount && distance < bestDistance {
			bestIndex, bestDistance = index, distance
		}
	}
	return bestIndex
}

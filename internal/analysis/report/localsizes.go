package report

import (
	"fmt"
	"slices"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/stats"
	"cltap/internal/text"
)

const (
	// A work-group is wasteful if it fills at most this share of the lanes that it occupies.
	maxLaneShare = 0.6
	// A launch with fewer work-items than this many times the preferred multiple cannot fill a device anyway.
	minMultiplesPerLaunch = 64
	// A measured alternative must save this share of the time.
	minMeasuredSaving = 0.2
)

// localSizeWaste is the time that one shape's local size costs.
type localSizeWaste struct {
	shape     *shapeTotals
	saving    int64
	groupSize uint64
	laneCount uint64       // that a work-group occupies
	reference *shapeTotals // the same launch with a better local size, or nil
}

func multiplyExtents(extents []uint64) uint64 {
	product := uint64(1)
	for _, extent := range extents {
		product *= extent
	}
	return product
}

// findLaneUse reports whether the shape has an explicit local size that leaves many lanes idle.
func (s *shapeTotals) findLaneUse() (groupSize, laneCount uint64, isWasteful bool) {
	global, local := s.Extents.Lists()
	if !s.IsKernel() || s.Resources == nil || s.Resources.PreferredMultiple < 2 || len(local) == 0 {
		return 0, 0, false
	}
	multiple := uint64(s.Resources.PreferredMultiple)
	groupSize = multiplyExtents(local)
	laneCount = (groupSize + multiple - 1) / multiple * multiple
	canGrow := s.Resources.MaxWorkGroupSize < 0 || uint64(s.Resources.MaxWorkGroupSize) >= multiple
	isLarge := multiplyExtents(global)/minMultiplesPerLaunch >= multiple
	return groupSize, laneCount, canGrow && isLarge && groupSize > 0 && float64(groupSize) <= maxLaneShare*float64(laneCount)
}

// getSteadyTime returns the mean device time of a launch, without a first launch that includes compilation.
func (s *shapeTotals) getSteadyTime() int64 {
	if slowTime := s.GetSlowFirstLaunch(); slowTime != 0 && s.coveredCount > 1 {
		return (s.deviceTime - slowTime) / int64(s.coveredCount-1)
	}
	return s.deviceTime / int64(s.coveredCount)
}

// findReference returns the fastest of siblings that differs from the shape only by a local size without waste.
func (s *shapeTotals) findReference(siblings []*shapeTotals) (reference *shapeTotals) {
	global, _ := s.Extents.Lists()
	for _, other := range siblings {
		otherGlobal, _ := other.Extents.Lists()
		if _, _, isWasteful := other.findLaneUse(); isWasteful || other.device != s.device || !slices.Equal(global, otherGlobal) {
			continue
		}
		if reference == nil || other.getSteadyTime() < reference.getSteadyTime() {
			reference = other
		}
	}
	return reference
}

func (s *shapeTotals) measureWaste(siblings []*shapeTotals) localSizeWaste {
	groupSize, laneCount, isWasteful := s.findLaneUse()
	if !isWasteful {
		return localSizeWaste{}
	}
	waste := localSizeWaste{shape: s, groupSize: groupSize, laneCount: laneCount, reference: s.findReference(siblings)}
	savedShare := 1 - float64(groupSize)/float64(laneCount)
	if waste.reference != nil {
		savedShare = 1 - stats.Ratio(waste.reference.getSteadyTime(), s.getSteadyTime())
	}
	if savedShare >= minMeasuredSaving {
		waste.saving = int64(savedShare * float64(s.getSteadyTime()) * float64(s.coveredCount))
	}
	return waste
}

func (p *processTotals) checkLocalSizes() Advice {
	shapesByOperation := make([][]*shapeTotals, len(p.commands.operations))
	for _, shape := range p.commands.shapes {
		if index := shape.Operation.Index; shape.IsKernel() && shape.coveredCount > 0 {
			shapesByOperation[index] = append(shapesByOperation[index], shape)
		}
	}
	var worst localSizeWaste
	var atStake int64
	for _, siblings := range shapesByOperation {
		for _, shape := range siblings {
			waste := shape.measureWaste(siblings)
			if atStake += waste.saving; waste.saving > worst.saving {
				worst = waste
			}
		}
	}
	if worst.shape == nil {
		return Advice{}
	}
	return Advice{
		Code: "local-size", Title: "A local size leaves most of the device idle", AtStake: atStake, Evidence: worst.describe(),
		Fix:      fmt.Sprintf("Pass NULL as local_work_size, or a multiple of %d.", worst.shape.Resources.PreferredMultiple),
		Location: p.findLocation(worst.shape.stackNumber),
	}
}

func (w localSizeWaste) describe() string {
	s := w.shape
	global, local := s.Extents.Lists()
	evidence := fmt.Sprintf("`%s` ran %s with global size %s and local size %s, for %s. The driver prefers a multiple "+
		"of %d, so a work-group uses %d of %d lanes. ", s.GetLabel(), text.Plural(s.Count, "time"), explain.Extent(global),
		explain.Extent(local), text.MarkEstimate(s.operation.isEstimated, text.Duration(s.deviceTime)),
		s.Resources.PreferredMultiple, w.groupSize, w.laneCount)
	if w.reference == nil {
		return evidence + "Using all of them would save up to " + text.Duration(w.saving) + "."
	}
	referenceSize := "the driver's local size"
	if _, local := w.reference.Extents.Lists(); len(local) > 0 {
		referenceSize = "local size " + explain.Extent(local)
	}
	return evidence + fmt.Sprintf("With %s a launch took %s, not %s, which would save %s.", referenceSize,
		text.Duration(w.reference.getSteadyTime()), text.Duration(s.getSteadyTime()), text.Duration(w.saving))
}

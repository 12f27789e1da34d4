package report

import (
	"cmp"

	"cltap/internal/container"
	"cltap/trace"
	"cltap/trace/format"
)

// maxReplacements bounds the edited files of one trace.
const maxReplacements = 10_000

// Replacement is an edited file of cltap run --replace. It matched no program if Builds is 0.
type Replacement struct {
	File     string `json:"file"`
	Builds   uint64 `json:"builds"`   // that used it
	Failures uint64 `json:"failures"` // those of Builds that failed
	// Unreadable says that File holds the rules, and that a process could not read it and so replaced nothing.
	Unreadable bool `json:"unreadable,omitempty"`
}

// replacementTotals is indexed by Replacement.File.
type replacementTotals map[string]*Replacement

func (totals replacementTotals) addObservation(observed *trace.Replacement) {
	if observed == nil || len(totals) >= maxReplacements && totals[observed.Path] == nil {
		return
	}
	added := Replacement{File: observed.Path, Unreadable: observed.Outcome == format.ReplacementUnreadable}
	switch observed.Outcome {
	case format.ReplacementBuilt:
		added.Builds = 1
	case format.ReplacementFailed:
		added.Builds, added.Failures = 1, 1
	}
	totals.add(added)
}

func (totals replacementTotals) add(added Replacement) {
	total := container.FindOrCreate(totals, added.File)
	*total = Replacement{added.File, total.Builds + added.Builds, total.Failures + added.Failures, added.Unreadable}
}

// rank puts the files first that did not take effect.
func (totals replacementTotals) rank() []Replacement {
	if len(totals) == 0 {
		return nil
	}
	return sortValues(totals, func(a, b Replacement) int {
		return cmp.Or(cmp.Compare(b.Failures, a.Failures), cmp.Compare(a.Builds, b.Builds), cmp.Compare(a.File, b.File))
	})
}

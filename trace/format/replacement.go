package format

// ObservationReplacement is the kind of observation that cltap run --replace writes. It has a ReplacementOutcome, and
// then the path of a file.
const ObservationReplacement = 16

// ReplacementOutcome says what became of an edited file.
type ReplacementOutcome uint64

// The outcomes.
const (
	ReplacementLoaded     ReplacementOutcome = iota // the process has a rule for the file
	ReplacementBuilt                                // a build used the file, and succeeded
	ReplacementFailed                               // a build used the file, and failed
	ReplacementUnreadable                           // the path is that of the rules, which the process could not read
)

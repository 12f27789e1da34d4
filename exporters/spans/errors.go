package spans

import (
	"hash/maphash"
	"strings"
	"time"

	"cltap/internal/analysis/symbolize"
)

const (
	maxDistinctErrorCount = 4096
	// errorReportInterval is how long the repeats of an error are only counted. An error that lasts then still shows
	// in a search of the last few minutes.
	errorReportInterval = int64(time.Minute)
)

// errorKey is equal for errors that are repeats of each other.
type errorKey struct {
	function, commandName string
	status                int32
	causeHash             uint64
	callSite              symbolize.Frame
}

// distinctError is the state of the errors with one errorKey.
type distinctError struct {
	reportedAt  int64 // the end of the window in which one was last selected
	isReported  bool
	repeatCount int64 // how many have occurred since then
	hasRequest  bool  // a request with one has been recorded since then
}

type errorTable = recent[errorKey, *distinctError]

var causeSeed = maphash.MakeSeed()

// findError returns the state of an error. Numbers in its cause, such as sizes, addresses and the numbers of objects,
// do not tell errors apart. Any programID does.
func (b *budget) findError(key errorKey, cause, programID string) *distinctError {
	var hash maphash.Hash
	hash.SetSeed(causeSeed)
	hash.WriteString(programID)
	sentence, _, _ := strings.Cut(cause, "\n")
	for word := range strings.FieldsSeq(sentence) {
		if !strings.ContainsAny(word, "0123456789") {
			hash.WriteString(word)
		}
	}
	key.causeHash = hash.Sum64()
	failure, isKnown := b.errors.get(key)
	if !isKnown {
		failure = new(distinctError)
	}
	b.errors.put(key, failure)
	return failure
}

// isDue reports whether the next such error is to be sent.
func (b *budget) isDue(failure *distinctError) bool {
	return !failure.isReported || b.windowEnd-failure.reportedAt >= errorReportInterval
}

// markReported notes that the span of an error is sent or held. failure may be nil.
func (b *budget) markReported(failure *distinctError, span *Span) {
	if failure == nil {
		return
	}
	if failure.repeatCount > 0 {
		span.addInt("opencl.error.repeats", failure.repeatCount)
	}
	failure.isReported, failure.reportedAt, failure.repeatCount = true, max(b.windowEnd, span.End), 0
}

func (failure *distinctError) countRepeat() {
	if failure != nil {
		failure.repeatCount++
	}
}

// admitError drops a request that would only resend an error. failure may be nil.
func (b *budget) admitError(r *request, failure *distinctError) {
	if failure == nil {
		return
	}
	if b.isDue(failure) {
		failure.hasRequest = false
	}
	switch {
	case r.isDropped:
	case r.isSelected, !failure.hasRequest:
		failure.hasRequest, r.hasError = true, true
	case !r.hasError:
		b.requests.drop(r)
	}
}

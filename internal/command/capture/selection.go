//go:build linux

package capture

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"cltap/internal/analysis/check"
	"cltap/internal/analysis/model"
	"cltap/internal/command/capture/manifest"
	"cltap/internal/text"
	"cltap/trace"
)

// Whether a launch has a finding shows only in the trace, and may depend on later commands. So recent launches stay on
// disk as candidates, within these bounds, and the traces are checked before the older half is removed.
const (
	maxCandidateCount = 4096
	maxCandidateSize  = 4 << 30
	firstCheckCount   = 64 // The traces are also checked after that many launches, and each time the count doubles.
	maxErrorCount     = 10
)

// selection decides which saved launches are kept.
type selection struct {
	kept, candidates []*launch
	candidateSize    int64
	handledCount     uint64
	errors           []error
	errorCount       int
}

// Saved is a capture that has been kept.
type Saved struct {
	Directory string
	Manifest  *manifest.Manifest
}

// Result is what a session has done.
type Result struct {
	Saved []Saved
	// LaunchCount counts the launches of matching kernels, until no more were needed.
	LaunchCount uint64
	// Errors says why launches were not saved. It has the first few of ErrorCount.
	Errors     []error
	ErrorCount int
}

func (s *selection) addError(err error) {
	if err == nil {
		return
	}
	if s.errorCount++; len(s.errors) < maxErrorCount {
		s.errors = append(s.errors, err)
	}
}

func (s *Session) addLaunch(l *launch, err error) {
	s.selectionMutex.Lock()
	defer s.selectionMutex.Unlock()
	s.handledCount++
	switch {
	case err != nil:
		s.addError(fmt.Errorf("%s was not captured: %w", l.getTitle(), err))
	case !s.options.isConditional() || s.options.KeepsFailures && l.manifest.Result.State != manifest.Complete:
		s.kept = append(s.kept, l)
	case len(s.options.FindingCodes) > 0:
		s.addCandidate(l)
	default:
		s.addError(s.removeLaunch(l))
	}
	if uint64(len(s.kept)) >= s.options.Count || !s.options.isConditional() && s.handledCount >= s.options.Count {
		s.stopReports()
	}
}

func (s *Session) addCandidate(l *launch) {
	s.candidates, s.candidateSize = append(s.candidates, l), s.candidateSize+l.size
	isFull := len(s.candidates) >= maxCandidateCount || s.candidateSize >= maxCandidateSize
	if isFull || s.handledCount >= firstCheckCount && s.handledCount&(s.handledCount-1) == 0 {
		s.keepFindings(s.listTraces())
	}
	if isFull {
		s.removeCandidates((len(s.candidates) + 1) / 2)
	}
}

// removeCandidates removes the oldest.
func (s *Session) removeCandidates(count int) {
	for _, l := range s.candidates[:count] {
		s.candidateSize -= l.size
		s.addError(s.removeLaunch(l))
	}
	s.candidates = slices.Delete(s.candidates, 0, count)
}

// keepFindings keeps each candidate that is one of the calls of a finding.
func (s *Session) keepFindings(tracePaths []string) {
	type callKey struct {
		pid    int
		id     trace.ID
		kernel string
	}
	findings := map[callKey][]string{}
	for _, finding := range check.Check(tracePaths, s.options.FindingCodes, nil).Findings {
		for _, call := range finding.Calls {
			key := callKey{finding.PID, call.ID, call.Kernel}
			findings[key] = append(findings[key], fmt.Sprintf("[%s] %s", finding.Code, finding.Message))
		}
	}
	s.candidates = slices.DeleteFunc(s.candidates, func(l *launch) bool {
		l.manifest.Result.Findings = findings[callKey{l.pid, l.callID, text.Truncate(l.manifest.Kernel, model.MaxNameLength)}]
		if l.manifest.Result.Findings == nil {
			return false
		}
		s.addError(l.writeManifest())
		s.kept, s.candidateSize = append(s.kept, l), s.candidateSize-l.size
		return true
	})
}

// Finish is called when the program has ended.
func (s *Session) Finish() Result {
	s.disconnect()
	if len(s.candidates) > 0 {
		s.keepFindings(s.listTraces())
		s.removeCandidates(len(s.candidates))
	}
	slices.SortFunc(s.kept, func(a, b *launch) int {
		return cmp.Compare(a.manifest.Origin.LaunchNumber, b.manifest.Origin.LaunchNumber)
	})
	result := Result{LaunchCount: atomic.LoadUint64(&s.control.launchCount)}
	for index, l := range s.kept {
		if uint64(index) >= s.options.Count {
			s.addError(s.removeLaunch(l))
			continue
		}
		if s.options.Count == 1 && l.directory != s.options.Directory {
			s.addError(l.moveTo(s.options.Directory))
		}
		result.Saved = append(result.Saved, Saved{l.directory, &l.manifest})
	}
	if count := atomic.LoadUint64(&s.control.skippedCount); count > 0 {
		s.addError(fmt.Errorf("skipped %s: 32 earlier captures were still waiting for user events, or the process could "+
			"not connect to %s, or its driver lacks clEnqueueMarkerWithWaitList", text.Plural(count, "launch"), s.sessionDirectory))
	}
	result.Errors, result.ErrorCount = s.errors, s.errorCount
	return result
}

func (l *launch) moveTo(directory string) error {
	entries, err := os.ReadDir(l.directory)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(l.directory, entry.Name()), filepath.Join(directory, entry.Name())); err != nil {
			return err
		}
	}
	emptied := l.directory
	l.directory = directory
	return os.Remove(emptied)
}

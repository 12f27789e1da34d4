package pipeline

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cltap/internal/text"
)

const (
	// One stderr gets at most maxWarningCount warnings in each warningInterval, however many processes share it.
	maxWarningCount = 8
	warningInterval = time.Minute
)

// fileID identifies the file, pipe or terminal behind a descriptor.
type fileID struct{ device, inode uint64 }

type warningHistory struct {
	startTime time.Time
	warnings  []string
}

// logLimiter drops repeated and excess warnings. The zero value is ready for use.
type logLimiter struct {
	mu        sync.Mutex
	histories map[fileID]*warningHistory
}

// jobLog writes warnings to the stderr of a traced process, each with one call of Write.
type jobLog struct {
	file      *os.File // nil if it has been released, and writes then fail
	id        fileID
	directory string // of the trace
	limiter   *logLimiter
}

// openLog takes over the job's stderr.
func (l *logLimiter) openLog(j *job) *jobLog {
	var status unix.Stat_t
	_ = unix.Fstat(j.stderrDescriptor, &status) // It fails for noDescriptor.
	log := &jobLog{id: fileID{status.Dev, status.Ino}, directory: filepath.Dir(j.Path), limiter: l}
	if j.stderrDescriptor != noDescriptor {
		log.file, j.stderrDescriptor = os.NewFile(uintptr(j.stderrDescriptor), "stderr"), noDescriptor
	}
	return log
}

// countWarning returns the warning's number in the current interval, from 1, or 0 for a repeat.
func (l *logLimiter) countWarning(id fileID, warning string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeExpired()
	if l.histories == nil {
		l.histories = map[fileID]*warningHistory{}
	}
	history := l.histories[id]
	if history == nil {
		history = &warningHistory{startTime: time.Now()}
		l.histories[id] = history
	}
	if len(history.warnings) == maxWarningCount || slices.Contains(history.warnings, warning) {
		return 0
	}
	history.warnings = append(history.warnings, warning)
	return len(history.warnings)
}

func (l *logLimiter) removeExpired() {
	maps.DeleteFunc(l.histories, func(_ fileID, h *warningHistory) bool { return time.Since(h.startTime) >= warningInterval })
}

func (l *logLimiter) hasRecentWarning() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeExpired()
	return len(l.histories) > 0
}

func (log *jobLog) Write(warning []byte) (int, error) {
	switch log.limiter.countWarning(log.id, string(warning)) {
	case 0:
		return len(warning), nil
	case maxWarningCount:
		_, err := fmt.Fprintln(log.file, "cltap: further warnings are omitted for a minute.", text.Line(suggestExport(log.directory)))
		return len(warning), err
	}
	return log.file.Write(warning)
}

package model

import (
	"errors"
	"math"

	"cltap/trace"
)

// Progress shows how far the reading of some files has come.
type Progress interface {
	// Watch starts to follow a reader. finish is called when no more of its file will be read.
	Watch(reader *trace.Reader) (finish func())
}

// ReadFile calls visit with the model of a file, of which nothing has been read yet. It returns the error of opening
// or reading the file. progress may be nil.
func ReadFile(path string, progress Progress, visit func(*Model)) error {
	reader, err := trace.Open(path)
	if err != nil {
		return err
	}
	defer reader.Close()
	if progress != nil {
		defer progress.Watch(reader)()
	}
	visit(New(reader))
	return reader.Err()
}

// ReadFiles calls visit for each file, and stops at the first error that visit returns. A file that cannot be read
// does not stop the others: its error is returned at the end. The notices say what the traces lack.
func ReadFiles(paths []string, progress Progress, visit func(*Model) error) (notices []string, err error) {
	var readErrors []error
	for _, path := range paths {
		readErrors = append(readErrors, ReadFile(path, progress, func(m *Model) {
			err = visit(m)
			for _, notice := range m.ListNotices() {
				notices = append(notices, path+": "+notice)
			}
		}))
		if err != nil {
			return notices, err
		}
	}
	return notices, errors.Join(readErrors...)
}

// FindOrigin returns when the earliest of the processes began, which is time zero in every view of them. It skips
// files that cannot be read, as ReadFiles reports those.
func FindOrigin(paths []string) int64 {
	origin := int64(math.MaxInt64)
	for _, path := range paths {
		_ = ReadFile(path, nil, func(m *Model) { origin = min(origin, m.Reader.Process.Start) })
	}
	return origin
}

package pipeline

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"cltap/internal/sys/sharedfile"
	"cltap/internal/tracedir"
)

// Why a checkpoint cannot be used.
var (
	errLocked  = errors.New("is locked by another export to the same destination")
	errDamaged = errors.New("the record of what was sent is damaged, and --resend starts afresh")
)

// checkpointFile is the file beside a trace that says what one destination has accepted of it. A nil
// *checkpointFile stores nothing.
type checkpointFile struct {
	file      *os.File
	saved     bool
	tracePath string
}

func getCheckpointPath(tracePath, destination string) string {
	digest := sha256.Sum256([]byte(destination))
	return fmt.Sprintf("%s.%x%s", tracePath, digest[:4], tracedir.CheckpointSuffix)
}

// lockCheckpoint locks the checkpoint of a trace and a destination, and unless state is nil reads
// it into state.
func lockCheckpoint(tracePath, destination string, state any) (*checkpointFile, error) {
	checkpoint, err := openCheckpointFile(tracePath, getCheckpointPath(tracePath, destination))
	if err != nil {
		return nil, err
	}
	file := checkpoint.file
	if !sharedfile.TryLock(file) {
		file.Close()
		return nil, fmt.Errorf("checkpoint %s %w", file.Name(), errLocked)
	}
	if state == nil {
		return checkpoint, nil
	}
	if err = json.NewDecoder(file).Decode(state); err != nil && !errors.Is(err, io.EOF) {
		file.Close()
		return nil, fmt.Errorf("%w: %s: %w", errDamaged, file.Name(), err)
	}
	checkpoint.saved = err == nil
	return checkpoint, nil
}

func openCheckpointFile(tracePath, path string) (*checkpointFile, error) {
	file, err := sharedfile.Open(path, os.O_RDWR|sharedfile.NoFollow, 0)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = createBesideTrace(tracePath, path)
	}
	if errors.Is(err, fs.ErrExist) { // Another export has just created it.
		file, err = sharedfile.Open(path, os.O_RDWR|sharedfile.NoFollow, 0)
	}
	return &checkpointFile{file: file, tracePath: tracePath}, err
}

// Save replaces the state with a JSON value. If it is killed after its one write, what is left of a
// longer, older state is never read.
func (c *checkpointFile) Save(state []byte) error {
	if c == nil {
		return nil
	}
	c.saved = true
	if _, err := c.file.WriteAt(state, 0); err != nil {
		return err
	}
	return c.file.Truncate(int64(len(state)))
}

// MarkPending records that the trace has undelivered spans, so that pruning reports its removal. Call it before the
// first request: the marker then also outlasts an exporter that is killed.
func (c *checkpointFile) MarkPending() {
	if c == nil {
		return
	}
	if marker, err := createBesideTrace(c.tracePath, c.tracePath+tracedir.PendingSuffix); err == nil {
		marker.Close()
	}
}

// MarkDelivered reverses MarkPending.
func (c *checkpointFile) MarkDelivered() {
	if c != nil {
		os.Remove(c.tracePath + tracedir.PendingSuffix)
	}
}

// Close unlocks the checkpoint, and removes one that has no state.
func (c *checkpointFile) Close() {
	if c == nil {
		return
	}
	if !c.saved {
		os.Remove(c.file.Name())
	}
	c.file.Close()
}

package pipeline

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cltap/trace"
)

const (
	progressBarInterval = 200 * time.Millisecond
	// Without a bar, a line follows after firstProgressDelay, and then one for each progressLineInterval.
	firstProgressDelay   = 2 * time.Second
	progressLineInterval = 10 * time.Second
)

// sendProgress holds how much of each trace has been read for a collector. A reader is at most two requests ahead of
// what the collector has accepted. The zero value is ready for use.
type sendProgress struct {
	fractions sync.Map // from a path to an *atomic.Uint64 with the bits of a float64
}

func (p *sendProgress) addFile(path string) *atomic.Uint64 {
	fraction, _ := p.fractions.LoadOrStore(path, new(atomic.Uint64))
	return fraction.(*atomic.Uint64)
}

// Watch implements model.Progress.
func (p *sendProgress) Watch(reader *trace.Reader) (finish func()) {
	fraction := p.addFile(reader.Path)
	reader.OnProgress = func(done, total int64) { fraction.Store(math.Float64bits(float64(done) / float64(max(total, 1)))) }
	return func() { fraction.Store(math.Float64bits(1)) }
}

func (p *sendProgress) computeFraction() float64 {
	var doneSize, totalSize float64
	for path, fraction := range p.fractions.Range {
		if info, err := os.Stat(path.(string)); err == nil {
			doneSize += float64(info.Size()) * math.Float64frombits(fraction.(*atomic.Uint64).Load())
			totalSize += float64(info.Size())
		}
	}
	return min(doneSize/max(totalSize, 1), 0.99)
}

// findFirstRemote returns the destination whose progress is shown, or nil.
func (e *Exporter) findFirstRemote() destination {
	if index := slices.IndexFunc(e.destinations, destination.isRemote); index >= 0 {
		return e.destinations[index]
	}
	return nil
}

// showProgress shows how far the sending to a collector has come, until the caller stops it.
func (e *Exporter) showProgress() (stop func()) {
	if e.Quiet || e.findFirstRemote() == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		startTime, nextLineDelay := time.Now(), firstProgressDelay
		for {
			select {
			case <-stopped:
				return
			case <-time.After(progressBarInterval):
			}
			fraction, elapsed := e.sendProgress.computeFraction(), time.Since(startTime)
			if !e.drawProgressBar(fraction) && elapsed >= nextLineDelay {
				nextLineDelay = elapsed + progressLineInterval
				e.warn(fmt.Sprintf("still sending after %s: %d%%", elapsed.Truncate(time.Second), int(100*fraction)))
			}
		}
	})
	return func() {
		close(stopped)
		group.Wait()
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.Progress != nil {
			e.Progress.Clear()
		}
	}
}

func (e *Exporter) drawProgressBar(fraction float64) (isVisible bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.Progress != nil && e.Progress.SetFraction(fraction)
}

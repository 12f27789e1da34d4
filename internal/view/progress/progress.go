// Package progress shows how far the reading of traces has come. The bar appears only on a
// terminal, only once the work has taken a while, and leaves nothing behind.
package progress

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"cltap/trace"
)

const quietTime = 500 * time.Millisecond

// Bar is the progress of one job over some files. A nil *Bar is valid and shows nothing.
// Goroutines may share a Bar.
type Bar struct {
	out   io.Writer
	title string
	sizes map[string]int64
	due   time.Time // when the bar first appears

	mu          sync.Mutex
	done, total int64
	shown       *progressbar.ProgressBar
}

// New starts a bar on out for reading files. It returns nil unless out is a terminal.
func New(out io.Writer, title string, files []string) *Bar {
	if !IsTerminal(out) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	bar := &Bar{out: out, title: title, sizes: map[string]int64{}, due: time.Now().Add(quietTime)}
	for _, path := range files {
		// Whoever opens the file reports the error.
		if info, err := os.Stat(path); err == nil {
			bar.sizes[path] = info.Size()
			bar.total += info.Size()
		}
	}
	return bar
}

// Beside is New for a job that writes to result while it reads. There is no bar when result is
// a terminal or a pipe, where it would break into the result or into a pager.
func Beside(result, out io.Writer, title string, files []string) *Bar {
	if file, ok := result.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 || IsTerminal(file) {
			return nil
		}
	}
	return New(out, title, files)
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Clear takes the bar off the screen, as it must be at the end and before anything else is
// printed. It comes back if reading goes on.
func (b *Bar) Clear() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown != nil {
		_ = b.shown.Clear()
	}
}

func (b *Bar) advance(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done += bytes
	b.draw()
}

// SetFraction moves the bar of a job that measures its own progress, from 0 to 1. It returns false for a nil *Bar.
func (b *Bar) SetFraction(fraction float64) bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done = int64(fraction * float64(b.total))
	b.draw()
	return true
}

func (b *Bar) draw() {
	if b.total == 0 || time.Now().Before(b.due) {
		return
	}
	if b.shown == nil {
		// One more than the total, since a finished ProgressBar no longer draws or clears.
		b.shown = progressbar.NewOptions64(b.total+1,
			progressbar.OptionSetWriter(b.out),
			progressbar.OptionSetDescription(b.title),
			progressbar.OptionSetWidth(24),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = b.shown.Set64(min(b.done, b.total))
}

// Watch moves the bar as reader reads one of its files. Calling finish counts the whole file as read.
func (b *Bar) Watch(reader *trace.Reader) (finish func()) {
	if b == nil {
		return func() {}
	}
	size, countedBytes := b.sizes[reader.Path], int64(0)
	advanceTo := func(bytes int64) {
		b.advance(bytes - countedBytes)
		countedBytes = bytes
	}
	reader.OnProgress = func(done, total int64) {
		advanceTo(int64(float64(size) * float64(done) / float64(max(total, 1))))
	}
	return func() { advanceTo(size) }
}

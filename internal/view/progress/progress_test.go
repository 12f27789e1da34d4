package progress

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cltap/trace"
)

func terminal(t *testing.T) *os.File {
	t.Helper()
	t.Setenv("TERM", "xterm")
	file, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func fileOfSize(t *testing.T, size int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace")
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBarWeighsFilesBySizeAndLeavesNothing(t *testing.T) {
	small, large := fileOfSize(t, 2000), fileOfSize(t, 8000)
	bar := New(terminal(t), "Reading", []string{small, large})
	var screen bytes.Buffer
	bar.out, bar.due = &screen, time.Now().Add(time.Hour)
	bar.Watch(&trace.Reader{Path: small})()
	if screen.Len() != 0 {
		t.Fatalf("short work drew %q", &screen)
	}
	bar.due = time.Time{}
	reader := &trace.Reader{Path: large}
	finish := bar.Watch(reader)
	reader.OnProgress(51, 100)
	if got := screen.String(); !strings.Contains(got, "Reading") || !strings.Contains(got, " 60%") {
		t.Errorf("drew %q, want 60%%", got)
	}
	finish()
	bar.Clear()
	lines := strings.Split(strings.TrimSuffix(screen.String(), "\r"), "\r")
	if last := lines[len(lines)-1]; last == "" || strings.TrimSpace(last) != "" {
		t.Errorf("the line was left as %q", last)
	}
}

func TestSetFraction(t *testing.T) {
	bar := New(terminal(t), "Sending", []string{fileOfSize(t, 1000)})
	var screen bytes.Buffer
	bar.out, bar.due = &screen, time.Time{}
	if !bar.SetFraction(0.255) || !strings.Contains(screen.String(), " 25%") {
		t.Errorf("drew %q, expected 25%%", &screen)
	}
	if (*Bar)(nil).SetFraction(0.5) {
		t.Error("a nil Bar reports that it is visible")
	}
}

func TestNoBarWhereItWouldBeInTheWay(t *testing.T) {
	reader, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer pipe.Close()
	file, err := os.Open(fileOfSize(t, 1))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	screen := terminal(t)
	for name, bar := range map[string]*Bar{
		"on a pipe":         New(pipe, "", nil),
		"beside a pipe":     Beside(pipe, screen, "", nil),
		"beside a terminal": Beside(screen, screen, "", nil),
	} {
		if bar != nil {
			t.Errorf("there is a bar %s", name)
		}
		bar.Watch(new(trace.Reader))()
		bar.Clear()
	}
	if Beside(file, screen, "", nil) == nil {
		t.Error("there is no bar beside a file")
	}
}

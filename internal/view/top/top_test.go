package top

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"cltap/internal/analysis/explain"
	"cltap/internal/analysis/live"
)

func newSnapshot(name string, pids ...int) *live.Snapshot {
	snapshot := new(live.Snapshot)
	for _, pid := range pids {
		snapshot.Processes = append(snapshot.Processes, live.Process{
			Trace: fmt.Sprint(name, pid), PID: pid, Name: name, HasSkippedCalls: true, Kernels: []live.Kernel{{Label: name}},
			Blocked: []live.BlockedCall{{Function: "clFinish", Cause: &explain.Cause{Evidence: name, Fix: name}}},
		})
	}
	return snapshot
}

func newView(snapshot *live.Snapshot, width, height int) *view {
	v := &view{snapshot: snapshot, historyRequests: make(chan string, 1)}
	v.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return v
}

func TestScreenFitsTheTerminal(t *testing.T) {
	keys := []string{"up", "down", "enter", "esc", "pgup", "pgdown", "home", "end"}
	rapid.Check(t, func(t *rapid.T) {
		drawSnapshot := func() *live.Snapshot {
			name := rapid.String().Draw(t, "name") + "\x1b[2J\n界"
			return newSnapshot(name, rapid.SliceOfN(rapid.IntRange(1, 1<<22), 0, 40).Draw(t, "pids")...)
		}
		width, height := rapid.IntRange(1, 200).Draw(t, "width"), rapid.IntRange(2, 60).Draw(t, "height")
		v := newView(drawSnapshot(), width, height)
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 1, 6).Draw(t, "keys") {
			if v.handleKey(key); rapid.Bool().Draw(t, "refresh") {
				v.Update(drawSnapshot())
			}
			lines := strings.Split(v.View().Content, "\n")
			if len(lines) != height {
				t.Fatalf("%d lines, expected %d", len(lines), height)
			}
			for _, line := range lines {
				if ansi.StringWidth(line) > width || strings.Contains(line, "\x1b") {
					t.Fatalf("line %q in %d columns", line, width)
				}
			}
		}
	})
}

func TestSelectionFollowsItsProcess(t *testing.T) {
	v := newView(newSnapshot("server", 20, 30), 80, 24)
	v.handleKey("down")
	v.Update(newSnapshot("server", 10, 20, 30))
	v.handleKey("enter")
	if content := v.View().Content; !strings.HasPrefix(content, "server (pid 30)") || <-v.historyRequests != "server30" {
		t.Errorf("after Enter:\n%s", content)
	}
	v.Update(newSnapshot("server", 10))
	if content := v.View().Content; !strings.HasPrefix(content, "server (pid 30) has ended") {
		t.Errorf("after its end:\n%s", content)
	}
}

// Package top shows running processes in a terminal, or prints one snapshot of them.
package top

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"cltap/internal/analysis/live"
	"cltap/internal/view/progress"
)

const (
	refreshInterval = time.Second
	framesPerSecond = 20 // Each frame wakes the renderer, even if nothing has changed.
	// snapshotHeight is large enough for every process and table.
	snapshotHeight = 1 << 20
)

// WriteSnapshot prints the overview, or the details of each process.
func WriteSnapshot(w io.Writer, snapshot *live.Snapshot, includesDetails bool) error {
	var s screen
	if !includesDetails || len(snapshot.Processes) == 0 {
		s.addOverview(snapshot, -1, snapshotHeight)
	} else {
		for index, p := range snapshot.Processes {
			if index > 0 {
				s.addLine(nil, "")
			}
			s.addDetails(p, snapshot.Time)
		}
	}
	if slices.ContainsFunc(snapshot.Processes, func(p live.Process) bool { return p.Held == nil && p.HasSkippedCalls }) {
		s.addLine(nil, "")
		s.addLine(nil, "Memory and objects need the whole of a large trace, which cltap top --all reads.")
	}
	_, err := fmt.Fprintln(w, strings.Join(s.lines, "\n"))
	return err
}

// Run shows the monitor's processes on a terminal until the user quits. With opensFirst, it starts in the details of
// the first process.
func Run(terminal io.Writer, monitor *live.Monitor, opensFirst bool) error {
	v := &view{snapshot: monitor.Poll(), isColored: progress.Coloured(terminal), historyRequests: make(chan string, 16)}
	if opensFirst {
		v.openSelected()
	}
	program := tea.NewProgram(v, tea.WithOutput(terminal), tea.WithFPS(framesPerSecond))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		pollMonitor(monitor, v.historyRequests, stop, func(snapshot *live.Snapshot) { program.Send(snapshot) })
	}()
	_, err := program.Run()
	close(stop)
	<-stopped
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

// pollMonitor is the only user of the monitor until stop is closed.
func pollMonitor(monitor *live.Monitor, historyRequests <-chan string, stop <-chan struct{}, send func(*live.Snapshot)) {
	for {
		select {
		case <-stop:
			return
		case path := <-historyRequests:
			monitor.ReadHistory(path)
		case <-time.After(refreshInterval):
		}
		send(monitor.Poll())
	}
}

// view is the state of the user interface.
type view struct {
	snapshot        *live.Snapshot
	historyRequests chan string
	isColored       bool
	width, height   int
	selectedIndex   int
	opened          *live.Process // as of the latest snapshot that had it; nil in the overview
	hasOpenedEnded  bool
	scrollOffset    int
}

func (v *view) Init() tea.Cmd { return nil }

func (v *view) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		v.width, v.height = message.Width, message.Height
	case *live.Snapshot:
		v.setSnapshot(message)
	case tea.KeyPressMsg:
		return v, v.handleKey(message.String())
	}
	return v, nil
}

// setSnapshot keeps the selection on its process.
func (v *view) setSnapshot(snapshot *live.Snapshot) {
	findIndex := func(path string) int {
		return slices.IndexFunc(snapshot.Processes, func(p live.Process) bool { return p.Trace == path })
	}
	if v.selectedIndex < len(v.snapshot.Processes) {
		if index := findIndex(v.snapshot.Processes[v.selectedIndex].Trace); index >= 0 {
			v.selectedIndex = index
		}
	}
	if v.opened != nil {
		index := findIndex(v.opened.Trace)
		if v.hasOpenedEnded = index < 0; index >= 0 {
			v.opened = &snapshot.Processes[index]
		}
	}
	v.snapshot = snapshot
	v.selectedIndex = max(min(v.selectedIndex, len(snapshot.Processes)-1), 0)
}

func (v *view) openSelected() {
	if v.opened != nil || len(v.snapshot.Processes) == 0 {
		return
	}
	v.opened, v.hasOpenedEnded, v.scrollOffset = &v.snapshot.Processes[v.selectedIndex], false, 0
	select {
	case v.historyRequests <- v.opened.Trace:
	default: // The user presses keys faster than the monitor polls.
	}
}

func (v *view) handleKey(key string) tea.Cmd {
	const farthest = 1 << 20
	switch key {
	case "q", "Q", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "enter", "right", "l":
		v.openSelected()
	case "esc", "left", "h", "backspace":
		v.opened = nil
	case "up", "k":
		v.moveBy(-1)
	case "down", "j":
		v.moveBy(1)
	case "pgup":
		v.moveBy(-v.height / 2)
	case "pgdown", "space":
		v.moveBy(v.height / 2)
	case "home", "g":
		v.moveBy(-farthest)
	case "end", "G":
		v.moveBy(farthest)
	}
	return nil
}

func (v *view) moveBy(lineCount int) {
	if v.opened == nil {
		v.selectedIndex = max(min(v.selectedIndex+lineCount, len(v.snapshot.Processes)-1), 0)
	} else {
		v.scrollOffset = max(min(v.scrollOffset+lineCount, len(v.buildScreen().lines)-v.getBodyHeight()), 0)
	}
}

// getBodyHeight leaves one line for the keys.
func (v *view) getBodyHeight() int { return max(v.height-1, 1) }

func (v *view) buildScreen() *screen {
	s := &screen{width: v.width, isColored: v.isColored}
	switch {
	case v.opened == nil:
		s.addOverview(v.snapshot, v.selectedIndex, v.getBodyHeight())
	case v.hasOpenedEnded:
		s.addParagraph(titleStyle, "", fmt.Sprintf("%s (pid %d) has ended", v.opened.Name, v.opened.PID))
		s.addLine(nil, "")
		s.addParagraph(nil, "", "Trace: "+v.opened.Trace)
	default:
		s.addDetails(*v.opened, v.snapshot.Time)
	}
	return s
}

func (v *view) View() tea.View {
	s, keys := v.buildScreen(), "↑↓ select  Enter open  q quit"
	if v.opened != nil {
		keys = "↑↓ scroll  Esc back  q quit"
		s.lines = s.lines[min(v.scrollOffset, max(len(s.lines)-v.getBodyHeight(), 0)):]
	} else if slices.ContainsFunc(v.snapshot.Processes, func(p live.Process) bool { return p.Held == nil && p.HasSkippedCalls }) {
		keys += "  (open a process to count its objects)"
	}
	if v.opened != nil && len(s.lines) > v.getBodyHeight() {
		keys += "  (more below)"
	}
	body := make([]string, v.getBodyHeight())
	copy(body, s.lines)
	s.lines = body
	s.addLine(faintStyle, keys)
	frame := tea.NewView(strings.Join(s.lines, "\n"))
	frame.AltScreen = true
	return frame
}

// Package page writes a report and its timeline as one HTML page that needs nothing else.
package page

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/text"
	"cltap/internal/view/progress"
	"cltap/internal/view/reporttext"
)

//go:embed assets
var assets embed.FS

// limits keeps the page, and the memory that writes and shows it, bounded.
type limits struct {
	marks       int // on the timeline
	pinnedCount int // failures that are never merged
	rows        int // of one kind in one process
	labels      int // different names of kernels and ranges
	details     int // compressed bytes of arguments and explanations
	label       int // bytes of one name
	line        int // bytes of one call's arguments
	explanation int // bytes of one explanation
	tableRows   int
	stacks      int // different stacks; assets/data.js holds an id in 16 bits
	flameLeaves int // beyond these, the flame graph does not name kernels and transfers
}

var pageLimits = limits{marks: 1_500_000, pinnedCount: 10_000, rows: 256, labels: 30_000, details: 16 << 20,
	label: 160, line: 2 << 10, explanation: 16 << 10, tableRows: 200, stacks: 20_000, flameLeaves: 30_000}

// Page is what must be known of some traces before their page can be written.
type Page struct {
	window      *model.Window
	files       []string
	status      io.Writer
	limits      limits
	report      *report.Report
	markCounter markCounter
}

// Read builds the report of the files, and counts their marks beside it. It and Write show their
// progress on status if that is a terminal. As with report.Build, the error of a file that cannot
// be read comes with the page of the others, which is nil only if there are none.
func Read(files []string, window *model.Window, status io.Writer) (*Page, error) {
	return read(files, window, status, pageLimits)
}

func read(files []string, window *model.Window, status io.Writer, limits limits) (*Page, error) {
	p := &Page{files: files, window: window, status: status, limits: limits}
	bar := progress.New(status, "Reading", slices.Concat(files, files))
	defer bar.Clear()
	var counting sync.WaitGroup
	counting.Go(func() { _ = p.scanFiles(bar, &scanner{limits: limits}, p.markCounter.visit) }) // counting cannot fail
	var readError error
	p.report, readError = report.Build(files, window, bar)
	counting.Wait()
	if p.report == nil {
		return nil, readError
	}
	return p, readError
}

// scanFiles returns only the errors of visit. The report has those of the files, and says what they lack.
func (p *Page) scanFiles(bar *progress.Bar, s *scanner, visit visit) (err error) {
	_, _ = model.ReadFiles(p.files, bar, func(m *model.Model) error {
		m.Restrict(p.window)
		err = s.read(m, visit)
		return err
	})
	return err
}

type tile struct {
	Label, Value string
	Bad          bool
}

// view is what assets/page.html is filled with.
type view struct {
	Title, Started, Window string
	Policy                 string
	Style                  template.CSS
	Script                 template.JS
	Tiles                  []tile
	Findings               []section
	Charts                 []chartGroup
	Background             []section
	Timeline               timeline
}

// timeline is all that the script needs besides the marks.
type timeline struct {
	Processes []string     `json:"processes"`
	PIDs      []int        `json:"pids"`
	Rows      []row        `json:"rows"`
	Labels    []label      `json:"labels"`
	Notes     []string     `json:"notes"`
	Stacks    *stackTable  `json:"stacks"`
	Flame     []*flameLeaf `json:"flame"`
}

// Write writes the page, for which it reads the files again.
func (p *Page) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	page := template.Must(template.ParseFS(assets, "assets/page.html"))
	stacks := newStackTable(p.limits.stacks)
	v, flame := newView(p.report, stacks, p.limits), newFlameBuilder(stacks, p.limits)
	if err := page.ExecuteTemplate(out, "top", v); err != nil {
		return err
	}
	g := &merger{
		scanner: &scanner{limits: p.limits, flame: flame}, level: p.markCounter.chooseLevel(p.limits.marks),
		out: newEncoder(out, p.report.Start, p.limits), stacks: stacks,
	}
	bar := progress.New(p.status, "Drawing", p.files)
	defer bar.Clear()
	if err := cmp.Or(p.scanFiles(bar, g.scanner, g.visit), g.finish()); err != nil {
		return err
	}
	v.Timeline = timeline{
		g.scanner.processes, g.scanner.pids, g.scanner.rows, g.out.labels, g.listNotes(p.markCounter.events),
		stacks, flame.leaves,
	}
	if err := page.ExecuteTemplate(out, "bottom", v); err != nil {
		return err
	}
	return out.Flush()
}

// listNotes says what the timeline gave up to stay within its limits.
func (g *merger) listNotes(events int) []string {
	var notes []string
	limits := g.scanner.limits
	if g.level > 0 {
		notes = append(notes, fmt.Sprintf("%s are drawn as %s: neighbours shorter than %s are merged, and a click shows the longest of them, or the first that failed. "+
			"The first %s are never merged. The tables count every call, and cltap show prints each one.",
			text.Plural(events, "event"), text.Plural(g.out.marks, "mark"), text.Duration(1<<g.level),
			text.Plural(limits.pinnedCount, "failure")))
	}
	if slices.ContainsFunc(g.scanner.rows, func(r row) bool { return r.ID == 0 && r.Kind != vendorRow }) {
		notes = append(notes,
			fmt.Sprintf("Threads and queues beyond the first %d of a process share a row.", limits.rows))
	}
	if g.out.noDetailsCount > 0 {
		notes = append(notes, fmt.Sprintf("The arguments of %s were left out to keep the page small. cltap show --calls prints them.", text.Plural(g.out.noDetailsCount, "mark")))
	}
	if g.out.noLabelCount > 0 {
		notes = append(notes, fmt.Sprintf("The trace has over %s different names, so %s show theirs only on a click.",
			text.Count(limits.labels), text.Plural(g.out.noLabelCount, "mark")))
	}
	if g.stacks.isFull {
		notes = append(notes, fmt.Sprintf("The trace has over %s different stacks. Calls from the others show none, here and in the flame graph.",
			text.Count(limits.stacks)))
	}
	return notes
}

func readAssets(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		content, err := assets.ReadFile("assets/" + name)
		if err != nil {
			panic(err)
		}
		all.Write(content)
	}
	return all.String()
}

func hashForPolicy(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func newView(r *report.Report, stacks *stackTable, limits limits) *view {
	style := readAssets("page.css")
	script := readAssets("data.js", "stacks.js", "draw.js", "controls.js", "search.js", "location.js", "flame.js")
	v := &view{
		Title:   formatTitle(r.Processes),
		Started: time.Unix(0, r.Start).UTC().Format("2 January 2006, 15:04:05 MST"),
		// The browser runs this script and no other, and fetches nothing.
		Policy: fmt.Sprintf("default-src 'none'; img-src data:; style-src %s; script-src %s", hashForPolicy(style),
			hashForPolicy(script)),
		Style:  template.CSS(style),
		Script: template.JS(script),
		Window: r.Window.Describe(),
		Charts: buildChartGroups(r),
		Tiles: []tile{
			{Label: "Calls", Value: text.Count(r.Calls)},
			{Label: "Failed", Value: text.Count(r.Failures), Bad: r.Failures > 0},
			{Label: "Wall time", Value: text.Duration(r.Wall)},
			{Label: "In OpenCL calls", Value: text.Duration(r.HostTime)},
		},
	}
	for _, s := range reporttext.BuildSections(r, limits.tableRows) {
		if s.ID == "startup" || len(v.Background) > 0 {
			v.Background = append(v.Background, newSection(s, stacks, limits))
		} else {
			v.Findings = append(v.Findings, newSection(s, stacks, limits))
		}
	}
	var busy int64
	for _, device := range r.Devices {
		busy += device.Busy
	}
	if busy > 0 {
		busyTile := tile{Label: "Devices busy", Value: text.Duration(busy)}
		if slices.ContainsFunc(r.Devices, func(d report.Device) bool { return d.Estimated }) {
			busyTile.Value = "~" + busyTile.Value
		}
		v.Tiles = append(v.Tiles, busyTile)
	}
	if r.PeakMemory > 0 {
		v.Tiles = append(v.Tiles, tile{Label: "Peak memory", Value: text.Bytes(r.PeakMemory)})
	}
	return v
}

// formatTitle names the process that made the most calls.
func formatTitle(processes []report.Process) string {
	var busiest report.Process
	for _, process := range processes {
		if process.Calls >= busiest.Calls {
			busiest = process
		}
	}
	if len(processes) > 1 {
		return text.Line(busiest.Name) + " and " + text.Plural(len(processes)-1, "other process")
	}
	return text.Line(busiest.Name)
}

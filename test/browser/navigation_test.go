package browser

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// getCellSelector returns a selector for the cell of a section's table in one column, on the row that starts with name.
func (b tab) getCellSelector(section, name, column string) string {
	b.Helper()
	indexes := ask[[2]int](b, fmt.Sprintf(`{
		const {rows} = document.querySelector("#%s table");
		return [[...rows].findIndex(row => row.cells[0].innerText === %q), [...rows[0].cells].findIndex(cell => cell.innerText === %q)];
	}`, section, name, column))
	if indexes[0] < 0 || indexes[1] < 0 {
		b.Fatalf("#%s has no row %q or no column %q", section, name, column)
	}
	return fmt.Sprintf("#%s tbody tr:nth-child(%d) td:nth-child(%d)", section, indexes[0], indexes[1]+1)
}

func (b tab) assertInViewport(selector string) {
	b.Helper()
	if !ask[bool](b, fmt.Sprintf(`{
		const {top, bottom} = document.querySelector(%q).getBoundingClientRect();
		return top >= 0 && bottom <= innerHeight + 1;
	}`, selector)) {
		b.Errorf("%s is outside the viewport", selector)
	}
}

// readSelectedDuration returns the duration that the details give, in nanoseconds.
func (b tab) readSelectedDuration() float64 {
	b.Helper()
	_, duration, _ := strings.Cut(b.text("#details .head .muted"), "took ")
	return b.parseDuration(duration)
}

func (b tab) parseDuration(text string) (nanoseconds float64) {
	b.Helper()
	var unit string
	if _, err := fmt.Sscanf(text, "%g %s", &nanoseconds, &unit); err != nil {
		b.Fatalf("invalid duration %q: %v", text, err)
	}
	return nanoseconds * map[string]float64{"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit]
}

var callReference = regexp.MustCompile(`call \d+`)

func TestTablesLinkToTheTimeline(t *testing.T) {
	page, _ := pageOf(t, scene(t), "numbers")
	b := open(t, page)
	for _, row := range [][2]string{{"kernels", "spin"}, {"functions", "clFinish"}, {"transfers", "WriteBuffer"}, {"ranges", "film"}} {
		maxCell := b.getCellSelector(row[0], row[1], "Max")
		b.press(maxCell + " a")
		b.await("#details", row[1], "took ")
		if actual, expected := b.readSelectedDuration(), b.parseDuration(b.text(maxCell)); math.Abs(actual/expected-1) > 0.01 {
			t.Errorf("the Max of %s leads to a mark of %g ns, expected %g", row[1], actual, expected)
		}
		b.assertInViewport("#plot")
	}
	b.press(b.getCellSelector("kernels", "spin", "Kernel") + " a")
	b.await("#found", "8 found")
	b.await("#details", "spin", "enqueued by call")
	b.picture("link", chromedp.CaptureScreenshot())

	call := callReference.FindString(b.text("#errors h3"))
	b.press("#errors h3 a")
	b.await("#details", call+" ")

	callCell := b.getCellSelector("leaks", "mem", "At call")
	b.press(callCell + " a")
	b.await("#details", "call "+b.text(callCell)+" ", "clCreateBuffer(")

	optionsCell := b.getCellSelector("builds", "program#1", "Options")
	if strings.Contains(b.text(optionsCell), "IN_THE_MIDDLE") {
		t.Error("long options are not abbreviated")
	}
	b.press(optionsCell + " summary")
	b.await(optionsCell, "-DOPTION_IN_THE_MIDDLE=2")
	b.picture("options", chromedp.CaptureScreenshot())
}

func TestSearchFindsWhatThePagePrints(t *testing.T) {
	page, _ := pageOf(t, scene(t), "numbers")
	b := open(t, page)
	b.find("call 9")
	b.await("#details", "call 9 ")
	b.find("cl_invalid_work_group_size")
	b.await("#details", "local_work_size=[100]")
	b.await("#found", "1 found")
	b.find("mem#2")
	b.await("#details", "mem#2")
	b.find("1003")
	b.await("#details", "ranges of", "Kernels launched: spin × 1")
	b.await("#found", "8 found")
	b.find("film")
	b.await("#details", "Kernels launched: spin × 4")
	b.picture("range", chromedp.CaptureScreenshot())
	b.find("(no such[ text")
	b.await("#found", "None found")
}

func TestKeyboard(t *testing.T) {
	page, _ := pageOf(t, scene(t))
	b := open(t, page)
	b.do(chromedp.EmulateViewport(600, 500), chromedp.Focus(chromedp.CSS("#plot")), chromedp.KeyEvent(kb.ArrowRight))
	b.await("#details", "took ")
	b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowDown, 12)))
	b.await("#details", "enqueued by call")
	b.assertInViewport("#details")
	b.picture("narrow", chromedp.CaptureScreenshot())
	b.do(chromedp.KeyEvent(strings.Repeat(kb.ArrowUp, 12)))
	b.await("#details", "ranges of")

	selection := b.text("#details")
	b.do(chromedp.Focus(chromedp.CSS("#kernels .table")), chromedp.KeyEvent(kb.ArrowRight))
	for ask[float64](b, `document.querySelector("#kernels .table").scrollLeft`) == 0 {
		// The scroll is animated. The tab's timeout ends this loop if it never begins.
	}
	if b.text("#details") != selection {
		t.Error("an arrow key in a table changed the timeline's selection")
	}
}

func TestURLKeepsTheViewOfSeveralProcesses(t *testing.T) {
	program := scene(t)
	page, _ := pageOf(t, "sh", "-c", `"$0" && "$0"`, program)
	b := open(t, page)
	b.await("#builds", "PID", "and 1 more")
	reference := b.text("#errors h3 a")
	_, pid, _ := strings.Cut(reference, " of ")
	b.press("#errors h3 a")
	b.await("#details", callReference.FindString(reference)+" ", pid)
	start, span := b.shown()
	selection := b.text("#details")

	fragment := ""
	for !strings.Contains(fragment, "mark=") {
		fragment = ask[string](b, "location.hash")
	}
	b = open(t, page+fragment)
	b.await("#details", selection)
	if restoredStart, restoredSpan := b.shown(); math.Abs(restoredStart-start) > 2 || math.Abs(restoredSpan-span) > 2 {
		t.Errorf("the view is %.0f+%.0f, expected %.0f+%.0f", restoredStart, restoredSpan, start, span)
	}
	open(t, page+"#view=x,1e999&mark=99999999").await("#details", "Click a call")
}

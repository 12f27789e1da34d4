package browser

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"cltap/internal/testenv"
)

// markup is how a person is to see the name that scene.c gives a range and a kernel.
const markup = `</script><img src=x onerror="document.title='owned'">&amp;\x1b[31m\xff`

func TestMarkupStaysText(t *testing.T) {
	// The program's own name is in the title and on the timeline.
	program := t.TempDir() + "/<img src=x><i>"
	testenv.Must(t, os.Link(scene(t), program))
	page, _ := pageOf(t, program)
	b := open(t, page)
	b.await("h1", "<img src=x><i>")
	b.await("#errors", "CL_INVALID_KERNEL_NAME", "</script><img src=x onerror=", "<b onclick=steal()>broken</b>")
	b.find("onerror")
	b.await("#details", markup, "ranges of")
	b.picture("markup", chromedp.FullScreenshot(100))
	b.press("#zoom-all")
	b.find("clBuildProgram")
	b.await("#found", "2 found")
	b.press("#next-failure")
	b.await("#details", "CL_BUILD_PROGRAM_FAILURE", "<b onclick=steal()>broken</b>")
	b.press("#next-failure")
	b.await("#details", "CL_INVALID_KERNEL_NAME", "</script><img src=x onerror=")
	if made := ask[int](b, `document.querySelectorAll("img, i, [onclick], [onerror]").length`); made != 0 {
		t.Errorf("the program's text made %d elements", made)
	}
}

func TestTimeline(t *testing.T) {
	page, _ := pageOf(t, scene(t))
	b := open(t, page)
	b.await("#functions", "clFinish")
	b.await("#kernels", "spin")
	b.await("#latency", "Time on the device", "spin", "p99")

	for _, theme := range []string{"dark", "light"} {
		b.theme(theme)
		b.find("clEnqueueNDRangeKernel")
		b.press("#next-failure")
		b.await("#details", "CL_INVALID_WORK_GROUP_SIZE")
		b.do(chromedp.KeyEvent("\x1b"))
		b.await("#details", "Click a call")
		red := b.spot("failed")
		if red.Pixels < 500 {
			t.Fatalf("in the %s theme, the failure has %d red pixels", theme, red.Pixels)
		}
		b.do(chromedp.MouseClickXY(red.X, red.Y))
		b.await("#details", "local_work_size=[100]", "CL_INVALID_WORK_GROUP_SIZE")
		b.await("#details .explanation", "100", "4096")
		b.picture(theme, chromedp.FullScreenshot(100))
		b.do(chromedp.KeyEvent("\x1b"))
	}

	b.find("spin")
	b.await("#details", "enqueued by call", "queue#", "global_work_size=[4096]")
	b.press("#details button")
	b.await("#details", "Go to its command", "clEnqueueNDRangeKernel(")

	b.press("#zoom-all")
	start, whole := b.shown()
	near := func(what string, got, want float64) {
		t.Helper()
		if math.Abs(got-want) > whole/200 {
			t.Errorf("%s: %.0f, want %.0f", what, got, want)
		}
	}
	strip := ask[struct{ X, Y, Width float64 }](b, `document.querySelector("#overview").getBoundingClientRect().toJSON()`)
	b.do(chromedp.DragAndDropXY(strip.X+strip.Width/4, strip.Y+9, strip.X+strip.Width/2, strip.Y+9))
	from, span := b.shown()
	near("start after a drag in the strip", from, start+whole/4)
	near("span after a drag in the strip", span, whole/4)

	b.do(chromedp.DragAndDropXY(700, strip.Y+100, 500, strip.Y+100))
	if moved, same := b.shown(); moved <= from || math.Abs(same-span) > 1 {
		t.Errorf("a drag to the left went from %.0f+%.0f to %.0f+%.0f", from, span, moved, same)
	}
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, 600, strip.Y+100, func(p *input.DispatchMouseEventParams) { p.DeltaX, p.DeltaY = 1, -300 }))
	_, zoomed := b.shown()
	near("span after a turn of the wheel", zoomed, span/math.E)

	b.do(chromedp.EmulateViewport(420, 800))
	if spare := ask[int](b, "document.documentElement.scrollWidth - innerWidth"); spare > 0 {
		t.Errorf("the page is %d pixels too wide for a phone", spare)
	}
	b.picture("phone", chromedp.CaptureScreenshot())
}

func TestCrash(t *testing.T) {
	page, _ := pageOf(t, scene(t), "crash")
	b := open(t, page)
	b.await("main", "SIGKILL")
	b.press("#next-failure")
	b.await("#details", "clBuildProgram(", "unfinished")
}

func TestNoCalls(t *testing.T) {
	traces := t.TempDir()
	testenv.Setup{Drivers: []testenv.Driver{}}.Run(t, testenv.Cltap(t), "run", "-o", traces, "--", scene(t))
	testenv.Setup{}.Run(t, testenv.Cltap(t), "report", "--html", traces+"/report.html", traces).Succeeded(t)
	b := open(t, traces+"/report.html")
	b.do(chromedp.KeyEvent("wsadn0"), chromedp.MouseClickXY(600, 300))
	b.await("#timeline", "Timeline")
	b.picture("empty", chromedp.FullScreenshot(100))
}

// boxesPerFrame counts the rectangles in one frame, which is what the time to draw it depends on.
func (b tab) boxesPerFrame() int {
	ask[int](b, `{
		const pen = CanvasRenderingContext2D.prototype, fill = pen.fillRect;
		pen.fillRect = function (...box) { window.boxes++; fill.apply(this, box); };
		return window.boxes = 0;
	}`)
	b.press("#zoom-all")
	return ask[int](b, "window.boxes")
}

func wantAtMost(t *testing.T, page string, megabytes int64) {
	t.Helper()
	info, err := os.Stat(page)
	testenv.Must(t, err)
	if info.Size() > megabytes<<20 {
		t.Errorf("the page has %d bytes", info.Size())
	}
}

func TestMillionCalls(t *testing.T) {
	page, traces := pageOf(t, testenv.Example(t, "callstorm"), "setarg", "125000", "4")
	wantAtMost(t, page, 12)
	b := open(t, page)
	if notes := b.text("#notes"); notes != "" {
		t.Errorf("something was left out: %s", notes)
	}
	if boxes := b.boxesPerFrame(); boxes < 100 || boxes > 12000 {
		t.Errorf("a frame draws %d boxes", boxes)
	}
	b.picture("million", chromedp.CaptureScreenshot())
	for _, number := range []string{"100", "654321", "1000000"} {
		line := testenv.Setup{}.Run(t, testenv.Reader(t), "show", "--calls", number, traces).Succeeded(t).Stdout
		b.find(number)
		b.await("#details", "call "+number+" ", line[strings.Index(line, "cl"):strings.LastIndex(line, " <")])
	}
	b.find("654321")
	b.do(chromedp.KeyEvent("sss"))
	b.picture("million-close", chromedp.CaptureScreenshot())
}

func TestBeyondTheLimits(t *testing.T) {
	const calls = 1_000_000 // each in a range with a name of its own
	page, _ := pageOf(t, scene(t), "storm", fmt.Sprint(calls))
	wantAtMost(t, page, 24)
	b := open(t, page)
	b.await("#notes", "2,000,0", "are merged", "different names")
	b.press("#next-failure")
	b.await("#details", "CL_INVALID_VALUE", "param_value_size=1")
	b.find("(range)")
	b.await("#details", "request ")
	b.press("#zoom-all")
	b.picture("merged", chromedp.CaptureScreenshot())
}

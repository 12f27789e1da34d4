package browser

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

const markupFunction = "<img src=x onerror=steal()>"

// writeSyntheticPage returns a page with 10 ms in calls, and 20 ms on the device.
func writeSyntheticPage(t *testing.T) string {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	setStack := func(function string, line, mainLine int) {
		thread.StackNumber = writer.AddStack(trace.Stack{Python: []trace.PythonFrame{
			{File: "/usr/lib/python3/dist-packages/pyopencl/array.py", Function: "enqueue", Line: 500},
			{File: "/project/app.py", Function: function, Line: line},
			{File: "/project/app.py", Function: "main", Line: mainLine},
			{File: "<frozen runpy>", Function: "_run_code", Line: 88},
		}})
	}
	queue := writer.NewObject("queue", "device")
	launch := func(kernelName string, hostTime, deviceTime int64) {
		call := tracetest.NewLaunch(queue, writer.NewObject("kernel", kernelName), 64)
		call.Duration = hostTime
		thread.RunTimed(call, deviceTime)
	}
	setStack("run_blur", 1, 30)
	launch("blur", 1e6, 15e6)
	setStack("run_sharpen", 12, 30)
	launch("sharpen", 2e6, 5e6)
	setStack("wait_for_frame", 20, 31)
	for range 2 {
		thread.AddCall(tracetest.Call{Function: "clFinish", Args: tracetest.Args{"command_queue": queue}, Duration: 3.5e6 - 1050})
	}
	setStack(markupFunction, 25, 32)
	thread.AddCall(tracetest.Call{Function: "clFlush", Args: tracetest.Args{"command_queue": queue}, Duration: 100, Status: -5})

	setStack("watch", 40, 33)
	registration, driverThread := thread.RegisterCallback(thread.CreateUserEvent()), writer.NewThread()
	driverThread.EnterCallback(registration)
	writer.Now += 1e6
	driverThread.LeaveCallback(registration, 1e6)

	page := t.TempDir() + "/report.html"
	testenv.Setup{}.Run(t, testenv.Reader(t), "report", "--html", page, writer.WriteFile(t)).Succeeded(t)
	return page
}

// readBoxShares returns the width of each box of the flame graph, in percent, by its text.
func (b tab) readBoxShares() map[string]int {
	return ask[map[string]int](b, `Object.fromEntries([...document.querySelectorAll("#flame-graph div")].map(
		box => [box.textContent, Math.round(100 * box.offsetWidth / box.parentNode.offsetWidth)]))`)
}

// assertBoxShares takes -1 for a box that must not be drawn.
func (b tab) assertBoxShares(expected map[string]int) {
	b.Helper()
	actual := b.readBoxShares()
	for name, expectedShare := range expected {
		if share, isDrawn := actual[name]; isDrawn != (expectedShare >= 0) || isDrawn && share != expectedShare {
			b.Errorf("expected %d%% for %q in %v", expectedShare, name, actual)
		}
	}
}

func (b tab) searchFlameGraph(query string) {
	ask[bool](b, `(document.querySelector("#flame-search").value = "", true)`)
	b.do(chromedp.SendKeys(chromedp.CSS("#flame-search"), query+"\r"))
}

func TestFlameGraph(t *testing.T) {
	b := open(t, writeSyntheticPage(t))
	b.assertBoxShares(map[string]int{
		"main app.py:30": 30, "run_blur app.py:1": 10, "sharpen": 20, "wait_for_frame app.py:20": 70, "clFinish": 70,
		"enqueue array.py:500": -1, "_run_code <frozen runpy>:88": -1, "clFlush": -1,
	})
	b.press("#flame-all-frames")
	b.assertBoxShares(map[string]int{"_run_code <frozen runpy>:88": 100, "run_blur app.py:1": 10})
	b.press("#flame-all-frames")

	// The keys select and zoom in the flame graph, and leave the timeline as it is.
	_, timelineSpan := b.shown()
	b.do(chromedp.Focus(chromedp.CSS("#flame-graph")), chromedp.KeyEvent(kb.ArrowDown+kb.ArrowRight+"w"))
	b.await("#flame-details", "/project/app.py:30", "3 ms in calls (30.0%)", "20 ms on the device", "2 calls")
	b.do(chromedp.KeyEvent(kb.Enter + kb.ArrowDown))
	b.await("#flame-details", "run_sharpen")
	b.assertBoxShares(map[string]int{"main app.py:30": 100, "sharpen": 67, "clFinish": -1})
	b.do(chromedp.KeyEvent(kb.Escape + kb.ArrowUp + kb.ArrowRight + kb.ArrowRight + kb.ArrowDown))
	b.await("#flame-details", markupFunction, "1 failed")
	b.assertBoxShares(map[string]int{"clFinish": 70, markupFunction + " app.py:25": 0})
	if _, span := b.shown(); span != timelineSpan {
		t.Errorf("the timeline's span went from %v to %v", timelineSpan, span)
	}

	b.searchFlameGraph("app.py:1")
	b.await("#flame-found", "1 found, 10.0%")
	b.await("#flame-details", "run_blur")
	b.searchFlameGraph("sharpen")
	b.await("#flame-found", "2 found, 20.0%")
	b.press("#flame-details button")
	b.await("#details", "clEnqueueNDRangeKernel", "sharpen", "Called from app.py:12 (run_sharpen)")
	b.await("#found", "1 found")

	b.do(chromedp.Focus(chromedp.CSS("#flame-metric")), chromedp.KeyEvent(kb.ArrowDown))
	b.assertBoxShares(map[string]int{"blur": 75, "sharpen": 25, "clFinish": -1})
	b.press(`#flame-graph [title^="run_sharpen"]`)
	b.assertBoxShares(map[string]int{"sharpen": 100, "blur": -1})
	b.press("#flame-reset")
	b.assertBoxShares(map[string]int{"sharpen": 25})
}

func TestMarksShowTheirStacks(t *testing.T) {
	b := open(t, writeSyntheticPage(t))
	b.find("app.py:20")
	b.await("#found", "2 found")
	b.await("#details", "Called from app.py:20 (wait_for_frame)")
	b.press("#details summary")
	b.await("#details .call-site", "wait_for_frame /project/app.py:20")

	b.find("the program's callback")
	b.await("#details", "registered by clSetEventCallback at call 7, app.py:40 (watch)", "took 1 ms")

	b.press("#next-failure")
	b.await("#details", "CL_OUT_OF_RESOURCES")
	actual := ask[[]string](b, `[...document.querySelectorAll("#details li")].map(item => item.innerText)`)
	expected := []string{
		"enqueue /usr/lib/python3/dist-packages/pyopencl/array.py:500", markupFunction + " /project/app.py:25",
		"main /project/app.py:32", "_run_code <frozen runpy>:88",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("got the frames %q, expected %q", actual, expected)
	}
	if elementCount := ask[int](b, `document.querySelectorAll("img").length`); elementCount != 0 {
		t.Errorf("a function's name made %d elements", elementCount)
	}
	b.picture("synthetic-stack", chromedp.FullScreenshot(100))
}

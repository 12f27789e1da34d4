// Package browser opens the page of cltap report --html in headless Chromium and uses it as a
// person would. With -pictures DIR, it saves screenshots there.
package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"cltap/internal/testenv"
)

var pictures = flag.String("pictures", "", "save screenshots in this `folder`")

// hangLimit ends a test that hangs. It is no measure of speed.
const hangLimit = 4 * time.Minute

// pageOf runs a program under cltap, and returns its page and the folder of its traces.
func pageOf(t *testing.T, argv ...string) (page, traces string) {
	t.Helper()
	folder := t.TempDir()
	page, traces = folder+"/report.html", folder+"/traces"
	testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t), "run", "-o", traces, "--device-time", "all", "--"}, argv...)...)
	testenv.Setup{}.Run(t, testenv.Cltap(t), "report", "--html", page, traces).Succeeded(t)
	return page, traces
}

func scene(t *testing.T) string {
	return testenv.Compile(t, "../pictures/testdata/scene.c", "-lOpenCL", "-ldl")
}

type tab struct {
	*testing.T
	ctx context.Context
}

// open loads a page. The test fails if the page throws, breaks its content policy or fetches anything.
func open(t *testing.T, page string) tab {
	t.Helper()
	ctx, stop := context.WithTimeout(context.Background(), hangLimit)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox)...)
	ctx, stopTab := chromedp.NewContext(ctx)
	path, _, _ := strings.Cut(page, "#")
	var mu sync.Mutex
	var faults []string
	t.Cleanup(func() {
		stopTab()
		stopBrowser()
		stop()
		mu.Lock()
		defer mu.Unlock()
		for _, fault := range faults {
			t.Error(fault)
		}
	})
	testenv.Must(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, event.ExceptionDetails.Exception.Description)
			stop()
		case *log.EventEntryAdded:
			if event.Entry.Level == "error" {
				faults = append(faults, event.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if url := event.Request.URL; url != "file://"+path && !strings.HasPrefix(url, "data:") {
				faults = append(faults, "the page fetched "+url)
			}
		}
	}))
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate("file://"+page), chromedp.WaitReady(chromedp.CSS("#timeline[data-shown]")))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testenv.Must(b, chromedp.Do(b.ctx, steps...))
}

// ask evaluates an expression once the page has drawn all that it was asked to.
func ask[T any](b tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](
		"new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done))).then(() => "+expression+")", chromedp.EvalAwaitPromise))
	testenv.Must(b, err)
	return value
}

func (b tab) text(selector string) string {
	b.Helper()
	return ask[string](b, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// await waits until an element holds the first of some words, and then wants the others.
func (b tab) await(selector string, words ...string) {
	b.Helper()
	text := b.text(selector)
	for limit := time.Now().Add(hangLimit / 8); !strings.Contains(text, words[0]) && time.Now().Before(limit); {
		text = b.text(selector)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			b.Fatalf("%s lacks %q:\n%s", selector, word, text)
		}
	}
}

func (b tab) press(selector string) { b.do(chromedp.Click(chromedp.CSS(selector))) }

func (b tab) find(query string) {
	ask[bool](b, `(document.querySelector("#search").value = "", true)`)
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), query+"\r"), chromedp.Blur(chromedp.CSS("#search")))
}

// shown returns the stretch of time on the screen.
func (b tab) shown() (start, span float64) {
	times := ask[[2]float64](b, `document.querySelector("#timeline").dataset.shown.split(" ").map(Number)`)
	return times[0], times[1] - times[0]
}

// spot is the pixels of the timeline that have one of the theme's colours, and the place of the middle one.
type spot struct {
	Pixels int
	X, Y   float64
}

func (b tab) spot(colour string) spot {
	b.Helper()
	return ask[spot](b, `{
		const plot = document.querySelector("#plot"), {left, top} = plot.getBoundingClientRect();
		const want = parseInt(getComputedStyle(plot).getPropertyValue("--`+colour+`").slice(1) + "ff", 16);
		const pixels = new DataView(plot.getContext("2d").getImageData(0, 0, plot.width, plot.height).data.buffer), found = [];
		for (let i = 0; i < plot.width * plot.height; i++) if (pixels.getUint32(4 * i) === want) found.push(i);
		const middle = found[Math.floor(found.length * 0.51)] ?? 0;
		return {Pixels: found.length, X: left + middle % plot.width, Y: top + Math.floor(middle / plot.width)};
	}`)
}

func (b tab) theme(name string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}})
	testenv.Must(b, err)
}

func (b tab) picture(name string, shot chromedp.Action[[]byte]) {
	if *pictures != "" {
		b.shown()
		png, err := chromedp.Run(b.ctx, shot)
		testenv.Must(b, err)
		testenv.Must(b, os.WriteFile(filepath.Join(*pictures, name+".png"), png, 0o644))
	}
}

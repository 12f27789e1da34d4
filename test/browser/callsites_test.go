package browser

import (
	"testing"

	"github.com/chromedp/chromedp"

	"cltap/internal/testenv"
)

func TestCallSitesOfARealProgram(t *testing.T) {
	page, _ := pageOf(t, testenv.Compile(t, "../callsites/testdata/filters.c", "-O2", "-g", "-lOpenCL"))
	b := open(t, page)
	b.await("#sites", "(launch_kernel)", "clear, scale")
	b.await("#kernels", "Private", "Multiple")
	b.await("#origins", "-cl-kernel-arg-info")
	b.await("#errors", "(launch_kernel)")
	b.press("#errors summary")
	b.await("#errors .frames", "scale_image", "render_frame")
	b.press("#errors button")
	b.await("#found", "41 found")
	b.press("#leaks summary")
	b.await("#leaks .frames", "create_scratch_buffer", "[inlined]", "render_frame", "testdata/filters.c:")
	b.press("#leaks button")
	b.await("#found", "20 found")
	b.await("#details", "size=4096", "(create_scratch_buffer)")

	b.find("scale")
	b.await("#details .launch", "scale(pixels=mem#1, gain=0.5)", "built with -cl-kernel-arg-info")
	b.find("scale(pixels=mem#39, gain=0.75)")
	b.await("#found", "1 found")
	b.await("#details", "CL_INVALID_WORK_GROUP_SIZE", "Called from filters.c:")
	b.press("#details summary")
	b.await("#details .frames", "launch_kernel", "scale_image", "render_frame", "main")
	for _, theme := range []string{"dark", "light"} {
		b.theme(theme)
		b.picture("call-sites-"+theme, chromedp.FullScreenshot(100))
	}

	b.do(chromedp.EmulateViewport(420, 800))
	b.press("#flame-all-frames")
	b.searchFlameGraph("scale_image")
	b.await("#flame-details", "scale_image", "filters.c:")
	b.assertInViewport("#flame-selection")
	if excessWidth := ask[int](b, "document.documentElement.scrollWidth - innerWidth"); excessWidth > 0 {
		t.Errorf("the page is %d pixels wider than a window of 420", excessWidth)
	}
	b.picture("flame-phone", chromedp.CaptureScreenshot())
}

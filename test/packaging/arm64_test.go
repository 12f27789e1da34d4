//go:build packaging

package packaging

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
)

func TestArm64(t *testing.T) {
	const cc = "aarch64-linux-gnu-gcc"
	root, dir := testenv.Root(t), t.TempDir()
	do(t, root, "make", "package", "BUILD=build/arm64", "GOARCH=arm64", "CC="+cc)
	cltap, library := root+"/build/arm64/bin/cltap", root+"/build/arm64/lib/libcltap.so"
	checkExports(t, library)
	checkNeeds(t, library)
	checkNeeds(t, cltap)
	inOrder(t, do(t, dir, "dpkg-deb", "--field", only(t, root+"/build/arm64/dist/*.deb"), "Architecture"), "arm64")

	// The OpenCL headers are the same for every architecture. So is the list of functions that
	// building the layerless loader for this machine leaves behind.
	testenv.Layerless.Path(t)
	testenv.Must(t, os.Symlink("/usr/include/CL", dir+"/CL"))
	compile := func(out, source string, flags ...string) {
		do(t, dir, append([]string{cc, "-Wall", "-Wextra", "-Werror", "-fPIC", "-isystem", ".", "-o", out, filepath.Join(root, source)}, flags...)...)
	}
	compile("libOpenCL.so.1", "internal/testenv/testdata/layerless.c", "-shared", "-I", root+"/build/test/layerless")
	compile("driver.so", "test/packaging/testdata/driver.c", "-shared")
	compile("device_query", "examples/device_query.c", "-L.", "-l:libOpenCL.so.1")

	emulate := func(attach testenv.Attach, argv ...string) testenv.Result {
		setup := testenv.Setup{Attach: attach, Library: library, Drivers: []testenv.Driver{testenv.DriverAt(dir + "/driver.so")}}
		return setup.Run(t, append([]string{"qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_LIBRARY_PATH=" + dir}, argv...)...).Succeeded(t)
	}
	untraced := emulate(testenv.Untraced, dir+"/device_query")
	inOrder(t, untraced.Stdout, "Slow: 4096 compute units")
	for _, attach := range []testenv.Attach{testenv.Proxy, testenv.Beside} {
		start, slept := time.Now(), time.Duration(0)
		traced := emulate(attach, dir+"/device_query").Like(t, untraced)
		took := time.Since(start)
		calls := traced.Trace(t, func(event trace.Event) {
			if call, ok := event.(*trace.Call); ok && call.Function.Name == "clGetDeviceInfo" {
				slept += time.Duration(call.End - call.Start)
			}
		}).Calls
		if calls["clGetDeviceInfo"] != 4 || slept < 45*time.Millisecond || slept > took {
			t.Errorf("%s: calls %v; a sleep of 50 ms took %v in a run of %v", attach, calls, slept, took)
		}
		inOrder(t, emulate(testenv.Untraced, cltap, "show", traced.TraceDir).Stdout, "CL_DEVICE_NAME", `"Slow"`)
	}
}

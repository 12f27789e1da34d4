package mock_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/opencl/api"
	"cltap/internal/testenv"
)

// byLoader are the functions that a loader answers without a driver.
var byLoader = []string{"clGetPlatformIDs", "clGetExtensionFunctionAddress", "clUnloadCompiler"}

// The other tests compare with an untraced run, so that one has to be right and complete.
func TestUntracedSidesAgree(t *testing.T) {
	reached := map[string]bool{}
	for _, env := range [][]string{nil, {"MOCK_DRAFTS=1"}} {
		d := differ{T: t}
		for _, e := range converse(t, testenv.Setup{Env: env}).exchanges {
			if len(e.driver) == 0 || e.way == "null-handle" {
				continue
			}
			reached[e.function] = reached[e.function] || fields(e.caller)["status"] == "0"
			// Without errcode_ret, the caller cannot know of a failure.
			if e.way != "bare" || !strings.Contains(e.caller[0], "result= NULL") {
				d.lines(e, "the sides disagree", e.driver, e.caller)
			}
		}
	}
	for _, f := range api.Functions {
		if !reached[f.Name] && !slices.Contains(byLoader, f.Name) {
			t.Errorf("%s never succeeded in the driver", f.Name)
		}
	}
}

// decoy is a second copy of the mock, which a call reaches only by going astray.
func decoy(t *testing.T) testenv.Driver {
	_, driver := build(t)
	content, err := os.ReadFile(driver)
	testenv.Must(t, err)
	return testenv.DriverAt(testenv.Write(t, t.TempDir()+"/decoy.so", string(content)))
}

func TestTracedCallsAreUnchangedAndRecorded(t *testing.T) {
	broken := testenv.DriverAt(testenv.Write(t, t.TempDir()+"/broken.so", "not a library"))
	// Drivers leave out what came after OpenCL 1.0, and what has been deprecated since.
	lacks := "MOCK_LACKS=clSetCommandQueueProperty,clEnqueueBarrier,clMemFreeINTEL,clGetCommandBufferInfoKHR,"
	for _, name := range api.Dispatch[81:] {
		if name != "" && name != "clGetExtensionFunctionAddressForPlatform" {
			lacks += name + ","
		}
	}
	for name, setup := range map[string]testenv.Setup{
		"every function":  {},
		"drafts":          {Env: []string{"MOCK_DRAFTS=1"}},
		"two vendors":     {Drivers: []testenv.Driver{decoy(t)}},
		"a broken vendor": {Drivers: []testenv.Driver{broken}},
		"NULL entries":    {Env: []string{lacks}},
		"OpenCL 1.0":      {Env: []string{"MOCK_SLOTS=81"}},
		"OpenCL 1.1":      {Env: []string{"MOCK_SLOTS=93"}},
		"OpenCL 1.2":      {Env: []string{"MOCK_SLOTS=123"}},
		"a newer loader":  {Loader: testenv.CondaLoader},
		"patched tables":  {Loader: testenv.Layerless},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			untraced := converse(t, setup)
			inPlace, timings := testenv.Layer, []string{"off"}
			if setup.Loader == testenv.Layerless {
				inPlace = testenv.Beside
			}
			if name == "every function" || name == "NULL entries" || name == "OpenCL 1.0" {
				timings = append(timings, "all")
			}
			for _, attach := range []testenv.Attach{testenv.Proxy, inPlace} {
				for _, timing := range timings {
					t.Run(string(attach)+"/device time "+timing, func(t *testing.T) {
						setup := setup
						setup.Attach, setup.Env = attach, append(slices.Clone(setup.Env), "CLTAP_DEVICE_TIME="+timing)
						traced := converse(t, setup)
						// Timing adds events and queue properties to what the driver sees.
						compare(t, traced, untraced, timing == "off")
						checkUnknown(t, traced, untraced, attach)
						checkTrace(t, traced)
					})
				}
			}
		})
	}
}

func compare(t *testing.T, traced, untraced session, driverToo bool) {
	t.Helper()
	if !slices.Equal(traced.lookups, untraced.lookups) {
		t.Fatalf("these lookups differ from untraced ones: %q",
			slices.DeleteFunc(traced.lookups, func(line string) bool { return slices.Contains(untraced.lookups, line) }))
	}
	if len(traced.exchanges) != len(untraced.exchanges) || traced.Stderr != untraced.Stderr {
		t.Fatalf("%d cases, want %d\n%s", len(traced.exchanges), len(untraced.exchanges), traced.Stderr)
	}
	d := differ{T: t}
	for i, e := range traced.exchanges {
		want := untraced.exchanges[i]
		d.lines(e, "the caller saw something else", e.caller, want.caller)
		// A call with a bad handle may be refused before the driver, with the driver's error.
		if driverToo && (!e.spoiled() || len(e.driver) > 0) {
			d.lines(e, "the driver saw something else", withoutCounts(e.driver), withoutCounts(want.driver))
		}
	}
}

// The recorder may ask for the size of an output that the program did not ask for.
var counts = regexp.MustCompile(`\t(\w+_ret|num_(platforms|devices|\w+_formats))= (NULL|unwritten|\d+)(\tstatus=)`)

func withoutCounts(lines []string) []string {
	lines = slices.Clone(lines)
	for i := range lines {
		lines[i] = counts.ReplaceAllString(lines[i], "$4")
	}
	return lines
}

// checkUnknown demands that a function that the table lacks never gets a proxy. In place, it works.
func checkUnknown(t *testing.T, traced, untraced session, attach testenv.Attach) {
	t.Helper()
	for i, got := range traced.unknown {
		if got != untraced.unknown[i] && (attach != testenv.Proxy || !strings.HasSuffix(got, "missing")) {
			t.Errorf("an unknown function: got %q, want %q", got, untraced.unknown[i])
		}
	}
}

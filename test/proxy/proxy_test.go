// Package proxy_test runs programs on real drivers, and demands that tracing changes nothing.
package proxy_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

type drivers = []testenv.Driver

var (
	bothPoCLs = drivers{testenv.PoCL, testenv.CondaPoCL}
	allCPUs   = drivers{testenv.PoCL, testenv.CondaPoCL, testenv.Rusticl, testenv.Oclgrind}
)

// eachAttach runs check on a program's result through proxies, and in place.
func eachAttach(t *testing.T, setup testenv.Setup, argv []string, check func(*testing.T, testenv.Result)) {
	t.Helper()
	for _, setup.Attach = range []testenv.Attach{testenv.Proxy, testenv.Layer} {
		t.Run(string(setup.Attach), func(t *testing.T) { check(t, setup.Run(t, argv...)) })
	}
}

func eachDriver(t *testing.T, list drivers, test func(*testing.T, testenv.Setup)) {
	t.Helper()
	for _, driver := range list {
		t.Run(driver.Name(), func(t *testing.T) {
			t.Parallel()
			test(t, testenv.Setup{Drivers: drivers{driver}})
		})
	}
}

func compile(t *testing.T, name string) string {
	return testenv.Compile(t, "testdata/"+name+".c", "-lOpenCL")
}

func TestScenes(t *testing.T) {
	for _, scene := range []struct {
		program, name string
		drivers       drivers
	}{
		{"scenes", "callbacks", allCPUs},
		{"scenes", "late-callbacks", bothPoCLs},
		{"scenes", "native-kernel", bothPoCLs},
		{"scenes", "sub-devices", bothPoCLs},
		{"scenes", "images", allCPUs},
		{"scenes", "programs", allCPUs},
		{"scenes", "released", allCPUs},
		{"scenes", "unprofiled", allCPUs},
		{"scenes", "overstated", drivers{testenv.PoCL, testenv.CondaPoCL, testenv.Rusticl}},
		{"scenes", "threads", bothPoCLs},
		{"scenes", "refused-copy", drivers{testenv.CondaPoCL}},
		{"scenes", "unoffered", drivers{testenv.CondaPoCL}},
		{"command_buffers", "record", bothPoCLs},
		{"command_buffers", "mutate", drivers{testenv.CondaPoCL}},
	} {
		t.Run(scene.name, func(t *testing.T) {
			argv := []string{compile(t, scene.program), scene.name}
			eachDriver(t, scene.drivers, func(t *testing.T, setup testenv.Setup) {
				if setup.Drivers[0] == testenv.CondaPoCL {
					setup.Loader = testenv.CondaLoader // both speak cl_khr_icd 2.0
				}
				untraced := setup.Run(t, argv...).Succeeded(t)
				if !strings.Contains(untraced.Stdout, "holds") || strings.Contains(untraced.Stdout, "FAILS") {
					t.Fatalf("the scene is wrong for this driver: %v", untraced)
				}
				eachAttach(t, setup, argv, func(t *testing.T, traced testenv.Result) {
					onAQueue := func(event trace.Event) {
						if command, ok := event.(*trace.Command); ok && command.Queue.Device == 0 {
							t.Errorf("%s has no device", command.Name)
						}
					}
					if read := traced.Like(t, untraced).Trace(t, onAQueue); read.Calls["clCreateContext"] == 0 || len(read.Unfinished) > 0 {
						t.Errorf("the trace has %v, and these are unfinished: %v", read.Calls, read.Unfinished)
					}
				})
			})
		})
	}
}

func TestReusedAddressesGetNewNames(t *testing.T) {
	eachAttach(t, testenv.Setup{}, []string{compile(t, "scenes"), "reuse"}, func(t *testing.T, result testenv.Result) {
		if result.Succeeded(t).Stdout != "holds: reused\n" {
			t.Fatalf("no address was reused: %v", result)
		}
		names := map[trace.Key]bool{}
		var newest trace.Key
		result.Trace(t, func(event trace.Event) {
			switch call, _ := event.(*trace.Call); {
			case call == nil:
			case call.Function.Name == "clCreateBuffer":
				newest = call.Arg("result").Object().Key()
				names[newest] = true
			case call.Function.Name == "clReleaseMemObject":
				if released := call.Arg("memobj").Object(); released.Key() != newest || !call.Freed {
					t.Errorf("released %v (freed: %t) after making %v", released, call.Freed, newest)
				}
			}
		})
		if len(names) != 500 {
			t.Errorf("500 buffers have %d names", len(names))
		}
	})
}

func TestClinfo(t *testing.T) {
	sets := map[string]drivers{"several": {testenv.Clover, testenv.PoCL, testenv.Rusticl, testenv.Oclgrind}}
	for _, driver := range append(drivers{testenv.Clover}, allCPUs...) {
		sets[driver.Name()] = drivers{driver}
	}
	for name, set := range sets {
		for _, loader := range []testenv.Loader{testenv.SystemLoader, testenv.CondaLoader} {
			t.Run(name+"/"+loader.Name(), func(t *testing.T) {
				setup := testenv.Setup{Loader: loader, Drivers: set}
				untraced := setup.Run(t, "clinfo", "--all-props").Succeeded(t)
				if found := strings.Count(untraced.Stdout, "Platform Vendor"); found != len(set) {
					t.Fatalf("untraced, there are %d platforms", found)
				}
				setup.Attach = testenv.Proxy
				traced := setup.Run(t, "clinfo", "--all-props")
				traced.Stdout, untraced.Stdout = clock.ReplaceAllString(traced.Stdout, ""), clock.ReplaceAllString(untraced.Stdout, "")
				if traced.Like(t, untraced).Trace(t).Calls["clGetPlatformInfo"] == 0 {
					t.Error("the trace has no queries")
				}
			})
		}
	}
}

// The processor's clock rate changes from one moment to the next.
var clock = regexp.MustCompile(`Max clock frequency.*`)

func TestClpeak(t *testing.T) {
	result := testenv.Setup{Attach: testenv.Proxy}.Run(t, "clpeak", "--kernel-latency").Succeeded(t)
	if !regexp.MustCompile(`Kernel launch latency : [\d.]+ us`).MatchString(result.Stdout) {
		t.Errorf("no latency: %v", result)
	}
	if calls := result.Trace(t).Calls; calls["clEnqueueNDRangeKernel"] < 100 {
		t.Errorf("the trace has %v", calls)
	}
}

func TestPyOpenCL(t *testing.T) {
	script, err := filepath.Abs("testdata/arrays.py")
	testenv.Must(t, err)
	eachDriver(t, bothPoCLs, func(t *testing.T, setup testenv.Setup) {
		eachAttach(t, setup, []string{"/usr/bin/python3", script}, func(t *testing.T, result testenv.Result) {
			if result.Succeeded(t).Stdout != "1000000\nTrue True True\n" {
				t.Errorf("wrong results: %v", result)
			}
			if calls := result.Trace(t).Calls; calls["clEnqueueNDRangeKernel"] != 2 {
				t.Errorf("the trace has %v", calls)
			}
		})
	})
}

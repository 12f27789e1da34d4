package explain

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/analysis/model"
	"cltap/internal/opencl/api"
	"cltap/internal/testenv"
	"cltap/trace"
)

// Besides a pattern for the whole explanation, a case of testdata/faults.c may expect one of these.
const (
	succeeds = "(succeeds)"
	unknown  = "(only the meaning)"
)

var onPoCL = map[string]string{
	"two unset":           "arguments 1 and 2 of `blur` were never set",
	"one unset":           "argument 2 of `blur` was never set; this follows from clSetKernelArg .*: argument 2 of `blur` has type int.*",
	"all set":             succeeds,
	"wide scalar":         "argument 2 of `blur` has type int, of 4 bytes, but arg_size is 8",
	"short vector":        "argument 2 of `share` has type float4, of 16 bytes, but arg_size is 4",
	"whole vector":        succeeds,
	"short handle":        "argument 0 of `share` takes a cl_mem of 8 bytes, but arg_size is 4",
	"no value":            "argument 2 of `blur` is passed by value, but arg_value is NULL",
	"local with value":    "argument 1 of `share` is local memory, so arg_value must be NULL",
	"empty local":         "argument 1 of `share` is local memory, whose size cannot be 0",
	"index over":          "`blur` has 3 arguments, counted from 0, so there is no argument 3",
	"last index":          succeeds,
	"uneven":              "global size 4096 is not a multiple of local size 100",
	"uneven rows":         "global size 9 is not a multiple of local size 2 in dimension 1",
	"uneven at the limit": "global size 4097 is not a multiple of local size 4096",
	"large group":         "local size 8192 is over this kernel's limit of 4096",
	"large plane":         "local size 4096×2 makes 8192 work-items, over this kernel's limit of 4096",
	"no dimensions":       "work_dim is 0, and must be at least 1",
	"four dimensions":     "work_dim 4 is over the device's limit of 3",
	"other tile":          "`tile` requires local size 4×2×1 .reqd_work_group_size., not 2×2",
	"uneven tiles":        "global size 9 is not a multiple of local size 4 in dimension 0",
	"no tile":             "`tile` requires local size 4×2×1 .reqd_work_group_size., but none was given",

	"long read":          "reading 9000 bytes from a buffer of 4096",
	"read to the end":    succeeds,
	"read one over":      "reading 4000 bytes at offset 97 from a buffer of 4096",
	"read to nowhere":    "ptr is NULL",
	"long write":         "writing 9000 bytes to a buffer of 4096",
	"long map":           "mapping 9000 bytes of a buffer of 4096",
	"copy to small":      "copying 9000 bytes to a buffer of 4096",
	"copy over itself":   "copying 100 bytes from offset 0 to offset 99 of `mem#\\d+` overlaps itself",
	"copy beside itself": succeeds,
	"odd pattern":        "pattern_size 3 is not a power of two from 1 to 128",
	"ragged fill":        "size 12 is not a multiple of pattern_size 8",
	"whole fill":         succeeds,
	"tall rectangle":     "reading a rectangle that ends at byte 4160 from a buffer of 4096",
	"whole rectangle":    succeeds,
	"flat rectangle":     "region 64×64×0 is empty: .*",
	"narrow pitch":       "buffer_row_pitch 32 is less than the region's width of 64 bytes",
	"empty buffer":       "a buffer cannot have size 0",
	"huge buffer":        `a buffer of \d+ bytes is over the device's limit of \d+ for one allocation`,
	"copy of nothing":    "flags has CL_MEM_COPY_HOST_PTR, but host_ptr is NULL",
	"unused pointer":     "host_ptr is given, but flags has neither .*",
	"used pointer":       succeeds,
	"both ways only":     "CL_MEM_WRITE_ONLY and CL_MEM_READ_ONLY cannot be used together",
	"unknown flag":       unknown,
	"long part":          "taking 4000 bytes at offset 1024 from a buffer of 4096",
	"misaligned part":    `origin 3 is not a multiple of the device's alignment of \d+ bytes`,
	"aligned part":       succeeds,
	"read of sealed":     "the host cannot read `mem#\\d+`, which was made with CL_MEM_HOST_WRITE_ONLY",
	"read of readable":   succeeds,
	"no buffer":          "buffer is NULL; earlier, a NULL cl_mem came from clCreateSubBuffer .*",

	"wide image":    `image_width \d+[13579] is over the device's limit of \d+`,
	"widest image":  succeeds,
	"flat image":    "image_height is 0",
	"rare format":   "the driver does not list CL_RGBx with CL_UNORM_SHORT_555 .* supports is CL_RGBA with CL_UNORM_INT8",
	"pixels over":   `reading 32×16 pixels at \[0, 1, 0\] from an image of 32×16`,
	"all pixels":    succeeds,
	"no depth":      "region 32×16×0 is empty: .*",
	"mixed formats": "`mem#\\d+` is CL_RGBA with CL_UNORM_INT8, but `mem#\\d+` is CL_RGBA with CL_FLOAT",

	"bad source":        "`program#2` did not compile; the compiler said:\n.*undeclared identifier 'missing_name'.*",
	"kernel of failed":  "the build of `program#2` had failed; this follows from clBuildProgram .*",
	"kernel of unbuilt": "`program#3` was never built; what was built is `program#1`, another object with the same code",
	"bad option":        `the compiler refused the options "-no-such-option".*`,
	"misspelt kernel":   "`program#1` has no kernel `blurr`; it has \\w+, \\w+ and \\w+",
	"missing function":  unknown, // PoCL returns no program, and so no log
	"right kernel":      succeeds,

	"foreign buffer": "`mem#\\d+` belongs to `context#2`, but `queue#1` to `context#1`",
	"own buffer":     succeeds,
	"foreign device": "`device#2` is not a device of `context#1`, which has device#1",
	"no such type":   "the platform has no device of type CL_DEVICE_TYPE_CUSTOM",
	"unknown query":  "the driver does not answer the query 0x7777, or the answer is over 8 bytes",
	"no sources":     "count is 0, and at least 1 is needed",

	"time on plain queue": "`queue#1` was made without CL_QUEUE_PROFILING_ENABLE",
	"time of user event":  "`event#1` is a user event, which has no times",
	"time too soon":       "`event#3` had not completed yet, or had failed",
	"time in time":        succeeds,
	"count without list":  "num_events_in_wait_list is 2, but event_wait_list is NULL",
	"list without count":  "num_events_in_wait_list is 0, so event_wait_list must be NULL, and is not",
	"null in list":        `event_wait_list\[1\] is NULL`,
	"status of command":   "`event#2` belongs to a command, and is not a user event",
	"running status":      "a user event can be set to CL_COMPLETE or to a negative error, not to 1",
	"first status":        succeeds,
	"second status":       "the status of `event#1` was set already, and can be set only once",
	"wait for failed":     "`event#4` in the wait list ended with error -7",

	"still retained": unknown,
	"released":       "`mem#\\d+` was released at the call before",
}

func TestExplanations(t *testing.T) {
	poclGroups := []string{"kernels", "buffers", "images", "programs", "contexts", "events", "released"}
	twoDevices := []string{"POCL_DEVICES=pthread pthread"}
	for _, test := range []struct {
		name   string
		setup  testenv.Setup
		groups []string
		want   map[string]string
	}{
		{"proxy", testenv.Setup{Attach: testenv.Proxy, Env: twoDevices}, poclGroups, onPoCL},
		{"layer", testenv.Setup{Attach: testenv.Layer, Env: twoDevices}, poclGroups, onPoCL},
		{"table", testenv.Setup{Attach: testenv.Beside, Loader: testenv.Layerless, Env: twoDevices}, poclGroups, onPoCL},
		// These drivers check what PoCL does not.
		{"rusticl", testenv.Setup{Attach: testenv.Layer, Drivers: []testenv.Driver{testenv.Rusticl}}, []string{"images", "handles"}, map[string]string{
			"wide image":         onPoCL["wide image"],
			"rare format":        onPoCL["rare format"],
			"unsupported format": "the driver does not list CL_INTENSITY with CL_SNORM_INT16 .* supports is CL_R with CL_UNORM_INT16",
			"kernel as buffer":   "buffer is `kernel#1`, which is not a cl_mem",
		}},
		{"oclgrind", testenv.Setup{Attach: testenv.Proxy, Drivers: []testenv.Driver{testenv.Oclgrind}}, []string{"limits"}, map[string]string{
			"local memory over": "`share` needs 65536 bytes of local memory, and the device has 32768",
			"local memory fits": succeeds,
			"wide group":        "local size 2048 is over the device's limit of 1024",
			"no range":          "global_work_size is NULL",
			"empty range":       succeeds, // an error only before OpenCL 2.1
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			got := explanations(t, test.setup, test.groups...)
			for name, want := range test.want {
				if explanation := got[name]; explanation != want && !regexp.MustCompile("(?s)^"+want+"$").MatchString(explanation) {
					t.Errorf("%s:\n got %q\nwant %q", name, explanation, want)
				}
			}
		})
	}
}

// explanations runs groups of cases, and returns what is said of each by its name.
func explanations(t *testing.T, setup testenv.Setup, groups ...string) map[string]string {
	t.Helper()
	result := setup.Run(t, append([]string{testenv.Compile(t, "testdata/faults.c", "-lOpenCL")}, groups...)...).Succeeded(t)
	reader, err := trace.Open(result.Traces[0])
	testenv.Must(t, err)
	defer reader.Close()
	explainer := Explainer{Model: model.New(reader)}
	calls := 0
	nextFailure := func() *trace.Call {
		for {
			event, err := reader.Next()
			if errors.Is(err, io.EOF) {
				t.Fatalf("the trace has fewer failures than the program saw:\n%v", result)
			}
			testenv.Must(t, err)
			if c, ok := explainer.Model.Apply(event).(*trace.Call); ok {
				calls++
				if c.Status != 0 && !c.Discovery {
					return c
				} else if c.Status == 0 && explainer.Explain(c) != "" {
					t.Errorf("%s succeeded, and was explained", c.Function.Name)
				}
			}
		}
	}
	got := map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		name, status, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if got[name] = succeeds; status == "0" {
			continue
		}
		c := nextFailure()
		if strconv.Itoa(int(c.Status)) != status {
			t.Fatalf("%s: the program saw %s, and the trace has %s from %s", name, status, c.StatusName(), c.Function.Name)
		}
		explanation := explainer.Explain(c)
		isMisuse := name == "released" || name == "kernel as buffer"
		if misuse := explainer.Misuse(c); (misuse != "") != isMisuse || misuse != "" && misuse != explanation {
			t.Errorf("%s: the misuse is %q", name, misuse)
		}
		if got[name] = strings.Replace(explanation, fmt.Sprint("at call ", calls-1), "at the call before", 1); explanation == Meaning(c.StatusName()) {
			got[name] = unknown
		}
	}
	return got
}

func TestEveryCoreStatusHasAMeaning(t *testing.T) {
	named := map[string]bool{}
	for _, typ := range api.Types {
		for _, status := range typ.Names {
			if typ.Name != "status" {
				break
			}
			if named[status.Name] = true; status.Value > -1000 && meanings[status.Name] == "" {
				t.Errorf("%s has no meaning", status.Name)
			}
		}
	}
	for status := range meanings {
		if !named[status] {
			t.Errorf("%s is no status", status)
		}
	}
	for status := range causes {
		if !named[status] && status != strconv.Itoa(model.StatusIllegalAccess) {
			t.Errorf("%s is no status", status)
		}
	}
}

func TestSetterIsNotExplainedAsQuery(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Attach: testenv.Layer, Drivers: []testenv.Driver{testenv.CondaPoCL}}
	const expected = "the driver does not support the setting 0x7777, or refuses its param_value of 8 bytes"
	if got := explanations(t, setup, "settings")["unknown setting"]; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

// The role decides whether a failure is explained as a query's or as a setter's.
func TestRoleTellsSettersFromQueries(t *testing.T) {
	setterCount := 0
	for _, function := range api.Functions {
		if !slices.ContainsFunc(function.Params, func(param api.Param) bool { return param.Name == "param_value" }) {
			continue
		}
		isSetter := strings.HasPrefix(function.Name, "clSet")
		if isSetter == (function.Role == api.Query) {
			t.Errorf("%s has the role %v", function.Name, function.Role)
		}
		if isSetter {
			setterCount++
		}
	}
	if setterCount == 0 {
		t.Error("no setter has a param_value")
	}
}

func ExampleMeaning() {
	fmt.Println(Meaning("CL_MEM_COPY_OVERLAP"))
	// Output: the source and the destination of the copy overlap
}

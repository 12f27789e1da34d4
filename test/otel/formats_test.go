package otel_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/config"
	"cltap/internal/testenv"
	"cltap/trace"
)

func TestEveryFormatHasEverySpan(t *testing.T) {
	t.Parallel()
	path := record(t, []string{testenv.Example(t, "callstorm"), "launch", "1500", "3"})
	expected := spansOf(t, path, exportValues).whole(t)
	expected.count(t, "clSetKernelArg", 9000)
	expected.count(t, "clEnqueueNDRangeKernel", 4500)
	for _, s := range expected.named("clSetKernelArg") { // repeated arguments are decoded only once
		if index, value := s.attributes["opencl.arg_index"], s.attributes["opencl.arg_value"]; (index == "0") != (value == strings.Replace(s.attributes["opencl.kernel"], "kernel", "mem", 1)) {
			t.Fatalf("the arguments are another call's: %+v", s)
		}
	}
	fromConsole(t, export(t, nil, "--format", "console", path).Succeeded(t).Stdout).same(t, expected)
	for _, protocol := range append(protocols, "http/json") {
		c := (&collector{protocol: protocol}).start(t)
		export(t, c.env(exportValues), "--format", "otlp", path).Succeeded(t)
		c.received().same(t, expected)
	}

	// The loop waits after every 256 launches, so every cut is at a wait, soon after 2,000 spans.
	sizes, last := map[string]int{}, map[string]span{}
	for _, s := range expected {
		if sizes[s.trace]++; strings.HasPrefix(s.name, "cl") {
			last[s.trace] = s
		}
	}
	cuts := 0
	for id, size := range sizes {
		if size >= 2000 {
			cuts++
			if size > 2000+4*256+1 || last[id].name != "clFinish" && last[id].name != "clEnqueueReadBuffer" {
				t.Errorf("a trace of %d spans ends with %s", size, last[id].name)
			}
		}
	}
	if cuts < 3 {
		t.Errorf("only %d traces reach 2,000 spans", cuts)
	}
}

func TestAwkwardTextSurvivesEveryFormat(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "wander=4x1500"))
	expected := spansOf(t, path, exportValues).whole(t)
	if len(expected.named("<b>\"range\"\n\\")) == 0 || len(expected.named("not \uFFFD UTF-8")) == 0 {
		t.Error("the ranges are missing")
	}
	fromConsole(t, export(t, nil, path).Succeeded(t).Stdout).same(t, expected)
	c := (&collector{protocol: "grpc"}).start(t)
	export(t, c.env(exportValues), "--format", "otlp", path).Succeeded(t)
	c.received().same(t, expected)
}

func TestWhatSpansSay(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "launch=1", "fail", "ARGUMENT-SECRET"), "TRACEPARENT="+appParent, "TOKEN=ENVIRONMENT-SECRET",
		"OTEL_SERVICE_NAME=render", "OTEL_RESOURCE_ATTRIBUTES=team=a%20b, service.name=ignored")
	output := export(t, []string{"OTEL_SERVICE_NAME=exporter", "OTEL_RESOURCE_ATTRIBUTES=team=other,site=x"}, "--format", "otlp-json", path).Succeeded(t).Stdout
	if strings.Contains(output, "SECRET") {
		t.Errorf("a secret is exported:\n%s", output)
	}
	all := fromOTLPJSON(t, output).whole(t)

	process := all.only(t, "script")
	if process.trace != appTrace || process.parent != appSpan || process.failed {
		t.Errorf("the process is not under TRACEPARENT: %+v", process)
	}
	has(t, process.resource, "service.name=render", "team=a b", "site=x", "process.executable.name=script")
	has(t, process.attributes, "opencl.errors=1", "opencl.attach.mode=proxy")
	for _, root := range []span{all.only(t, "OpenCL calls"), all.only(t, "OpenCL start-up")} {
		if !slices.Contains(process.links, root.id) || !slices.Equal(root.links, []string{process.id}) || root.trace == appTrace {
			t.Errorf("%s and the process are not linked both ways", root.name)
		}
	}

	has(t, all.only(t, "clCreateBuffer").attributes, "opencl.flags=CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR", "opencl.size=256", "opencl.result=mem#1", "opencl.bytes=256")
	has(t, all.only(t, "clBuildProgram").attributes, "opencl.options=-DOPTION<1 byte>")
	has(t, all.only(t, "clGetProgramInfo").attributes, "opencl.param_name=CL_PROGRAM_SOURCE", "opencl.param_value=")
	kernel := all.only(t, "idle")
	if got := all.ancestry(kernel); got != "idle < clEnqueueNDRangeKernel < OpenCL calls" || kernel.attributes["opencl.device.name"] == "" {
		t.Errorf("the kernel is %s: %+v", got, kernel)
	}
	failure := all.where(func(s span) bool { return s.failed }).only(t, "clEnqueueNDRangeKernel")
	has(t, failure.attributes, "error.type=CL_INVALID_WORK_GROUP_SIZE", "opencl.status=-54", "opencl.global_work_size=[4096]", "opencl.kernel.name=idle")
	mentions(t, failure.message, "4096", "multiple", "100")

	short := spansOf(t, path, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=4")
	has(t, short.only(t, "clBuildProgram").attributes, "opencl.options=-DOP")
}

func TestVendorLoads(t *testing.T) {
	t.Parallel()
	vendors := t.TempDir()
	testenv.Write(t, filepath.Join(vendors, "pocl.icd"), testenv.PoCL.Path(t))
	testenv.Write(t, filepath.Join(vendors, "gone.icd"), "/nowhere/libgone.so")
	all := spansOf(t, record(t, script(t), "CLTAP_VENDORS="+vendors)).whole(t)
	loads := all.where(func(s span) bool { return strings.HasPrefix(all.ancestry(s), "load ") })
	if gone := loads.only(t, "load libgone.so"); !gone.failed || !strings.Contains(gone.message, "No such file") {
		t.Errorf("the missing vendor: %+v", gone)
	}
	if good := loads.where(func(s span) bool { return !s.failed }); len(good) != 1 || good[0].end == good[0].start {
		t.Errorf("the vendors that loaded: %+v", good)
	}
}

func TestFailedCommand(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "doomed"))
	all := spansOf(t, path).whole(t)
	if kernel := all.only(t, "idle"); !kernel.failed || !slices.Equal(kernel.links, []string{all.only(t, "clCreateUserEvent").id}) {
		t.Errorf("the kernel: %+v", kernel)
	}
	kept := spansOf(t, path, "OTEL_TRACES_SAMPLER=always_off")
	if got := kept.ancestry(kept.only(t, "idle")); got != "idle < clEnqueueNDRangeKernel < OpenCL calls" {
		t.Errorf("with sampling, the kernel is %s", got)
	}
}

func TestDiagnosisAndJobs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for rank := range 3 {
		path, err := trace.Create(dir, trace.Process{Name: "solver", PID: 10 + rank, Start: 1e18, Run: strconv.Itoa(rank), Job: "7.0", Rank: strconv.Itoa(rank)})
		testenv.Must(t, err)
		if rank == 2 {
			diagnosis := &trace.Diagnosis{Code: "no-icd", Cause: "no driver is registered", Fix: "install one", Report: []byte(`{"PATH":"SECRET"}`)}
			testenv.Must(t, trace.Annotate(path, trace.Note{Time: 1e18 + 5, Exit: &trace.Exit{Status: 1}}, trace.Note{Diagnosis: diagnosis}))
		}
	}
	all := spansOf(t, dir).whole(t)
	all.where(func(s span) bool { return s.trace == all[0].trace }).count(t, "solver", 3)
	failed := all.where(func(s span) bool { return s.failed }).only(t, "solver")
	has(t, failed.resource, "opencl.job.rank=2", "opencl.job.id=7.0", "process.pid=12")
	has(t, failed.attributes, "error.type=no-icd", "opencl.diagnosis.fix=install one", "process.exit.code=1")
}

func TestSampling(t *testing.T) {
	t.Parallel()
	path := record(t, script(t, "wander=4x9000"))
	all := spansOf(t, path).whole(t).outline()
	failed := func(s span) bool { return s.failed }
	half := spansOf(t, path, "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.5").whole(t).outline()
	none := spansOf(t, path, "OTEL_TRACES_SAMPLER=always_off").whole(t).outline()
	half.where(failed).same(t, all.where(failed))
	none.where(failed).same(t, all.where(failed))
	none.count(t, "clSetKernelArg", 0)
	if len(half) <= len(none) {
		t.Errorf("the samplers keep %d and %d of %d", len(none), len(half), len(all))
	}
}

func TestUnsampledParents(t *testing.T) {
	t.Parallel()
	unsampled := strings.TrimSuffix(appParent, "1") + "0"
	for _, path := range []string{
		record(t, script(t, "calls=5", "fail"), "TRACEPARENT="+unsampled),
		record(t, script(t, "parent="+unsampled, "calls=5", "fail")),
	} {
		c := new(collector).start(t)
		export(t, c.env(), "--format", "otlp", path).Succeeded(t)
		c.received().whole(t).count(t, "clRetainContext", 0)
		c.received().count(t, "clEnqueueNDRangeKernel", 1)
		spansOf(t, path).count(t, "clRetainContext", 5) // a file is complete unless a sampler is named
	}
}

func TestInvalidArgumentsAndSettings(t *testing.T) {
	t.Parallel()
	path, err := trace.Create(t.TempDir(), trace.Process{Name: "empty", Start: 1e18})
	testenv.Must(t, err)
	before, err := os.ReadFile(path)
	testenv.Must(t, err)
	c := new(collector).start(t)
	otlp := []string{"--format", "otlp", path}
	for _, test := range []struct {
		args          []string
		env, expected string
	}{
		{[]string{"--format", "zipkin", path}, "", "choose from console, otlp, otlp-json"},
		{[]string{path, path}, "", "at most 1"},
		{[]string{"-o", path, path}, "", "is a trace"},
		{[]string{"-o", "/dev/full", path}, "", "no space left"},
		{[]string{"--format", "otlp", "-o", "x", path}, "", "otlp-json"},
		{[]string{testenv.Write(t, filepath.Join(t.TempDir(), "notes.txt"), "hello")}, "", "notes.txt"},
		{otlp, "OTEL_SDK_DISABLED=true", "OTEL_SDK_DISABLED"},
		{otlp, "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.address, "http://"},
		{otlp, "OTEL_EXPORTER_OTLP_CERTIFICATE=/nowhere.pem", "/nowhere.pem"},
		{otlp, "OTEL_EXPORTER_OTLP_HEADERS=Authorization: Bearer SECRET", "OTEL_EXPORTER_OTLP_HEADERS"},
	} {
		result := export(t, c.env(cmp.Or(test.env, "UNUSED=1")), test.args...)
		if result.Status != 1 || !strings.Contains(result.Stderr, test.expected) || strings.Contains(result.Stderr, "SECRET") {
			t.Errorf("%q with %s, expected %q: %v", test.args, test.env, test.expected, result)
		}
	}
	if after, _ := os.ReadFile(path); !slices.Equal(before, after) || len(c.received()) > 0 {
		t.Error("a refused export changed the trace or sent spans")
	}
}

func TestInvalidVariablesAreReportedAndIgnored(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	invalid := []string{
		"OTEL_TRACES_SAMPLER=xray", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=thrift", "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION=zstd",
		"OTEL_EXPORTER_OTLP_TIMEOUT=5s", "OTEL_METRIC_EXPORT_INTERVAL=0", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=-1",
	}
	valid := []string{"OTEL_EXPORTER_OTLP_COMPRESSION=GZIP", "OTEL_BSP_SCHEDULE_DELAY=0", "OTEL_TRACES_EXPORTER=OTLP"}
	forEachProtocol(t, func(t *testing.T, c *collector) {
		env := c.start(t).env(slices.Concat(invalid, valid, []string{"OTEL_EXPORTER_OTLP_PROTOCOL=" + strings.ToUpper(c.protocol)})...)
		result := export(t, env, "--format", "otlp", path).Succeeded(t)
		c.received().same(t, spansOf(t, path))
		for _, variable := range invalid {
			name, _, _ := strings.Cut(variable, "=")
			mentions(t, result.Stderr, "ignoring "+name+"=")
		}
		if strings.Count(result.Stderr, "ignoring") != len(invalid) || c.protocol != "grpc" && c.headers.Get("Content-Encoding") != "gzip" {
			t.Errorf("a valid variable was ignored: %v", result)
		}
	})
}

func TestResourceFollowsTheConventions(t *testing.T) {
	t.Parallel()
	link := filepath.Join(t.TempDir(), "alias")
	testenv.Must(t, os.Symlink(script(t)[0], link))
	resource := spansOf(t, record(t, []string{link}, "OTEL_RESOURCE_ATTRIBUTES=a%2Cb=c%3Dd"))[0].resource
	has(t, resource, "service.name=alias", "process.executable.name=script", "a,b=c=d",
		"telemetry.sdk.name=cltap", "telemetry.sdk.language=go", "telemetry.sdk.version="+config.Version)
}

func TestJSONEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	const name = "a\u009b31m\u202e\x7f"
	link := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.Symlink(script(t)[0], link))
	directory := filepath.Dir(record(t, []string{link}))
	_, err := trace.Create(directory, trace.Process{Name: name}) // cltap show names the processes only if there are several.
	testenv.Must(t, err)
	outputs := map[string]string{}
	for _, command := range []string{
		"show --json", "report --json", "export --format console", "export --format otlp-json", "export --format chrome",
	} {
		argv := slices.Concat([]string{testenv.Reader(t)}, strings.Fields(command), []string{directory})
		outputs[command] = testenv.Setup{}.Run(t, argv...).Succeeded(t).Stdout
	}
	outputs["console metrics"] = testenv.Setup{Env: []string{"OTEL_METRICS_EXPORTER=console"}}.Run(t, run(t, link)...).Stderr
	for command, output := range outputs {
		if strings.ContainsAny(output, "\u009b\u202e\x7f") || !strings.Contains(output, `u009b31m`) {
			t.Errorf("%s does not escape the program's name:\n%+.300q", command, output)
		}
	}
}

func TestFailedOutputLeavesTheEarlierFile(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	damaged := testenv.Write(t, filepath.Join(t.TempDir(), "damaged.cltap"), "CLTAP")
	for _, command := range []string{
		"export --format otlp-json -o", "export --follow -o", "export --format chrome -o", "export --format pprof -o", "report --html",
	} {
		output := testenv.Write(t, filepath.Join(t.TempDir(), "output"), "earlier")
		testenv.Must(t, os.Chmod(output, 0o644))
		argv := slices.Concat([]string{testenv.Reader(t)}, strings.Fields(command), []string{output})
		for _, failing := range [][]string{
			append(slices.Clone(argv), damaged),
			slices.Concat([]string{"prlimit", "--fsize=100"}, argv, []string{path}),
		} {
			result := testenv.Setup{}.Run(t, failing...)
			entries, _ := os.ReadDir(filepath.Dir(output))
			if content, _ := os.ReadFile(output); result.Status != 1 || string(content) != "earlier" || len(entries) != 1 {
				t.Errorf("%q left %.20q among %v: %v", failing, content, entries, result)
			}
		}
		testenv.Setup{}.Run(t, append(argv, path)...).Succeeded(t)
		if info, err := os.Stat(output); err != nil || info.Size() <= 100 || info.Mode() != 0o600 {
			t.Errorf("%s wrote %+v: %v", command, info, err)
		}
	}
}

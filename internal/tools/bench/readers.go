package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"cltap/internal/config"
	"cltap/internal/text"
)

const (
	decodeName = "babeltrace2, decoding"
	printName  = "babeltrace2, printing"
	sdkName    = "SDK with stdouttrace"
)

// A verb is a way to read a trace, and the peer that it is held against.
type verb struct {
	command, peer string
	slow          bool // left out on a large shape, and where the SDK is not a peer
}

var verbs = []verb{
	{command: "report", peer: decodeName},
	{command: "report --json", peer: decodeName},
	{command: "report --html page.html", peer: decodeName},
	{command: "diff TRACE", peer: decodeName},
	{command: "show", peer: printName},
	{command: "show --json", peer: printName},
	{command: "export --format otlp --resend", peer: sdkName},
	{command: "export --format otlp-json", peer: sdkName},
	{command: "export --format chrome", peer: sdkName},
	{command: "export --format pprof", peer: sdkName},
	{command: "export --format console", peer: sdkName, slow: true},
}

// collector is an OTLP endpoint on this machine that accepts everything and keeps nothing.
func collector() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // The exporter reports a broken request.
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
}

// reading makes a series of a command that reads a trace of so many calls.
func (b *bench) reading(name string, calls float64, env []string, argv ...string) *series {
	return &series{name: name, once: func() (figures, error) {
		result, err := b.measure(env, argv, false)
		if err == nil {
			result["calls"], result["rate"] = calls, calls/result["wall"]
		}
		return result, err
	}}
}

func (b *bench) verbCases(dir string, calls float64, endpoint string, large bool) (cases []*series) {
	for _, v := range verbs {
		if !picks(b.verbs, v.command) || v.slow && large {
			continue
		}
		argv := append(append([]string{b.cltap()}, strings.Fields(v.command)...), dir)
		if i := slices.Index(argv, "TRACE"); i >= 0 {
			argv[i] = dir
		}
		cases = append(cases, b.reading(v.command, calls, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint}, argv...))
	}
	return cases
}

// sdkCase makes spans like those of clSetKernelArg the usual way. Exporting each as it ends is what
// keeps the SDK from dropping any.
func sdkCase(spans int) *series {
	return &series{name: sdkName, once: func() (figures, error) {
		exporter, err := stdouttrace.New(stdouttrace.WithWriter(io.Discard))
		if err != nil {
			return nil, err
		}
		ctx, start := context.Background(), time.Now()
		provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter))
		tracer := provider.Tracer("bench")
		for i := range spans {
			_, span := tracer.Start(ctx, "clSetKernelArg")
			span.SetAttributes(attribute.String("opencl.kernel", "kernel#1"), attribute.Int("opencl.arg_index", i%2),
				attribute.Int("opencl.arg_size", 8), attribute.String("opencl.arg_value", "mem#1"), attribute.Int("thread.id", 1))
			span.End()
		}
		wall := time.Since(start).Seconds()
		return figures{"calls": float64(spans), "wall": wall, "rate": float64(spans) / wall}, provider.Shutdown(ctx)
	}}
}

func (b *bench) unlimited() tracer {
	return b.dropIn(cltapProxyName, "proxy", config.EnvTraceLimit+"=0")
}

// readers reads a trace of setarg and one of launch. Every reader of a loop gets the same call count.
func (b *bench) readers() error {
	server := collector()
	defer server.Close()
	if err := b.compareReaders("setarg", b.unlimited(), b.thapiWith(), server.URL); err != nil {
		return err
	}
	// Both tracers time every launch, so that both traces have the same device records.
	fullTiming := b.dropIn(cltapProxyName, "proxy", config.EnvTraceLimit+"=0", config.EnvDeviceTime+"="+deviceTimeAll)
	return b.compareReaders("launch", fullTiming, b.newTimingTHAPI(), server.URL)
}

// isPeerNeeded reports whether -verbs selects a command that is compared with that peer.
func (b *bench) isPeerNeeded(peer string) bool {
	return slices.ContainsFunc(verbs, func(v verb) bool { return v.peer == peer && picks(b.verbs, v.command) })
}

// newBabeltraceCases records a workload with THAPI, and returns the cases that read that trace.
func (b *bench) newBabeltraceCases(thapi tracer, w workload, callCount float64) (cases []*series, err error) {
	directory := b.path("ctf-" + w.name)
	if b.isPeerNeeded(decodeName) {
		cases = append(cases, b.reading(decodeName, callCount, nil, "babeltrace2", "--output-format=dummy", directory))
	}
	if b.isPeerNeeded(printName) {
		cases = append(cases, b.reading(printName, callCount, nil, "babeltrace2", directory))
	}
	if thapi.attach == nil || cases == nil {
		return nil, nil
	}
	thapi.slow = false
	recorded, err := b.record(thapi, w, directory)
	if err != nil {
		return nil, err
	}
	if recorded["loop_calls"] != callCount {
		return nil, fmt.Errorf("THAPI traced %.0f calls, expected %.0f", recorded["loop_calls"], callCount)
	}
	return cases, nil
}

// compareReaders records one loop of callstorm with cltap and with THAPI, and times their readers.
func (b *bench) compareReaders(loop string, cltap, thapi tracer, endpoint string) error {
	w := b.storm(loop, b.readCalls, 1)
	directory := b.path(fmt.Sprint(w.name, "-", w.calls))
	recorded, err := b.record(cltap, w, directory)
	if err != nil {
		return err
	}
	callCount := recorded["loop_calls"]
	cases, err := b.newBabeltraceCases(thapi, w, callCount)
	if err != nil {
		return err
	}
	// The SDK's spans imitate clSetKernelArg, so it is a peer for that loop only.
	comparesSDK := loop == "setarg"
	if comparesSDK && b.isPeerNeeded(sdkName) {
		cases = append(cases, sdkCase(int(callCount)))
	}
	cases = append(cases, b.verbCases(directory, callCount, endpoint, !comparesSDK)...)
	if picks(b.verbs, "run") {
		cases = append(cases, b.summaryCase(w))
	}
	if err := interleave(b.rounds, cases); err != nil {
		return err
	}
	var lines [][]string
	for _, s := range cases {
		against := ""
		if i := slices.IndexFunc(verbs, func(v verb) bool { return v.command == s.name }); i >= 0 {
			if ratio := number(s.median("rate") / named(cases, verbs[i].peer).median("rate")); ratio != "" {
				against = ratio + " × " + verbs[i].peer
			}
		}
		lines = append(lines, []string{s.name, number(s.median("calls")), duration(s.median("wall")),
			number(s.median("cpu") / s.median("wall")), number(s.median("rate") / 1e6), number(s.median("peak") / 1e6), against})
	}
	return b.table("readers: "+loop,
		[]string{"", "calls", "time", "cores", "million calls a second", "peak MB", "ratio"}, lines)
}

// summaryCase times cltap run from the program's last line to its own exit.
func (b *bench) summaryCase(w workload) *series {
	return &series{name: "run, after the program", once: func() (figures, error) {
		defer os.RemoveAll(b.path("trace"))
		result, err := b.record(b.underRun(), w, b.path("trace"))
		return figures{"calls": result["loop_calls"], "wall": result["lag"], "rate": result["loop_calls"] / result["lag"]}, err
	}}
}

// shape is one of c/shapes.c.
func (b *bench) shape(name string, size int, functions ...string) workload {
	return workload{name: name, calls: size, functions: append(functions, "clCreateKernel", "clCreateBuffer"),
		argv: func(size int) []string { return []string{b.path("shapes"), name, fmt.Sprint(max(1, size))} }}
}

// wide records and reads each shape. The readers run once: it looks for gaps of several times.
func (b *bench) wide() error {
	server := collector()
	defer server.Close()
	scaled := func(size float64) int { return max(1, int(size*b.scale)) }
	for _, w := range []workload{
		b.shape("polling", 1, "clCreateUserEvent", "clGetEventInfo", "clSetUserEventStatus", "clReleaseEvent"),
		b.shape("polling", scaled(1e6), "clCreateUserEvent", "clGetEventInfo", "clSetUserEventStatus", "clReleaseEvent"),
		b.shape("wait-lists", scaled(2000), "clEnqueueMarkerWithWaitList", "clWaitForEvents", "clReleaseEvent"),
		b.shape("kernels", scaled(10_000), "clSetKernelArg", "clEnqueueNDRangeKernel", "clReleaseKernel"),
		b.shape("buffers", scaled(1e6), "clReleaseMemObject"),
		b.shape("processes", scaled(1000), "clGetPlatformInfo"),
		b.shape("errors", scaled(250_000), "clSetKernelArg", "clEnqueueNDRangeKernel"),
	} {
		if !picks(b.shapes, w.name) {
			continue
		}
		dir := b.path(fmt.Sprint(w.name, "-", w.calls))
		made, err := b.record(b.unlimited(), w, dir)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		calls := made["loop_calls"]
		recorders, readers := b.cases(w, b.chosen(b.proxy(), b.inPlace())), b.verbCases(dir, calls, server.URL, calls > 500_000)
		if err := interleave(b.rounds, recorders); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if err := interleave(1, readers); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		var lines [][]string
		for _, s := range recorders {
			lines = append(lines, []string{s.name, duration(s.median("wall")), duration(s.median("cpu")), number(s.median(perCall)), number(s.median("peak") / 1e6)})
		}
		for _, s := range readers {
			lines = append(lines, []string{s.name, duration(s.median("wall")), duration(s.median("cpu")), number(1e9 / s.median("rate")), number(s.median("peak") / 1e6)})
		}
		title := fmt.Sprintf("wide: %s %s (%s, %s)", w.name, text.Count(w.calls), text.Plural(int(calls), "call"), text.Bytes(uint64(made["bytes"])))
		if err := b.table(title, []string{"", "time", "processor time", "ns a call", "peak MB"}, lines); err != nil {
			return err
		}
		if !b.keep {
			os.RemoveAll(dir)
		}
	}
	return nil
}

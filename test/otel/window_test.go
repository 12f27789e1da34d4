package otel_test

import (
	"path/filepath"
	"testing"

	"cltap/internal/testenv"
)

func TestExportOfAWindowLeavesTheRestToBeSent(t *testing.T) {
	t.Parallel()
	path := record(t, []string{testenv.Example(t, "ranges")})
	expected := spansOf(t, path).whole(t)
	partial, complete := new(collector).start(t), new(collector).start(t)
	export(t, partial.env(), "--format", "otlp", "--range", "compute", path).Succeeded(t)
	if count := len(partial.received().whole(t)); count == 0 || count >= len(expected) {
		t.Errorf("%d of %d spans were sent", count, len(expected))
	}
	if files, _ := filepath.Glob(path + ".*"); len(files) > 0 {
		t.Errorf("the export left %q", files)
	}
	export(t, complete.env(), "--format", "otlp", path).Succeeded(t)
	complete.received().same(t, expected)
}

func TestWindowFlags(t *testing.T) {
	t.Parallel()
	path := record(t, []string{testenv.Example(t, "ranges")})
	runCltap := func(args ...string) testenv.Result {
		return testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t)}, args...)...)
	}
	saved := runCltap("report", "--json", "--from", "0.000001", "--range", "Request", path).Succeeded(t).Stdout
	baseline := testenv.Write(t, filepath.Join(t.TempDir(), "baseline.json"), saved)
	runCltap("diff", "--fail-over", "0%", "--from", "1 US", "--range", "Request", baseline, path).Succeeded(t)
	mentions(t, runCltap("report", "--html", "-", "--last", "1h", path).Succeeded(t).Stdout, "in the last 1h")

	for message, args := range map[string][]string{
		"covers the calls from 1µs in the range `Request`, not those of the whole run": {"diff", baseline, path},
		"holds no OpenCL calls from 1h": {"diff", "--from", "1h", path, path},
		"expected a time such as":       {"show", "--from", "soon", path},
		"expected a time over 0":        {"show", "--to", "0", path},
		"is not after --from":           {"report", "--from", "2", "--to", "1", path},
		"--last cannot be combined":     {"export", "--last", "1", "--to", "1", path},
		"--follow cannot be combined":   {"export", "--last", "1", "--follow", path},
	} {
		result := runCltap(args...)
		if mentions(t, result.Stderr, message); result.Status == 0 {
			t.Errorf("cltap %q succeeded", args)
		}
	}
}

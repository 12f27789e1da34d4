package otel_test

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

const exportValues = "CLTAP_EXPORT_VALUES=1"

// canaries are the values of testdata/canaries.c, as spans would show them.
var canaries = []string{
	hex.EncodeToString([]byte("CANARY_ARGUMENT")), hex.EncodeToString([]byte("CANARY_PATTERN")), "ca7a21e5ca7a21e5",
	"CANARY_OPTION", "CANARY_EXPANSION", "CANARY_IDENTIFIER", "CANARY_DIRECTIVE", "CANARY_QUOTED", "PIN=8642097",
}

func buildCanaries(t *testing.T, pins ...string) []string {
	return append([]string{testenv.Compile(t, "testdata/canaries.c", "-lOpenCL")}, pins...)
}

func (c *collector) getBodies() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.bodies)
}

// assertContains does not print the output, which is large and binary.
func assertContains(t *testing.T, output string, expected ...string) {
	t.Helper()
	for _, part := range expected {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in the %d bytes of output", part, len(output))
		}
	}
}

func assertNoCanary(t *testing.T, output string) {
	t.Helper()
	for _, canary := range append(slices.Clone(canaries), "CANARY") {
		if index := strings.Index(output, canary); index >= 0 {
			t.Errorf("%s is exported: %q", canary, output[max(index-200, 0):min(index+50, len(output))])
		}
	}
	assertContains(t, output, "mix_key", "mem#1, ", "-D PIN<7 bytes> -DTOKEN<13 bytes>", "<32 bytes>", "use of undeclared identifier")
}

func TestProgramDataStaysOnTheMachine(t *testing.T) {
	t.Parallel()
	for _, driver := range []testenv.Driver{testenv.PoCL, testenv.Rusticl} {
		t.Run(driver.Name(), func(t *testing.T) {
			t.Parallel()
			live := new(collector).start(t)
			setup := testenv.Setup{Attach: testenv.Beside, Drivers: []testenv.Driver{driver}, Env: live.env()}
			process := start(t, setup, buildCanaries(t, "8642097"))
			path := process.Finish(t).Succeeded(t).Traces[0]
			live.await(t, "canaries")
			awaitExporter(t, process)
			assertNoCanary(t, live.getBodies())

			later := new(collector).start(t)
			export(t, later.env(), "--format", "otlp", path).Succeeded(t)
			assertNoCanary(t, later.getBodies())
			assertNoCanary(t, export(t, nil, "--format", "otlp-json", path).Succeeded(t).Stdout)

			optedIn := new(collector).start(t)
			export(t, optedIn.env(exportValues), "--format", "otlp", path).Succeeded(t)
			assertContains(t, optedIn.getBodies(), canaries...)
			assertContains(t, export(t, nil, "--format", "console", path).Succeeded(t).Stdout, canaries...)
		})
	}
}

func TestProgramIDsRevealNoOptionValue(t *testing.T) {
	t.Parallel()
	listProgramIDs := func(path string, env ...string) (ids []string) {
		for _, kernel := range spansOf(t, path, env...).named("mix_key") {
			ids = append(ids, kernel.attributes["opencl.kernel.program"])
		}
		return ids
	}
	path := record(t, buildCanaries(t, "8642097", "1111111", "8642097"))
	ids, swappedIDs := listProgramIDs(path), listProgramIDs(record(t, buildCanaries(t, "1111111", "8642097", "1111111")))
	if len(ids) != 3 || ids[0] == ids[1] || ids[0] != ids[2] || !slices.Equal(ids, swappedIDs) {
		t.Fatalf("the ids are %q, and with the values swapped %q", ids, swappedIDs)
	}
	c := new(collector).start(t)
	mentions(t, export(t, c.env(), "--format", "otlp", path).Succeeded(t).Stderr, "sent the metrics")
	for _, localID := range listProgramIDs(path, exportValues) {
		if strings.Contains(c.getBodies(), localID) {
			t.Errorf("the id %s, which hashes the values, is exported", localID)
		}
	}
}

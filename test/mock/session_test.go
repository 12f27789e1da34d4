// Package mock_test puts the library between the mock driver and its caller, and compares what
// each of them saw with what they see untraced, and with the trace.
package mock_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/tools/gen/mock"
)

// writeSources returns the directory of the mock's C files.
func writeSources(t *testing.T) string {
	t.Helper()
	sources, err := mock.Sources()
	testenv.Must(t, err)
	dir := filepath.Join(testenv.Root(t), "build", "test", "mock")
	for name, content := range sources {
		if old, _ := os.ReadFile(filepath.Join(dir, name)); !slices.Equal(old, content) {
			testenv.Write(t, filepath.Join(dir, name), string(content))
		}
	}
	return dir
}

// build compiles the caller and the driver.
func build(t *testing.T) (caller, driver string) {
	t.Helper()
	dir := writeSources(t)
	return testenv.Compile(t, dir+"/caller.c", "-O0", "-ldl"), testenv.Compile(t, dir+"/driver.c", "-O0", "-shared", "-ldl")
}

// exchange is one case of the caller.
type exchange struct {
	function, way string
	title         string
	// Each side's lines without their first word: any callbacks, then the call.
	caller, driver []string
}

func (e exchange) spoiled() bool { return strings.HasSuffix(e.way, "-handle") }

// fields gives the values in a call's line, by name.
func fields(lines []string) map[string]string {
	values := map[string]string{}
	for _, field := range strings.Split(lines[len(lines)-1], "\t")[1:] {
		name, value, _ := strings.Cut(field, "=")
		values[name] = strings.TrimSpace(value)
	}
	return values
}

// session is one run of the caller.
type session struct {
	testenv.Result
	exchanges []exchange
	lookups   []string
	unknown   []string // how a function that the table lacks behaved
}

// converse runs the caller. The mock comes after any drivers of the set-up.
func converse(t *testing.T, setup testenv.Setup) session {
	t.Helper()
	caller, driver := build(t)
	setup.Drivers = append(slices.Clone(setup.Drivers), testenv.DriverAt(driver))
	handles := "own"
	if setup.Attach == testenv.Proxy {
		handles = "proxies"
	}
	return parseSession(t, setup.Run(t, caller, driver, handles))
}

// parseSession reads the caller's output.
func parseSession(t *testing.T, result testenv.Result) session {
	t.Helper()
	s := session{Result: result}
	if s.Status != 0 {
		t.Fatalf("the caller ended with status %d, signal %d, after\n%s\n%s",
			s.Status, s.Signal, s.Stdout[max(0, len(s.Stdout)-1000):], s.Stderr)
	}
	for line := range strings.Lines(s.Stdout) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		last := len(s.exchanges) - 1
		switch kind {
		case "case":
			words := strings.Split(rest, "\t")
			s.exchanges = append(s.exchanges, exchange{function: words[0], way: words[1], title: strings.Join(words, " ")})
		case "caller":
			s.exchanges[last].caller = append(s.exchanges[last].caller, rest)
		case "driver":
			s.exchanges[last].driver = append(s.exchanges[last].driver, rest)
		case "lookup":
			s.lookups = append(s.lookups, rest)
		case "unknown":
			s.unknown = append(s.unknown, rest)
		default:
			t.Fatalf("the caller printed %q", line)
		}
	}
	return s
}

// differ reports that two accounts of a case differ, and gives up after a screenful.
type differ struct {
	*testing.T
	count int
}

func (d *differ) lines(e exchange, what string, got, want []string) {
	d.Helper()
	if !slices.Equal(got, want) {
		d.report(e, "%s\n got %.600s\nwant %.600s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (d *differ) report(e exchange, format string, args ...any) {
	d.Helper()
	d.Errorf(e.title+": "+format, args...)
	if d.count++; d.count == 20 {
		d.FailNow()
	}
}

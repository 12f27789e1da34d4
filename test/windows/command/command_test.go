//go:build wine

// Package command tests cltap.exe under Wine: the readers, run and install.
package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

// installDirectory has a space and letters outside any one ANSI code page.
const installDirectory = `C:\Program Files\cltap größe 測試`

// machine is a prefix with cltap in installDirectory.
type machine struct {
	*wine.Prefix
	cltap string
}

func newMachine(t *testing.T) machine {
	t.Helper()
	prefix := wine.NewPrefix(t)
	return machine{prefix, prefix.CopyFile(t, wine.FindProduct(t, "cltap.exe"), installDirectory+`\cltap.exe`)}
}

func (m machine) prepareCltap(t *testing.T, arguments ...string) *testenv.Process {
	t.Helper()
	return m.Command(t, append([]string{m.cltap}, arguments...)...)
}

func (m machine) runCltap(t *testing.T, arguments ...string) testenv.Result {
	t.Helper()
	return m.prepareCltap(t, arguments...).Finish(t)
}

func runLinuxCltap(t *testing.T, arguments ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{}.Run(t, append([]string{testenv.Reader(t)}, arguments...)...)
}

func assertContains(t *testing.T, output string, expected ...string) {
	t.Helper()
	for _, part := range expected {
		if !strings.Contains(output, part) {
			t.Errorf("expected %q in:\n%s", part, output)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func listFiles(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	testenv.Must(t, err)
	return paths
}

func waitUntil(t *testing.T, description string, isDone func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !isDone(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timeout while waiting until %s", description)
		}
	}
}

func TestUnportedSubcommandsExitWith2(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for expected, arguments := range map[string][]string{
		"capture":      {"capture", "--kernel", "blur", "--", "app.exe"},
		"replay":       {"replay", "directory"},
		"check -- CMD": {"check", "--", "app.exe"},
	} {
		if result := m.runCltap(t, arguments...); result.Status != 2 || result.Stderr != "cltap: "+expected+" is not available on Windows\n" {
			t.Errorf("%q: %v", arguments, result)
		}
	}
}

func TestPackagesAsWindowsPrograms(t *testing.T) {
	t.Parallel()
	prefix := wine.NewPrefix(t)
	for _, directory := range []string{"internal/command/install", "internal/command/launch", "internal/sys/sharedfile", "internal/tracedir"} {
		t.Run(directory, func(t *testing.T) { prefix.RunGoTests(t, directory) })
	}
}

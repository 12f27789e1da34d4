//go:build wine

// Package library tests cltap.dll inside programs. test/mock has the tests of every function.
package library

import (
	"slices"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

var attachModes = []wine.AttachMode{wine.Layer, wine.Exports}

// machine is a prefix with the product, a loader, one driver and one program.
type machine struct {
	*wine.Prefix
	driver, program string
	mode            wine.AttachMode
}

func newMachine(t *testing.T, driverSource, programSource string, programFlags ...string) *machine {
	t.Helper()
	m := &machine{Prefix: wine.NewPrefix(t)}
	m.InstallProduct(t)
	m.driver = m.InstallProgram(t, wine.Compile(t, driverSource, "-shared", "-Wno-unused-parameter"), "driver.dll")
	m.program = m.InstallProgram(t, wine.Compile(t, programSource, programFlags...), "program.exe")
	m.setMode(t, wine.Untraced)
	return m
}

func buildPlugin(t *testing.T) string {
	t.Helper()
	return wine.Compile(t, "testdata/plugin.c", "-shared", "-Wno-unused-parameter", wine.BuildTestLoader(t))
}

// newHazardMachine has testdata/hazards.c as its program.
func newHazardMachine(t *testing.T) *machine {
	t.Helper()
	m := newMachine(t, "testdata/driver.c", "testdata/hazards.c", "-Wno-unused-parameter")
	m.InstallProgram(t, buildPlugin(t), "plugin.dll")
	m.Env = []string{"CLTAP_DEVICE_TIME=all"}
	return m
}

func (m *machine) setMode(t *testing.T, mode wine.AttachMode) {
	t.Helper()
	m.mode = mode
	m.Register(t, mode, m.driver)
}

func (m *machine) prepareProgram(t *testing.T, arguments ...string) *testenv.Process {
	t.Helper()
	return m.CommandInMode(t, m.mode, append([]string{m.program}, arguments...)...)
}

func (m *machine) runProgram(t *testing.T, arguments ...string) testenv.Result {
	t.Helper()
	return m.prepareProgram(t, arguments...).Finish(t)
}

// assertAttachMode checks that the trace was recorded in that mode and no other.
func assertAttachMode(t *testing.T, recorded testenv.Trace, expected wine.AttachMode) {
	t.Helper()
	var modes []string
	for _, note := range recorded.Notes {
		if note.Attach != nil {
			modes = append(modes, note.Attach.Mode)
		}
	}
	if !slices.Equal(slices.Compact(modes), []string{string(expected)}) {
		t.Errorf("attach modes %q, expected %q", modes, expected)
	}
}

//go:build wine

package command

import (
	"os"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

func (m machine) queryLayers(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(m.Run(t, "reg", "query", wine.LayersKey).Stdout)
}

// copyCltap makes a second installation with the given file as its cltap.dll.
func (m machine) copyCltap(t *testing.T, directory, library string) machine {
	t.Helper()
	m.CopyFile(t, library, directory+`\cltap.dll`)
	m.cltap = m.CopyFile(t, wine.FindProduct(t, "cltap.exe"), directory+`\cltap.exe`)
	return m
}

// assertRefusal runs install, which must fail, and leave the registry as it was.
func (m machine) assertRefusal(t *testing.T, expectedErrors ...string) {
	t.Helper()
	before := m.queryLayers(t)
	result := m.runCltap(t, "install")
	assertContains(t, result.Stderr, expectedErrors...)
	if after := m.queryLayers(t); result.Status != 1 || after != before {
		t.Errorf("the layers were %q, and are %q: %v", before, after, result)
	}
}

func TestInstall(t *testing.T) {
	t.Parallel()
	m := newTracingMachine(t)
	otherLayer := wine.RegistryValue{
		Key: wine.LayersKey, Name: m.CopyFile(t, wine.BuildDiscoveryDriver(t), `C:\layers\other.dll`), Data: wine.FormatDWORD(5),
	}
	movedCopy := wine.RegistryValue{Key: wine.LayersKey, Name: `C:\moved\cltap.dll`, Data: wine.FormatDWORD(7)}

	t.Run("traces every program, and uninstall leaves nothing", func(t *testing.T) {
		m.ReplaceDiscoveryValues(t, driverRegistration, otherLayer)
		original, untraced := m.queryLayers(t), m.Run(t, script, "call").Succeeded(t)
		m.SetRegistryValue(t, movedCopy.Key, movedCopy.Name, "REG_DWORD", "7")
		for range 2 {
			result := m.runCltap(t, "install").Succeeded(t)
			assertContains(t, result.Stdout, "Registered "+installDirectory+`\cltap.dll`, "lists first (devices: 1)\n")
			if layers := m.queryLayers(t); strings.Count(layers, "cltap.dll") != 1 || strings.Contains(layers, movedCopy.Name) || result.Traces != nil {
				t.Errorf("expected one new value and no trace, got %s: %v", layers, result)
			}
		}
		if calls := m.Run(t, script, "call").Like(t, untraced).Trace(t).Calls; calls["clGetPlatformIDs"] != 1 {
			t.Errorf("the trace has the calls %v, expected one of clGetPlatformIDs", calls)
		}
		assertContains(t, m.runCltap(t, "uninstall").Succeeded(t).Stdout, "Removed ")
		assertContains(t, m.runCltap(t, "uninstall").Succeeded(t).Stdout, "There is no cltap.dll")
		if layers, traces := m.queryLayers(t), m.Run(t, script, "call").Traces; layers != original || traces != nil {
			t.Errorf("the layers were %q and are %q, and a program left the traces %v", original, layers, traces)
		}
	})

	t.Run("exports an installed program live", func(t *testing.T) {
		m.ReplaceDiscoveryValues(t, driverRegistration)
		c := m.startCollector(t)
		m.runCltap(t, "install").Succeeded(t)
		process := m.Command(t, script, "call", "fail", "await", "resume", "fail")
		testenv.Must(t, process.Start())
		c.waitForFailureSpans(t, 1)
		testenv.Write(t, process.Home+"/resume", "")
		result := process.Finish(t).Succeeded(t)
		c.waitForFailureSpans(t, 2)
		waitForDelivery(t, result.TraceDir)
	})

	t.Run("is undone if the library breaks the loader or does not load", func(t *testing.T) {
		m.ReplaceDiscoveryValues(t, driverRegistration, otherLayer, movedCopy)
		const undone = "the change is undone"
		m.copyCltap(t, `C:\@hide`, wine.BuildDiscoveryDriver(t)).assertRefusal(t, "after the change no platform", undone)
		m.copyCltap(t, `C:\@crash-layer`, wine.BuildDiscoveryDriver(t)).assertRefusal(t, "after the change nothing", undone)
		m.copyCltap(t, `C:\damaged`, "testdata/script.c").assertRefusal(t, "was not traced", undone)
	})

	t.Run("refuses a directory that others can change", func(t *testing.T) {
		writable := m.copyCltap(t, `C:\shared\bin`, wine.FindProduct(t, "cltap.dll"))
		testenv.Must(t, os.Chmod(m.ToHostPath(`C:\shared`), 0o777)) // Wine derives the access control list from the mode.
		writable.assertRefusal(t, `another user could replace C:\shared\bin\cltap.dll: C:\shared can be changed by Everyone`)
	})
}

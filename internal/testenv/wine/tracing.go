package wine

import (
	"testing"

	"cltap/internal/testenv"
)

// AttachMode is how cltap.dll gets between a program and its driver. It is the mode of the trace's attach note.
type AttachMode string

// The attach modes.
const (
	Untraced AttachMode = ""
	Layer    AttachMode = "layer"   // registered, as by cltap install
	Exports  AttachMode = "exports" // under cltap run
)

// Where InstallProduct and InstallProgram put their files. The loader reads a layer's path in the ANSI code page.
const (
	ProductDirectory = `C:\Program Files\cltap`
	ProgramDirectory = `C:\programs`
)

const launcherPath = ProductDirectory + `\launcher.exe`

// InstallProduct copies cltap.exe and cltap.dll to ProductDirectory, and the loader to ProgramDirectory.
func (p *Prefix) InstallProduct(t testing.TB) {
	t.Helper()
	for _, name := range []string{"cltap.exe", "cltap.dll"} {
		p.CopyFile(t, FindProduct(t, name), ProductDirectory+`\`+name)
	}
	p.CopyFile(t, Compile(t, findTestData(t, "launcher.c")), launcherPath)
	p.InstallProgram(t, FindLoader(t), "OpenCL.dll")
}

// InstallProgram copies a file of the host to ProgramDirectory, and returns its Windows path.
func (p *Prefix) InstallProgram(t testing.TB, source, name string) string {
	t.Helper()
	return p.CopyFile(t, source, ProgramDirectory+`\`+name)
}

// Register makes driver the only one. In the mode Layer, it also registers the DLL of InstallProduct.
func (p *Prefix) Register(t testing.TB, mode AttachMode, driver string) {
	t.Helper()
	values := []RegistryValue{{VendorsKey, driver, FormatDWORD(0)}}
	if mode == Layer {
		values = append(values, RegistryValue{LayersKey, ProductDirectory + `\cltap.dll`, FormatDWORD(0)})
	}
	p.ReplaceDiscoveryValues(t, values...)
}

// CommandInMode is like Command. In the mode Exports, the DLL attaches as under cltap run, but no summary
// follows.
func (p *Prefix) CommandInMode(t testing.TB, mode AttachMode, argv ...string) *testenv.Process {
	t.Helper()
	if mode == Exports {
		argv = append([]string{launcherPath}, argv...)
	}
	return p.Command(t, argv...)
}

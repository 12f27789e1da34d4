//go:build wine

package command

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// recordOnLinux returns a directory with one trace of a real run. It has no stacks, which only Linux can symbolize.
func recordOnLinux(t *testing.T, name string) string {
	directory := filepath.Join(t.TempDir(), name)
	testenv.Setup{}.Run(t, testenv.Cltap(t), "run", "--stacks", "off", "-o", directory, "--", testenv.Example(t, "pipeline")).Succeeded(t)
	return directory
}

func unpackStoredTrace(t *testing.T, name string) string {
	decompressor, err := gzip.NewReader(strings.NewReader(readFile(t, testenv.Root(t)+"/trace/testdata/"+name+".gz")))
	testenv.Must(t, err)
	content, err := io.ReadAll(decompressor)
	testenv.Must(t, err)
	return filepath.Dir(testenv.Write(t, filepath.Join(t.TempDir(), name), string(content)))
}

// hostPathPattern matches a path under Wine's drive Z:, as text or in JSON.
var hostPathPattern = regexp.MustCompile(`Z:\\[^"\n]*`)

func convertToHostPaths(output string) string {
	return hostPathPattern.ReplaceAllStringFunc(output, strings.NewReplacer("Z:", "", `\\`, "/", `\`, "/").Replace)
}

// assertSameOutput runs a subcommand on both systems, with the paths after its arguments, and returns its output.
func (m machine) assertSameOutput(t *testing.T, commandLine string, paths ...string) string {
	t.Helper()
	arguments := strings.Fields(commandLine)
	expected := runLinuxCltap(t, append(arguments, paths...)...)
	for _, path := range paths {
		arguments = append(arguments, wine.ToWindowsPath(path))
	}
	actual := m.runCltap(t, arguments...)
	if expected.Stdout == "" || actual.Status != expected.Status || convertToHostPaths(actual.Stdout) != expected.Stdout {
		t.Errorf("cltap %s\non Windows: %.3000v\n\non Linux: %.3000v", commandLine, actual, expected)
	}
	return actual.Stdout
}

func TestReaders(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	before, after := recordOnLinux(t, "Spuren größe 測試"), recordOnLinux(t, "after")

	t.Run("print what they print on Linux", func(t *testing.T) {
		for _, commandLine := range []string{
			"report", "report --json", "show", "show --json", "check", "list --json",
			"export --format console", "export --format otlp-json", "export --format chrome",
		} {
			m.assertSameOutput(t, commandLine, before)
		}
		m.assertSameOutput(t, "diff", before, after)
		m.assertSameOutput(t, "show", unpackStoredTrace(t, "format-1.cltap"))
	})

	t.Run("replace an output file in one step", func(t *testing.T) {
		directory := filepath.Join(t.TempDir(), "Ausgabe größe")
		page, profile := testenv.Write(t, directory+"/page.html", "earlier"), directory+"/profile.pb.gz"
		m.runCltap(t, "report", "--html", wine.ToWindowsPath(page), wine.ToWindowsPath(before)).Succeeded(t)
		assertContains(t, readFile(t, page), "</html>")
		m.runCltap(t, "export", "--format", "pprof", "-o", wine.ToWindowsPath(profile), wine.ToWindowsPath(before)).Succeeded(t)
		if !bytes.HasPrefix([]byte(readFile(t, profile)), []byte{0x1f, 0x8b}) {
			t.Error("the profile is not a gzip file")
		}
		damaged := testenv.Write(t, filepath.Join(t.TempDir(), "damaged.cltap"), "no trace")
		assertContains(t, m.runCltap(t, "export", "-o", wine.ToWindowsPath(page), wine.ToWindowsPath(damaged)).Stderr, "is unchanged")
		assertContains(t, readFile(t, page), "</html>")
		if entries, _ := os.ReadDir(directory); len(entries) != 2 {
			t.Errorf("expected only the page and the profile, found %v", entries)
		}
	})

	t.Run("are silent when their reader has exited", func(t *testing.T) {
		reader, writer, err := os.Pipe()
		testenv.Must(t, errors.Join(err, reader.Close()))
		defer writer.Close()
		for _, subcommand := range []string{"show", "export"} {
			process := m.prepareCltap(t, subcommand, wine.ToWindowsPath(before))
			process.Stdout = writer
			if result := process.Finish(t); result.Stderr != "" {
				t.Errorf("%s: %v", subcommand, result)
			}
		}
	})

	t.Run("open a path longer than MAX_PATH", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), strings.Repeat("long directory name/", 15), "long.cltap")
		m.assertSameOutput(t, "show", testenv.Write(t, path, readFile(t, listFiles(t, after+"/*.cltap")[0])))
	})

	t.Run("show a Windows module and its offset", func(t *testing.T) {
		path := writeTraceWithStack(t, `C:\Windows\System32\OpenCL.dll`, `C:\Windows\System32\ucrtbase.dll`, `D:\Meine Apps\blur.exe`)
		assertContains(t, m.assertSameOutput(t, "report", path), " blur.exe+0x1234")
		m.assertSameOutput(t, "show --stacks", path)
	})

	t.Run("say why a Linux module has no lines", func(t *testing.T) {
		path := wine.ToWindowsPath(writeTraceWithStack(t, "/home/user/blur"))
		assertContains(t, m.runCltap(t, "report", path).Succeeded(t).Stdout, " blur+0x1234", "when the trace is read on Linux")
	})
}

// writeTraceWithStack returns a trace whose failed call has one frame in each module, innermost first.
func writeTraceWithStack(t *testing.T, modulePaths ...string) string {
	var stack trace.Stack
	for _, path := range modulePaths {
		stack.Native = append(stack.Native, trace.NativeFrame{Module: &trace.Module{Path: path}, Address: 0x1234})
	}
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	call := tracetest.NewWrite(thread.CreateQueue(false), 64)
	call.Status, call.StackNumber = -30, writer.AddStack(stack)
	thread.AddCall(call)
	return writer.WriteFile(t)
}

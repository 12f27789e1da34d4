// Package wine builds Windows programs and runs them under Wine. What is missing fails the test.
//
//	prefix := wine.NewPrefix(t)
//	driver := prefix.CopyFile(t, wine.Compile(t, "testdata/driver.c", "-shared"), `C:\drivers\driver.dll`)
//	prefix.SetRegistryValue(t, `HKLM\SOFTWARE\Khronos\OpenCL\Vendors`, driver, "REG_DWORD", "0")
//	result := prefix.Run(t, wine.FindProduct(t, "cltap.exe"), "doctor").Succeeded(t)
//
// Tests that use it have the build tag wine and lie under test/windows. These variables change what they use:
//
//	CLTAP_TEST_WINE   a directory that scripts/setup-wine.sh has prepared; build/wine by default
//	CLTAP_TEST_BUILD  the build directory, with windows/ in it; build by default
package wine

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// A Prefix is a private Windows installation with its own registry, drive C: and server. It takes a few seconds
// to start, so let the subtests of one test share it.
type Prefix struct {
	Directory string   // WINEPREFIX
	Env       []string // applied to each later command, in the form of testenv.Setup.Env

	installation string
	overrides    string
}

// NewPrefix creates and starts a prefix. When the test ends, its processes are terminated and its files removed.
func NewPrefix(t testing.TB) *Prefix {
	t.Helper()
	installation := findDirectory(t, "CLTAP_TEST_WINE", "build/wine")
	if _, err := os.Stat(filepath.Join(installation, "complete")); err != nil {
		t.Fatalf("Wine is not set up: %v; run make test-windows, or set CLTAP_TEST_WINE", err)
	}
	// With mscoree and mshtml disabled, Wine downloads neither Mono nor Gecko. Without winedbg, a crash ends
	// the process at once. An OpenCL.dll on the search path is preferred to Wine's own.
	prefix := &Prefix{
		Directory: t.TempDir(), installation: installation,
		overrides: "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;opencl=n,b",
	}
	testenv.Must(t, cloneTemplate(filepath.Join(installation, "template"), prefix.Directory))

	t.Cleanup(func() {
		_ = prefix.runDetached("wineserver", "--kill") // It fails if the server has exited already.
		_ = prefix.runDetached("wineserver", "--wait")
	})
	// The timeout ends the server of a test process that was killed.
	testenv.Must(t, prefix.runDetached("wineserver", "--persistent=300"))
	// The first program starts the system's services, which inherit its output streams.
	testenv.Must(t, prefix.runDetached("wine", "cmd", "/c", "exit"))
	return prefix
}

// cloneTemplate copies the registry and the directory tree. The files of drive C: become symbolic links.
func cloneTemplate(template, destination string) error {
	return filepath.WalkDir(template, func(source string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := destination + strings.TrimPrefix(source, template)
		switch {
		case entry.IsDir():
			return os.MkdirAll(target, 0o755)
		case entry.Type() == fs.ModeSymlink:
			return cloneLink(source, target)
		case filepath.Dir(source) == template:
			return copyFile(source, target)
		}
		return os.Symlink(source, target)
	})
}

// cloneLink copies a drive's link. Links into the home directory of the template's creator become empty directories.
func cloneLink(source, target string) error {
	if filepath.Base(filepath.Dir(source)) != "dosdevices" {
		return os.Mkdir(target, 0o755)
	}
	destination, err := os.Readlink(source)
	if err != nil {
		return err
	}
	return os.Symlink(destination, target)
}

// copyFile replaces target. It never writes through a link, which would change the template.
func copyFile(source, target string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if err := os.Remove(target); err != nil && !os.IsNotExist(err) {
		return err
	}
	return os.WriteFile(target, content, 0o755)
}

func (p *Prefix) getEnvironment() []string {
	return []string{"WINEPREFIX=" + p.Directory, "WINEDEBUG=-all", "WINEDLLOVERRIDES=" + p.overrides}
}

// runDetached runs one of Wine's programs without output streams, which its daemons would keep open.
func (p *Prefix) runDetached(program string, arguments ...string) error {
	command := exec.Command(filepath.Join(p.installation, "bin", program), arguments...)
	command.Env = append(p.getEnvironment(), "PATH="+os.Getenv("PATH"), "HOME="+p.Directory, "LC_ALL=C.UTF-8")
	return command.Run()
}

// OverrideDLL adds an entry to WINEDLLOVERRIDES for later commands, such as "cfgmgr32=n,b".
func (p *Prefix) OverrideDLL(entry string) { p.overrides += ";" + entry }

// ToHostPath converts an absolute Windows path on drive C: or Z:. The case of the letters must match the files'.
func (p *Prefix) ToHostPath(windowsPath string) string {
	path := strings.ReplaceAll(windowsPath[len("C:"):], `\`, "/")
	if strings.EqualFold(windowsPath[:1], "Z") {
		return path
	}
	return filepath.Join(p.Directory, "drive_c", path)
}

// ToWindowsPath converts an absolute path of the host to one on drive Z:.
func ToWindowsPath(hostPath string) string { return "Z:" + strings.ReplaceAll(hostPath, "/", `\`) }

// CopyFile copies a file of the host to windowsPath, creating directories as needed, and returns windowsPath.
// Use it to replace a file of C:\windows, since those are links to files that all prefixes share.
func (p *Prefix) CopyFile(t testing.TB, source, windowsPath string) string {
	t.Helper()
	testenv.Must(t, copyFile(source, p.ToHostPath(windowsPath)))
	return windowsPath
}

// Command prepares a Windows program, given by a host's or a Windows path. As with testenv.Setup.Command, it runs
// in a private directory, under which Result.Traces are found, and Wine's own opencl.dll leads to PoCL.
func (p *Prefix) Command(t testing.TB, argv ...string) *testenv.Process {
	t.Helper()
	process := testenv.Setup{Env: p.getEnvironment()}.Command(t, append([]string{filepath.Join(p.installation, "bin", "wine")}, argv...)...)
	process.Setenv("CLTAP_DIR=" + ToWindowsPath(process.TraceDir))
	for _, change := range p.Env {
		process.Setenv(change)
	}
	return process
}

// Run runs a Windows program to its end. Result.Status has only the low 8 bits of the exit code, and the C
// runtime ends lines with "\r\n".
func (p *Prefix) Run(t testing.TB, argv ...string) testenv.Result {
	t.Helper()
	return p.Command(t, argv...).Finish(t)
}

// RunGoTests runs the tests of a package as a Windows program, in the package's directory.
func (p *Prefix) RunGoTests(t testing.TB, packageDirectory string) {
	t.Helper()
	process := p.Command(t, CompileGoTests(t, packageDirectory), "-test.v")
	process.Dir = filepath.Join(testenv.Root(t), packageDirectory)
	if result := process.Finish(t).Succeeded(t); !strings.Contains(result.Stdout, "--- PASS") {
		t.Fatalf("no test of %s ran: %v", packageDirectory, result)
	}
}

// SetRegistryValue creates or replaces a value. The arguments are those of reg add: valueType is such as "REG_DWORD".
func (p *Prefix) SetRegistryValue(t testing.TB, key, name, valueType, data string) {
	t.Helper()
	p.Run(t, "reg", "add", key, "/v", name, "/t", valueType, "/d", data, "/f").Succeeded(t)
}

// DeleteRegistryKey deletes a key with its values and subkeys, if it exists.
func (p *Prefix) DeleteRegistryKey(t testing.TB, key string) {
	t.Helper()
	p.Run(t, "reg", "add", key, "/f").Succeeded(t)
	p.Run(t, "reg", "delete", key, "/f").Succeeded(t)
}

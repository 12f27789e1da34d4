//go:build packaging

package packaging

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// do runs a command with the user's environment, less what an outer make has put there.
func do(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(MAKE|MFLAGS|CLTAP_|DESTDIR)`).MatchString)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, _ := filepath.Glob(pattern)
	if len(matches) != 1 {
		t.Fatalf("want one %s, got %q", pattern, matches)
	}
	return matches[0]
}

func filesUnder(t *testing.T, dir string) string {
	t.Helper()
	return do(t, dir, "find", ".", "!", "-type", "d")
}

// checkInstallation uses an installed cltap as a user would.
func checkInstallation(t *testing.T, prefix string) {
	t.Helper()
	cltap := prefix + "/bin/cltap"
	traced := testenv.Setup{}.Run(t, cltap, "run", "--", "clinfo").Succeeded(t)
	if untraced := (testenv.Setup{}).Run(t, "clinfo"); traced.Stdout != untraced.Stdout {
		t.Errorf("traced: %v\n\nuntraced: %v", traced, untraced)
	}
	shown := testenv.Setup{}.Run(t, cltap, "show", traced.TraceDir).Succeeded(t).Stdout
	inOrder(t, shown, "clGetDeviceInfo", "CL_DEVICE_NAME")
	maps := testenv.Setup{}.Run(t, cltap, "run", "--", "/usr/bin/python3", "-c",
		"import pyopencl; pyopencl.get_platforms(); print(open('/proc/self/maps').read())").Succeeded(t).Stdout
	inOrder(t, maps, prefix+"/lib/libcltap.so")

	inOrder(t, do(t, prefix, "man", "--manpath", "share/man", "cltap-run"), "SYNOPSIS", "--mode", "EXAMPLE")
	if !strings.Contains(read(t, prefix+"/share/bash-completion/completions/cltap"), "__complete") {
		t.Error("the completion script does not ask cltap")
	}
	do(t, prefix, "bash", "-n", "share/bash-completion/completions/cltap")
	inOrder(t, do(t, prefix, cltap, "__complete", "rep"), "report")
	do(t, prefix, "cc", "-fsyntax-only", "-Wall", "-Werror", "include/cltap.h")
	do(t, prefix, "diff", "-r", "share/cltap", testenv.Root(t)+"/packaging/cluster")
	if files := filesUnder(t, prefix); strings.Contains(files, ".icd") {
		t.Errorf("installing must switch nothing on, but there is an .icd file:\n%s", files)
	}
}

// register has the cltap under root add layer.icd to root's own vendors folder, and checks that
// programs are traced from then on.
func register(t *testing.T, root, prefix string) (layer string) {
	t.Helper()
	vendors := root + "/etc/OpenCL/vendors/"
	testenv.Write(t, vendors+"pocl.icd", testenv.PoCL.Path(t)+"\n")
	setup := testenv.Setup{Env: []string{"OCL_ICD_VENDORS=" + vendors}}
	if r := setup.Run(t, "clinfo", "-l").Succeeded(t); len(r.Traces) != 0 {
		t.Fatalf("traced before cltap install: %v", r)
	}
	setup.Run(t, root+prefix+"/bin/cltap", "install", vendors).Succeeded(t)
	if r := setup.Run(t, "clinfo", "-l").Succeeded(t); r.Trace(t).Calls["clGetDeviceIDs"] == 0 {
		t.Fatalf("not traced after cltap install: %v", r)
	}
	return vendors + "layer.icd"
}

func TestInstallFromGit(t *testing.T) {
	dir := t.TempDir()
	do(t, dir, "git", "clone", "--quiet", "file://"+testenv.Root(t), "my clone")
	do(t, dir, "make", "-C", "my clone", "install", "PREFIX="+dir+"/it's a prefix")
	testenv.Must(t, os.RemoveAll(dir+"/my clone"))
	checkInstallation(t, dir+"/it's a prefix")
	testenv.Must(t, os.Rename(dir+"/it's a prefix", dir+"/moved here"))
	checkInstallation(t, dir+"/moved here")
}

func TestUninstallLeavesOnlyTheVendors(t *testing.T) {
	root := t.TempDir()
	do(t, testenv.Root(t), "make", "install", "DESTDIR="+root, "PREFIX=/usr/local")
	register(t, root, "/usr/local")
	do(t, testenv.Root(t), "make", "uninstall", "DESTDIR="+root, "PREFIX=/usr/local")
	if left := filesUnder(t, root); left != "./etc/OpenCL/vendors/pocl.icd\n" {
		t.Errorf("left:\n%s", left)
	}
}

func TestPackages(t *testing.T) {
	do(t, testenv.Root(t), "make", "package")
	dist := testenv.Root(t) + "/build/dist"
	do(t, dist, "sha256sum", "--check", "SHA256SUMS")

	t.Run("deb", func(t *testing.T) {
		root, admin, deb := t.TempDir(), t.TempDir(), only(t, dist+"/*.deb")
		testenv.Write(t, admin+"/status", "")
		testenv.Must(t, os.Mkdir(admin+"/updates", 0o755))
		dpkg := func(args ...string) {
			do(t, root, append([]string{"dpkg", "--instdir=" + root, "--admindir=" + admin, "--log=/dev/null",
				"--force-script-chrootless,not-root,depends,bad-path"}, args...)...)
		}
		inOrder(t, do(t, root, "dpkg-deb", "--field", deb, "Depends"), "libc6 (>= 2.")
		dpkg("--install", deb)
		checkInstallation(t, root+"/usr")
		layer := register(t, root, "/usr")
		dpkg("--install", deb)
		read(t, layer) // An upgrade leaves tracing on.
		dpkg("--remove", "cltap")
		if left := filesUnder(t, root); left != "./etc/OpenCL/vendors/pocl.icd\n" {
			t.Errorf("left:\n%s", left)
		}

		dpkg("--install", deb)
		testenv.Write(t, layer, "/usr/local/lib/libcltap.so\n")
		dpkg("--remove", "cltap")
		read(t, layer) // It belongs to another copy.
	})

	// rpm runs scripts only in a chroot, so the test unpacks the files and runs the script itself.
	t.Run("rpm", func(t *testing.T) {
		root, rpm := t.TempDir(), only(t, dist+"/*.rpm")
		query := []string{"rpm", "--dbpath", t.TempDir(), "--query", "--package", rpm}
		inOrder(t, do(t, root, append(query, "--requires")...), "glibc >= 2.")
		do(t, root, "bash", "-c", `set -o pipefail; rpm2archive - <"$0" | tar -xz`, rpm)
		checkInstallation(t, root+"/usr")
		layer, script := register(t, root, "/usr"), do(t, root, append(query, "--queryformat", "%{PREUN}")...)
		for _, versionsLeft := range []string{"1", "0"} {
			do(t, root, "env", "DPKG_ROOT="+root, "sh", "-c", script, "preun", versionsLeft)
			if _, err := os.Stat(layer); (err == nil) != (versionsLeft == "1") {
				t.Errorf("layer.icd with %s versions left: %v", versionsLeft, err)
			}
		}
	})

	t.Run("zip", func(t *testing.T) {
		archive, err := zip.OpenReader(only(t, dist+"/cltap-*-windows-amd64.zip"))
		testenv.Must(t, err)
		defer archive.Close()
		for _, name := range []string{"cltap.exe", "cltap.dll", "include/cltap.h", "README.md", "docs/windows.md"} {
			if matches, _ := fs.Glob(archive, "cltap-*/"+name); len(matches) != 1 {
				t.Errorf("the zip has %d files named %s, expected 1", len(matches), name)
			}
		}
	})

	t.Run("tarball", func(t *testing.T) {
		dir := t.TempDir()
		do(t, dir, "tar", "-xf", only(t, dist+"/*.tar.gz"))
		checkInstallation(t, only(t, dir+"/*"))
	})
}

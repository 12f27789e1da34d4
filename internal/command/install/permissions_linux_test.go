package install_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestReplaceableLibraryOrExporterIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to give files to another user")
	}
	const isAccepted = ""
	// Each command changes an installation in top/prefix. The result is the path that the error must name.
	for change, expected := range map[string]string{
		"chmod 1777 top":                         isAccepted,
		"chown -R 54001 top vendors":             isAccepted,
		"chmod o+w top/prefix/lib/libcltap.so":   "/libcltap.so has mode",
		"chmod g+w top/prefix/bin/cltap":         "/cltap has mode",
		"chown 54001 top/prefix/lib/libcltap.so": "/libcltap.so belongs to user 54001",
		"chown 54001 top/prefix/bin":             "/bin belongs to user 54001",
		"chmod 777 top":                          "/top has mode 0777",
		"mkdir -m 777 open && mv top/prefix/lib open && ln -s ../../open/lib top/prefix":                              "/open has mode",
		"mkdir -m 777 open && mv top/prefix/lib . && ln -s ../lib open && ln -s $PWD/open/lib top/prefix":             "/open has mode",
		"mkdir -m 1777 open && mv top/prefix/lib open && ln -s ../../open/lib top/prefix":                             "/open/bin does not exist",
		"chmod 1777 top/prefix && mv top/prefix/lib . && ln -s ../../lib top/prefix && chown -h 54001 top/prefix/lib": "/lib belongs to user 54001",
	} {
		directory := t.TempDir()
		vendorsDirectory := vendors(t, directory+"/vendors")
		const copyInstallation = `install -D "$0" top/prefix/bin/cltap && install -D -m 644 "$1" top/prefix/lib/libcltap.so && `
		prepare := exec.Command("sh", "-c", copyInstallation+change, testenv.Cltap(t), testenv.Library(t))
		prepare.Dir = directory
		testenv.Must(t, prepare.Run())
		result := testenv.Setup{}.Run(t, directory+"/top/prefix/bin/cltap", "install", vendorsDirectory)
		_, err := os.Stat(vendorsDirectory + "/layer.icd")
		isInstalled := err == nil
		if isInstalled != (expected == isAccepted) || isInstalled != (result.Status == 0) || !strings.Contains(result.Stderr, expected) {
			t.Errorf("after %s, expected %q: %v", change, expected, result)
		}
		testenv.Must(t, os.RemoveAll(directory+"/top"))
	}
}

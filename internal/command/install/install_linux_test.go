package install_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func cltap(t *testing.T, env []string, args ...string) testenv.Result {
	t.Helper()
	return testenv.Setup{Env: env}.Run(t, append([]string{testenv.Cltap(t)}, args...)...)
}

// snapshot describes all that is below a folder.
func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		files[path] = entry.Type().String() + string(content)
		return err
	}))
	return files
}

func vendors(t *testing.T, dir string) string {
	testenv.Write(t, dir+"/pocl.icd", testenv.PoCL.Path(t)+"\n")
	testenv.Write(t, dir+"/rusticl.icd", testenv.Rusticl.Path(t))
	return dir
}

func TestInstallTracesAndUninstallLeavesNothing(t *testing.T) {
	dir := vendors(t, t.TempDir())
	before := snapshot(t, dir)
	program := func() testenv.Result {
		return testenv.Setup{Env: []string{"OCL_ICD_VENDORS=" + dir}}.Run(t, testenv.Example(t, "device_query")).Succeeded(t)
	}
	untraced := program()
	for range 2 {
		if result := cltap(t, nil, "install", dir).Succeeded(t); !strings.Contains(result.Stdout, "Portable Computing Language") || result.Traces != nil {
			t.Errorf("%s, with the traces %s", result, result.Traces)
		}
	}
	if stat, err := os.Stat(dir + "/layer.icd"); err != nil || stat.Mode() != 0o644 {
		t.Errorf("layer.icd: %v, %v", stat, err)
	}
	if program().Like(t, untraced).Trace(t).Total == 0 {
		t.Error("no call was traced")
	}
	for _, want := range []string{"Removed", "There is no"} {
		if result := cltap(t, nil, "uninstall", dir).Succeeded(t); !strings.HasPrefix(result.Stdout, want) {
			t.Error(result)
		}
	}
	if after := snapshot(t, dir); !maps.Equal(before, after) {
		t.Errorf("the folder was %q, and is %q", before, after)
	}
}

func TestCondaPrefix(t *testing.T) {
	prefix := t.TempDir()
	testenv.Write(t, prefix+"/conda-meta/history", "")
	testenv.Must(t, os.Symlink(filepath.Dir(testenv.CondaLoader.Path(t)), prefix+"/lib"))
	file := vendors(t, prefix+"/etc/OpenCL/vendors") + "/layer.icd"
	result := cltap(t, []string{"CONDA_PREFIX=" + prefix}, "install", "--conda").Succeeded(t)
	if _, err := os.Stat(file); err != nil || !strings.Contains(result.Stdout, prefix+"/lib/libOpenCL.so.1 lists Portable") {
		t.Errorf("%v: %s", err, result)
	}
	cltap(t, nil, "uninstall", prefix).Succeeded(t)
	if _, err := os.Stat(file); err == nil {
		t.Error("layer.icd is still there")
	}
	if result := cltap(t, nil, "install", "--conda"); result.Status != 1 || !strings.Contains(result.Stderr, "CONDA_PREFIX") {
		t.Error(result)
	}
}

func TestNewFolder(t *testing.T) {
	dir := t.TempDir() + "/new/vendors"
	cltap(t, nil, "install", dir).Succeeded(t)
	cltap(t, nil, "uninstall", dir).Succeeded(t)
	if names, err := os.ReadDir(dir); err != nil || len(names) != 0 {
		t.Errorf("%v, %v", names, err)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	// A driver that has a platform only while layer.icd is there, or only while it is not.
	fussy := func(dir, condition string) {
		testenv.Write(t, dir+"/fussy.icd", testenv.Compile(t, "../doctor/testdata/driver.c", "-shared", `-DFAULT="`+condition+`"`))
	}
	for name, c := range map[string]struct {
		verb, want string
		prepare    func(dir string)
	}{
		"a platform goes": {"install", "undone", func(dir string) { fussy(dir, "fails-with-file") }},
		"a device goes": {"uninstall", "undone", func(dir string) {
			fussy(dir, "")
			testenv.Write(t, dir+"/layer.icd", testenv.Library(t)+"\n")
		}},
		"install over another's":  {"install", "not cltap's", func(dir string) { testenv.Write(t, dir+"/layer.icd", "libother.so\n") }},
		"uninstall of another's":  {"uninstall", "not cltap's", func(dir string) { testenv.Write(t, dir+"/layer.icd", "libother.so\n") }},
		"a folder under its name": {"install", "not a regular file", func(dir string) { testenv.Write(t, dir+"/layer.icd/file", "") }},
	} {
		dir := vendors(t, t.TempDir())
		c.prepare(dir)
		before := snapshot(t, dir)
		result := cltap(t, []string{"NODES=" + dir + "/layer.icd"}, c.verb, dir)
		if after := snapshot(t, dir); result.Status != 1 || !strings.Contains(result.Stderr, c.want) || !maps.Equal(before, after) {
			t.Errorf("%s: %s\nthe folder was %q, and is %q", name, result, before, after)
		}
	}
}

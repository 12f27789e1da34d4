package packaging

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// machine runs a script with nothing on PATH but basic tools and the given stand-ins, each of which
// prints its command line first.
func machine(t *testing.T, tools map[string]string, env []string, script string, args ...string) testenv.Result {
	t.Helper()
	bin := t.TempDir()
	for _, name := range []string{"bash", "dirname", "env", "mktemp", "rm"} {
		path, err := exec.LookPath(name)
		testenv.Must(t, err)
		testenv.Must(t, os.Symlink(path, bin+"/"+name))
	}
	for name, body := range tools {
		testenv.Must(t, os.Chmod(testenv.Write(t, bin+"/"+name, "#!/bin/sh\necho \"ran "+name+" $*\" >&2\n"+body+"\n"), 0o755))
	}
	return testenv.Setup{Env: append(env, "PATH="+bin)}.Run(t, append([]string{testenv.Root(t) + "/scripts/" + script}, args...)...)
}

func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest, found := text, false
	for _, part := range parts {
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("want %q in this order in:\n%s", parts, text)
		}
	}
}

const onlyClinfo = `[ "$4" = clinfo ] && echo installed`

func TestSetupSaysWhatItInstalls(t *testing.T) {
	tools := map[string]string{"id": "echo 0", "dpkg-query": onlyClinfo, "apt-get": ""}
	r := machine(t, tools, nil, "setup.sh", "apt", "clinfo", "clpeak", "piglit")
	r.Succeeded(t)
	inOrder(t, r.Stderr, "installing the missing packages: clpeak piglit\n", "ran apt-get update", "ran apt-get install", "recommends clpeak piglit\n")

	if r = machine(t, tools, nil, "setup.sh", "apt", "clinfo"); r.Status != 0 || r.Stderr != "" {
		t.Errorf("nothing is missing, but: %v", r)
	}
}

func TestSetupPrintsTheCommandThatItCannotRun(t *testing.T) {
	for name, sudo := range map[string]string{"sudo": "exit 1", "no-sudo": ""} {
		r := machine(t, map[string]string{"id": "echo 1000", "dpkg-query": onlyClinfo, "apt-get": "", name: sudo}, nil, "setup.sh", "apt", "clpeak")
		inOrder(t, r.Stderr, "sudo apt-get install --no-install-recommends clpeak\n")
		if r.Status != 1 || strings.Contains(r.Stderr, "ran apt-get") {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestDemoInstallsALoaderAndThenADriver(t *testing.T) {
	// The compiler works once something has been installed, and what it builds finds no device.
	tools := map[string]string{"id": "echo 0", "dpkg-query": onlyClinfo, "apt-get": ": >installed", "cc": "[ -e installed ]"}
	r := machine(t, tools, nil, "setup.sh", "demo")
	r.Succeeded(t)
	inOrder(t, r.Stderr, "packages: ocl-icd-opencl-dev opencl-c-headers", "ran apt-get install", "packages: pocl-opencl-icd", "ran apt-get install")
}

func TestOnlyUsersMayGoWithoutConda(t *testing.T) {
	tools := map[string]string{"go": `echo "conda=$CLTAP_TEST_CONDA" >&2`}
	r := machine(t, tools, []string{"CLTAP_TEST_BUILD=build"}, "test.sh", "./...")
	r.Succeeded(t)
	inOrder(t, r.Stderr, "ran go test", "conda=none", "were skipped")

	if r = machine(t, tools, []string{"CLTAP_TEST_BUILD=build", "CI=true"}, "test.sh"); r.Status == 0 || strings.Contains(r.Stderr, "ran go") {
		t.Errorf("CI went on without a conda client: %v", r)
	}

	tools["mamba"], tools["go"] = "", tools["go"]+"; exit 7"
	r = machine(t, tools, []string{"CLTAP_TEST_BUILD=build"}, "test.sh")
	inOrder(t, r.Stderr, "installing from conda-forge", "ran mamba create", "conda=build/conda")
	if r.Status != 7 {
		t.Errorf("the status of go test was lost: %v", r)
	}
}

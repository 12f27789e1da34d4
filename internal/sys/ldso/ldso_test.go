package ldso

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestDependenciesAgreeWithLdd(t *testing.T) {
	search := New("/", "")
	for _, driver := range []testenv.Driver{testenv.PoCL, testenv.Rusticl} {
		output, err := exec.Command("env", "-u", "LD_LIBRARY_PATH", "ldd", driver.Path(t)).Output()
		testenv.Must(t, err)
		got := map[string]string{}
		for _, found := range search.Dependencies(search.Open(driver.Path(t))) {
			got[found.Name] = found.Path
		}
		lines := regexp.MustCompile(`(\S+) => (\S+)`).FindAllStringSubmatch(string(output), -1)
		for _, line := range lines {
			if got[line[1]] != line[2] {
				t.Errorf("%s: got %q, and ldd %s", line[1], got[line[1]], line[2])
			}
		}
		if len(lines) < 5 {
			t.Errorf("ldd printed %s", output)
		}
	}
}

// The search and the log are two ways to the same answer.
func TestSearchAgreesWithLog(t *testing.T) {
	dirs := map[Source]string{RPath: t.TempDir(), LibraryPath: t.TempDir()}
	for _, dir := range dirs {
		testenv.Must(t, exec.Command("cp", testenv.SystemLoader.Path(t), dir+"/libOpenCL.so.1").Run())
	}
	for _, c := range []struct {
		tags, libraryPath string
		want              Source
	}{
		{"", "", Cache}, {"", dirs[LibraryPath], LibraryPath},
		{"disable", dirs[LibraryPath], RPath}, {"enable", dirs[LibraryPath], LibraryPath}, {"enable", "", RunPath},
	} {
		program := filepath.Join(t.TempDir(), "app")
		cc := exec.Command("cc", "-xc", "-", "-o", program, "-Wl,--no-as-needed", "-lOpenCL")
		if cc.Stdin = strings.NewReader("int main(void) { return 0; }"); c.tags != "" {
			cc.Args = append(cc.Args, "-Wl,--"+c.tags+"-new-dtags,-rpath,$ORIGIN/../"+filepath.Base(dirs[RPath]))
		}
		testenv.Must(t, cc.Run())
		run := exec.Command(program)
		run.Env = []string{"LD_LIBRARY_PATH=" + c.libraryPath, "LD_DEBUG=" + LogVariables("")["LD_DEBUG"]}
		log, err := run.CombinedOutput()
		testenv.Must(t, err)

		search := New("/", c.libraryPath)
		reasoned, logged := search.Find("libOpenCL.so.1", search.Open(program)), ReadLog(strings.NewReader(string(log)))[0]
		if logged.Path = filepath.Clean(logged.Path); reasoned != logged || logged.Source != c.want {
			t.Errorf("want %s; the search gives %+v, and the log %+v", c.want, reasoned, logged)
		}
	}
}

func FuzzParsers(f *testing.F) {
	cache, err := os.ReadFile("/etc/ld.so.cache")
	testenv.Must(f, err)
	f.Add(cache[:200])
	f.Add([]byte("  1:\tfile=a [0];  needed by b [0]\n  1:\t  trying file=/a\n  1:\tfile=a [0];  generating link map\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n := len(parseCache(data)) + len(ReadLog(strings.NewReader(string(data)))); n > len(data)/10 {
			t.Errorf("%d entries from %d bytes", n, len(data))
		}
	})
}

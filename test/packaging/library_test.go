// Package packaging tests what users install. The tests that build packages or cross-compile are
// behind the tag packaging; make test-slow runs them.
package packaging

import (
	"debug/elf"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/config"
	"cltap/internal/testenv"
	"cltap/trace"
)

// What loaders look for in a driver and in a layer.
var entryPoints = []string{
	"clGetExtensionFunctionAddress", "clIcdGetPlatformIDsKHR",
	"clGetLayerInfo", "clInitLayer", "clInitLayerWithProperties", "clDeinitLayer",
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func openELF(t *testing.T, path string) (*elf.File, []elf.Symbol) {
	t.Helper()
	file, err := elf.Open(path)
	testenv.Must(t, err)
	t.Cleanup(func() { file.Close() })
	symbols, err := file.DynamicSymbols()
	testenv.Must(t, err)
	return file, symbols
}

func checkExports(t *testing.T, library string) {
	header := read(t, testenv.Root(t)+"/include/cltap.h")
	_, symbols := openELF(t, library)
	var exported []string
	for _, s := range symbols {
		if s.Section == elf.SHN_UNDEF || elf.ST_BIND(s.Info) == elf.STB_LOCAL {
			continue
		}
		exported = append(exported, s.Name)
		inHeader := strings.HasPrefix(s.Name, "cltap") && regexp.MustCompile(`\b`+s.Name+`\b`).MatchString(header)
		if !inHeader && !slices.Contains(entryPoints, s.Name) {
			t.Errorf("the library exports %s", s.Name)
		}
	}
	if !slices.Contains(exported, "clGetExtensionFunctionAddress") || !slices.Contains(exported, "clInitLayer") {
		t.Errorf("loaders cannot use a library that exports only %v", exported)
	}
}

// checkNeeds holds a file to the C library, in the oldest version that the manual states.
func checkNeeds(t *testing.T, path string) {
	stated := regexp.MustCompile(`glibc 2\.(\d+) or newer`).FindStringSubmatch(read(t, testenv.Root(t)+"/docs/packaging.md"))
	if stated == nil {
		t.Fatal("docs/packaging.md states no oldest glibc")
	}
	oldest, _ := strconv.Atoi(stated[1])
	file, symbols := openELF(t, path)
	needed, err := file.ImportedLibraries()
	testenv.Must(t, err)
	for _, name := range needed {
		if !regexp.MustCompile(`^(libc|libdl|libpthread|ld-linux[\w-]*)\.so\.\d$`).MatchString(name) {
			t.Errorf("%s needs %s", path, name)
		}
	}
	for _, s := range symbols {
		var minor int
		if _, err := fmt.Sscanf(s.Version, "GLIBC_2.%d", &minor); s.Version != "" && (err != nil || minor > oldest) {
			t.Errorf("%s needs %s of %s", path, s.Name, s.Version)
		}
	}
}

func TestLibraryExportsOnlyItsInterface(t *testing.T) { checkExports(t, testenv.Library(t)) }

func TestOnlyLibcIsNeeded(t *testing.T) {
	checkNeeds(t, testenv.Library(t))
	checkNeeds(t, testenv.Cltap(t))
}

func TestVersion(t *testing.T) {
	got := testenv.Setup{}.Run(t, testenv.Reader(t), "--version").Succeeded(t).Stdout
	if want := fmt.Sprintf("cltap version %s, trace format %d\n", config.Version, trace.Version); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !strings.Contains(read(t, testenv.Root(t)+"/CHANGELOG.md"), "\n## "+config.Version+"\n") {
		t.Errorf("CHANGELOG.md has no section for %s", config.Version)
	}
}

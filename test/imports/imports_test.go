// Package imports checks the structure of the source tree, which docs/design.md describes.
package imports

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers lists the product's directories from the top down. A package may import its own layer and those below.
var layers = [][]string{
	{"cmd"},
	{"internal/command", "internal/view"},
	{"exporters"},
	{"internal/analysis"},
	{"shim", "layer", "instrument"},
	{"trace"},
	{
		"internal/config", "internal/container", "internal/opencl", "internal/otelenv", "internal/sys", "internal/text",
		"internal/tracedir", "trace/format",
	},
}

// developmentDirectories may import anything, and the product imports none of them.
var developmentDirectories = []string{
	"examples", "internal/config/gendocs", "internal/testenv", "internal/tools", "test", "trace/tracetest",
}

func isInside(path string, directories []string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool {
		return strings.HasPrefix(path+"/", "cltap/"+directory+"/")
	})
}

// findLayer returns the index of the lowest layer that holds a package, or -1.
func findLayer(path string) int {
	for index, directories := range slices.Backward(layers) {
		if isInside(path, directories) {
			return index
		}
	}
	return -1
}

// checkImport returns why an import is not allowed, or "".
func checkImport(importer, imported string) string {
	switch {
	case isInside(importer, developmentDirectories) || !strings.HasPrefix(imported, "cltap/"):
		return ""
	case isInside(imported, developmentDirectories):
		return "is not part of the product"
	case findLayer(imported) < findLayer(importer):
		return "is in a higher layer"
	}
	return ""
}

// dependOnSources opens the product's directories. The test cache notices what a test opens, but not what a
// subprocess reads.
func dependOnSources(t *testing.T) {
	t.Helper()
	for _, directory := range slices.Concat(layers...) {
		root, _, _ := strings.Cut(directory, "/")
		visit := func(_ string, _ fs.DirEntry, err error) error { return err }
		if err := filepath.WalkDir(filepath.Join("../..", root), visit); err != nil {
			t.Fatal(err)
		}
	}
}

func runGo(t *testing.T, env []string, args ...string) string {
	t.Helper()
	dependOnSources(t)
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Env = "../..", append(os.Environ(), env...)
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return string(output)
}

func TestImportsPointDown(t *testing.T) {
	listing := runGo(t, nil, "list", "-e", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	if !strings.Contains(listing, "cltap/internal/analysis/model ") {
		t.Fatalf("go list omits the model:\n%s", listing)
	}
	for line := range strings.Lines(listing) {
		paths := strings.Fields(line)
		if findLayer(paths[0]) < 0 && !isInside(paths[0], developmentDirectories) {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if reason := checkImport(paths[0], imported); reason != "" {
				t.Errorf("%s imports %s, which %s", paths[0], imported, reason)
			}
		}
	}
}

func TestWrongImportsAreDetected(t *testing.T) {
	for importer, imported := range map[string]string{
		"cltap/exporters/chrome":         "cltap/internal/view/show",
		"cltap/internal/analysis/report": "cltap/exporters/metrics",
		"cltap/shim":                     "cltap/internal/analysis/model",
		"cltap/internal/text":            "cltap/trace",
		"cltap/cmd/cltap":                "cltap/trace/tracetest",
	} {
		if checkImport(importer, imported) == "" {
			t.Errorf("%s may import %s", importer, imported)
		}
	}
}

func TestCommandCompilesForWindows(t *testing.T) {
	runGo(t, []string{"GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0"}, "build", "-trimpath", "-o", os.DevNull, "./cmd/cltap")
}

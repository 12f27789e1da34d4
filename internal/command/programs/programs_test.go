package programs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestRunSavesProgramsOnlyWhenAsked(t *testing.T) {
	pipeline := testenv.Example(t, "pipeline")
	asked := testenv.Setup{}.Run(t, testenv.Cltap(t), "run", "--save-programs", "--", pipeline).Succeeded(t)
	for name, want := range map[string]string{"source.cl": "kernel void blur", "options.txt": "-DWIDTH=1024", "binary-0.bin": "poclbin"} {
		found, _ := filepath.Glob(filepath.Join(asked.TraceDir, "programs", "pipeline-*-build-1", name))
		if len(found) != 1 {
			t.Fatalf("%s: found %v\n%s", name, found, asked)
		}
		if content, _ := os.ReadFile(found[0]); !strings.Contains(string(content), want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}

	plain := testenv.Setup{}.Run(t, testenv.Cltap(t), "run", "--", pipeline).Succeeded(t)
	content, err := os.ReadFile(plain.Traces[0])
	testenv.Must(t, err)
	if strings.Contains(string(content), "kernel void blur") {
		t.Error("a trace holds program source by default")
	}
}

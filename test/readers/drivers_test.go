package readers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/analysis/report"
	"cltap/internal/command/programs"
	"cltap/internal/testenv"
	"cltap/internal/view/show"
)

const describedLaunch = "scale(data=mem#1, gain=0.5, mask=(1, 255), pair=<010000000200000003000000>, scratch=local[32])"

func compileKernelsProgram(t *testing.T) string {
	return testenv.Compile(t, "testdata/kernels.c", "-lOpenCL")
}

func findScaleKernel(t *testing.T, path string) report.Work {
	kernels := buildReport(t, path).Kernels
	index := slices.IndexFunc(kernels, func(k report.Work) bool { return k.Name == "scale" })
	if index < 0 {
		t.Fatalf("the kernels are %+v, expected scale among them", kernels)
	}
	return kernels[index]
}

func TestDriversDescribeKernelsUnnoticed(t *testing.T) {
	executable := compileKernelsProgram(t)
	for _, driver := range testenv.Drivers() {
		t.Run(driver.Name(), func(t *testing.T) {
			t.Parallel()
			setup := testenv.Setup{Drivers: []testenv.Driver{driver}}
			untraced := setup.Run(t, executable).Succeeded(t)
			setup.Attach = testenv.Beside
			path := setup.Run(t, executable).Like(t, untraced).Traces[0]

			launches := listLaunches(t, path, show.Options{})
			assertEqual(t, "launch", launches[len(launches)-1], describedLaunch)
			assertContains(t, launches[0], "clear(data=mem#1)") // Its program was built without -cl-kernel-arg-info.
			scale := findScaleKernel(t, path)
			assertEqual(t, "origin", scale.Origin, report.Origin{From: "source", Options: "-cl-kernel-arg-info"})
			if len(scale.Resources) != 1 || *scale.Resources[0].LocalMemory < 256 || *scale.Resources[0].PreferredMultiple < 1 {
				t.Errorf("resources %+v, expected at least 256 bytes of local memory and a multiple", scale.Resources)
			}
		})
	}
}

func TestWrappedTraceKeepsDescriptions(t *testing.T) {
	t.Parallel()
	setup, executable := testenv.Setup{Attach: testenv.Beside}, compileKernelsProgram(t)
	whole := findScaleKernel(t, setup.Run(t, executable).Succeeded(t).Traces[0])
	setup.Env = []string{"CLTAP_TRACE_LIMIT=1M"}
	path := setup.Run(t, executable, "10000").Succeeded(t).Traces[0]
	if r := buildReport(t, path); r.Processes[0].Wrap == nil || len(r.Builds) > 0 {
		t.Fatal("the trace still has its builds, expected the size limit to retire them")
	}
	wrapped, launches := findScaleKernel(t, path), listLaunches(t, path, show.Options{})
	assertEqual(t, "launch", launches[len(launches)-1], describedLaunch)
	assertEqual(t, "program", wrapped.Program, whole.Program)
	assertEqual(t, "origin", wrapped.Origin, whole.Origin)
	assertEqual(t, "resources", wrapped.Resources, whole.Resources)
}

func TestSavedProgramGivesAKernelsLine(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_SAVE_PROGRAMS=1"}}
	path := setup.Run(t, compileKernelsProgram(t)).Succeeded(t).Traces[0]
	_, err := programs.Save(filepath.Join(filepath.Dir(path), programs.Directory), []string{path})
	testenv.Must(t, err)
	scale := findScaleKernel(t, path)
	source, err := os.ReadFile(scale.File)
	testenv.Must(t, err)
	assertEqual(t, "line", scale.Line, 4)
	assertContains(t, strings.Split(string(source), "\n")[3], "kernel void scale(global")
	assertContains(t, formatReport(t, path), "-build-3/source.cl:4")
}

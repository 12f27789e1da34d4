//go:build wine

package library

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
	"cltap/trace"
)

func TestRecording(t *testing.T) {
	t.Parallel()
	m := newHazardMachine(t)
	for _, mode := range attachModes {
		m.setMode(t, mode)
		t.Run(string(mode)+"/stacks", func(t *testing.T) { checkStacks(t, m) })
		t.Run(string(mode)+"/termination", func(t *testing.T) {
			if recorded := m.runProgram(t, "terminate").Trace(t); !slices.Equal(recorded.Unfinished, []string{"clFlush"}) {
				t.Errorf("unfinished calls %q, expected clFlush", recorded.Unfinished)
			}
		})
	}
	t.Run("paths", func(t *testing.T) { checkPaths(t, m) })
	m.setMode(t, wine.Layer)
	t.Run("size limit", func(t *testing.T) { checkSizeLimit(t, m) })
	t.Run("default directory", func(t *testing.T) { checkDefaultDirectory(t, m) })
	t.Run("unusable directory", func(t *testing.T) { checkUnusableDirectory(t, m) })
	t.Run("exporter", func(t *testing.T) { checkExporter(t, m) })
}

// The program prints the offset of one frame of each stack.
func checkStacks(t *testing.T, m *machine) {
	result := m.runProgram(t, "call-sites").Succeeded(t)
	expected := strings.Fields(result.Stdout)
	var stacks []*trace.Stack
	result.Trace(t, func(event trace.Event) {
		if call, ok := event.(*trace.Call); ok && call.Function.Name == "clEnqueueWriteBuffer" {
			stacks = append(stacks, call.GetStack())
		}
	})
	if len(stacks) != 4 || len(expected) != 4 || slices.Contains(stacks, nil) {
		t.Fatalf("expected 4 stacks, got %v: %v", stacks, result)
	}
	for i, stack := range stacks {
		var frames []string
		for _, frame := range stack.Native {
			frames = append(frames, fmt.Sprintf("%s+%#x", frame.Module.Path, frame.Address))
		}
		isWhole := !stack.IsTruncated && strings.Contains(frames[len(frames)-1], "ntdll.dll")
		if !isWhole || !slices.Contains(frames, m.program+"+"+expected[i]) || slices.Contains(frames, m.program+"+"+expected[i^1]) {
			t.Errorf("stack %d is %q (truncated: %t), expected a whole one through %s", i, frames, stack.IsTruncated, expected[i])
		}
	}
}

// The trace directory's path is also longer than MAX_PATH.
func checkPaths(t *testing.T, m *machine) {
	const directory = `C:\Größe und 測試`
	launcher := m.CopyFile(t, m.ToHostPath(wine.ProductDirectory+`\launcher.exe`), directory+`\launcher.exe`)
	m.CopyFile(t, wine.FindProduct(t, "cltap.dll"), directory+`\cltap.dll`)
	m.CopyFile(t, wine.FindLoader(t), directory+`\OpenCL.dll`)
	program := m.CopyFile(t, m.ToHostPath(m.program), directory+`\Prüfung 測試.exe`)
	process := m.Command(t, launcher, program, "stacks")
	traceDirectory := filepath.Join(process.Home, "Spuren 測試", strings.Repeat("ä", 100), strings.Repeat("x", 200))
	process.Setenv("CLTAP_DIR=" + wine.ToWindowsPath(traceDirectory))
	result := process.Finish(t).Succeeded(t)
	recorded := result.Trace(t)
	if filepath.Dir(result.Traces[0]) != traceDirectory || result.Stderr != "" {
		t.Errorf("expected a trace in %s: %v", traceDirectory, result)
	}
	if recorded.Process.Name != "Prüfung 測試" || recorded.Process.Executable != program {
		t.Errorf("process %+v, expected the program %s", recorded.Process, program)
	}
	if loader := recorded.Notes[0].Attach.Loader; loader != directory+`\OpenCL.dll` {
		t.Errorf("loader %s, expected one in %s", loader, directory)
	}
}

// Under this limit a slot is 4 KiB, so most views start before their slots. Exited threads pass their streams on.
func checkSizeLimit(t *testing.T, m *machine) {
	const limit, threadCount, callsPerThread = 1 << 20, 200, 2000
	process := m.prepareProgram(t, "threads", fmt.Sprint(callsPerThread))
	process.Setenv("CLTAP_TRACE_LIMIT=" + fmt.Sprint(limit))
	result := process.Finish(t).Succeeded(t)
	recorded := result.Trace(t)
	const expectedCount = threadCount*callsPerThread + 4
	losses := recorded.Losses
	if losses.Retired == 0 || losses.Dropped != 0 || recorded.Total+int(losses.Retired) != expectedCount {
		t.Errorf("%d calls and the losses %+v, expected %d calls of which some are retired", recorded.Total, losses, expectedCount)
	}
	if info, err := os.Stat(result.Traces[0]); err != nil || info.Size() > limit {
		t.Errorf("the trace is missing or larger than %d bytes: %v, %v", limit, info, err)
	}
}

func checkDefaultDirectory(t *testing.T, m *machine) {
	runWithLimit := func() []string {
		process := m.prepareProgram(t, "terminate")
		process.Setenv("CLTAP_DIR")
		process.Setenv("CLTAP_FOLDER_LIMIT=1K")
		if result := process.Finish(t); result.Stderr != "" {
			t.Errorf("expected no warning: %v", result)
		}
		paths, err := filepath.Glob(m.ToHostPath(`C:\users\*\AppData\Local\cltap\traces\program-*.cltap`))
		testenv.Must(t, err)
		return paths
	}
	first := runWithLimit()
	runWithLimit() // Pruning keeps the newest trace.
	if third := runWithLimit(); len(first) != 1 || len(third) != 2 || slices.Contains(third, first[0]) {
		t.Errorf("traces %q and then %q, expected the third run to remove the first trace", first, third)
	}
}

func checkUnusableDirectory(t *testing.T, m *machine) {
	process := m.prepareProgram(t, "stacks")
	process.Setenv(`CLTAP_DIR=` + m.program + `\traces`)
	result := process.Finish(t).Succeeded(t)
	if !strings.HasPrefix(result.Stderr, "cltap: not tracing: ") || strings.Count(result.Stdout, "status 0") != 7 {
		t.Errorf("expected a warning, and the program's usual output: %v", result)
	}
}

// One span arrives while the program waits, and another after it has exited.
func checkExporter(t *testing.T, m *machine) {
	requests := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		requests <- string(body)
	}))
	defer server.Close()
	waitForSpan := func(name string) {
		for timeout := time.After(time.Minute); ; {
			select {
			case body := <-requests:
				if strings.Contains(body, name) {
					return
				}
			case <-timeout:
				t.Fatalf("no span %s arrived within a minute", name)
			}
		}
	}
	process := m.prepareProgram(t, "wait")
	process.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + server.URL + "/v1/traces")
	process.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION=none")
	process.Setenv("OTEL_METRICS_EXPORTER=none")
	process.Stdin = nil
	input, err := process.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, process.Start())
	waitForSpan("clFlush")
	testenv.Must(t, input.Close())
	if result := process.Finish(t).Succeeded(t); result.Stderr != "" {
		t.Errorf("expected no warning: %v", result)
	}
	waitForSpan("clFinish")
}

// Package stacks tests the call stacks that the library records.
package stacks

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
)

// readStacksBySize returns the stack of each call that created a buffer or failed, by its size argument.
func readStacksBySize(t *testing.T, result testenv.Result) map[uint64]*trace.Stack {
	t.Helper()
	stacks := map[uint64]*trace.Stack{}
	for _, path := range result.Traces {
		testenv.Read(t, path, func(event trace.Event) {
			call, isCall := event.(*trace.Call)
			if isCall && !call.Discovery && (call.Function.Name == "clCreateBuffer" || call.Status != 0) {
				stacks[call.ArgAt(call.Function.FindParam("size", "param_value_size")).Uint()] = call.GetStack()
			}
		})
	}
	return stacks
}

// compilePlugins returns libraries of one size with names of their own, with and without build ids.
func compilePlugins(t *testing.T) (paths []string) {
	t.Helper()
	directory := t.TempDir()
	for index, flags := range []string{
		"-DFRAME_SIZE=16", "-DFRAME_SIZE=16", "-DFRAME_SIZE=96",
		"-DFRAME_SIZE=16 -Wl,--build-id=none", "-DFRAME_SIZE=96 -Wl,--build-id=none",
	} {
		library := testenv.Compile(t, "testdata/plugin.c",
			append(strings.Fields(flags), "-shared", "-O2", fmt.Sprint("-DIDENTITY=", index))...)
		paths = append(paths, filepath.Join(directory, fmt.Sprintf("plugin%d.so", index)))
		testenv.Must(t, os.Symlink(library, paths[index]))
	}
	return paths
}

// matchesBacktrace compares frames with walk.c's output. backtrace() gives the address after a call, and the
// address of an instruction that a signal interrupted.
func matchesBacktrace(frames []trace.NativeFrame, expected []string) bool {
	return slices.EqualFunc(frames, expected, func(frame trace.NativeFrame, text string) bool {
		name, digits, _ := strings.Cut(text, ":")
		address, err := strconv.ParseUint(digits, 16, 64)
		return err == nil && frame.Module != nil && filepath.Base(frame.Module.Path) == name &&
			(address == frame.Address+1 || address == frame.Address && name == "libc.so.6")
	})
}

func formatFrames(frames []trace.NativeFrame) (texts []string) {
	for _, frame := range frames {
		name := "?"
		if frame.Module != nil {
			name = filepath.Base(frame.Module.Path)
		}
		texts = append(texts, fmt.Sprintf("%s:%x", name, frame.Address))
	}
	return texts
}

func TestStacksEqualBacktrace(t *testing.T) {
	const pathCount = 2000
	plugins := compilePlugins(t)
	compilerFlags := []string{"-O2", "-O0", "-O2 -fno-omit-frame-pointer", "-O3 -no-pie -fexceptions"}
	for index, mode := range testenv.AttachModes() {
		flags := compilerFlags[index%len(compilerFlags)]
		t.Run(mode.Name+" "+flags, func(t *testing.T) {
			t.Parallel()
			program := testenv.Compile(t, "testdata/walk.c", append(strings.Fields(flags), "-lOpenCL", "-ldl")...)
			arguments := append([]string{program, strconv.Itoa(index + 1), strconv.Itoa(pathCount)}, plugins...)
			result := mode.Run(t, arguments...).Succeeded(t)
			stacks := readStacksBySize(t, result)
			lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
			if len(lines) != pathCount || len(result.Traces) < 2 {
				t.Fatalf("got %d paths in %d traces, expected %d in several", len(lines), len(result.Traces), pathCount)
			}
			for lineIndex, line := range lines {
				stack := stacks[uint64(lineIndex+1)]
				if stack == nil {
					t.Fatalf("path %d has no stack", lineIndex+1)
				}
				innermost := slices.IndexFunc(stack.Native, func(frame trace.NativeFrame) bool {
					return frame.Module == nil || !strings.HasPrefix(filepath.Base(frame.Module.Path), "libOpenCL")
				})
				if innermost < 0 || !matchesBacktrace(stack.Native[innermost+1:], strings.Fields(line)[1:]) {
					t.Fatalf("got %v\nexpected the loader, call_opencl and then the frames of path %s",
						formatFrames(stack.Native), line)
				}
			}
		})
	}
}

// runHazard returns the stack of each of the program's clCreateUserEvent calls.
func runHazard(t *testing.T, setup testenv.Setup, name string, count int) (testenv.Result, []*trace.Stack) {
	t.Helper()
	program := testenv.Compile(t, "testdata/hazards.c", "-O2", "-lOpenCL")
	result := setup.Run(t, program, name, strconv.Itoa(count)).Succeeded(t)
	var stacks []*trace.Stack
	result.Trace(t, func(event trace.Event) {
		if call, isCall := event.(*trace.Call); isCall && call.Function.Name == "clCreateUserEvent" {
			stacks = append(stacks, call.GetStack())
		}
	})
	return result, stacks
}

func TestStackThatCannotBeFollowedIsTruncated(t *testing.T) {
	for name, count := range map[string]int{"damaged": 20_000, "unmapped": 4, "deep": 1000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, stacks := runHazard(t, testenv.Setup{Attach: testenv.Beside}, name, count)
			truncatedCount := 0
			for _, stack := range stacks {
				if stack == nil || len(stack.Native) < 2 {
					t.Fatalf("got the stack %+v, expected at least the intact frames", stack)
				} else if stack.IsTruncated {
					truncatedCount++
				}
			}
			// A damaged frame can by chance lead to a frame that ends the stack.
			if truncatedCount <= len(stacks)*3/4 {
				t.Errorf("%d of %d stacks are marked as truncated", truncatedCount, len(stacks))
			}
		})
	}
}

func TestWholeStackNamesItsModules(t *testing.T) {
	_, stacks := runHazard(t, testenv.Setup{Attach: testenv.Beside}, "deep", 3)
	if stacks[0].IsTruncated {
		t.Errorf("the stack %v is marked as truncated", formatFrames(stacks[0].Native))
	}
	for _, frame := range stacks[0].Native {
		file, err := elf.Open(frame.Module.Path)
		testenv.Must(t, err)
		note, err := file.Section(".note.gnu.build-id").Data()
		testenv.Must(t, err)
		testenv.Must(t, file.Close())
		status, err := os.Stat(frame.Module.Path)
		testenv.Must(t, err)
		const noteHeaderSize = 16
		expected := trace.Module{
			Path: frame.Module.Path, BuildID: hex.EncodeToString(note[noteHeaderSize:]),
			FileSize: status.Size(), ModificationTime: status.ModTime().UnixNano(),
		}
		if *frame.Module != expected {
			t.Errorf("got %+v, expected %+v", *frame.Module, expected)
		}
	}
}

func TestManyDistinctStacksAreShortened(t *testing.T) {
	const callCount, maxHeapGrowth = 150_000, 24 << 20
	result, stacks := runHazard(t, testenv.Setup{Attach: testenv.Beside}, "distinct", callCount)
	if heapGrowth, err := strconv.Atoi(strings.TrimSpace(result.Stdout)); err != nil || heapGrowth > maxHeapGrowth {
		t.Errorf("the heap grew by %s bytes, expected at most %d", result.Stdout, maxHeapGrowth)
	}
	if len(stacks) != callCount || slices.Contains(stacks, nil) {
		t.Fatalf("got %d calls, expected %d that all have a stack", len(stacks), callCount)
	}
	if first, last := stacks[0], stacks[callCount-1]; first.IsTruncated || !last.IsTruncated || len(last.Native) != 8 {
		t.Errorf("the first stack is %+v and the last %+v, expected a whole one and one of 8 frames", first, last)
	}
}

func TestStacksStayWithinTheSizeLimit(t *testing.T) {
	const limit = 1 << 20
	setup := testenv.Setup{Attach: testenv.Beside, Env: []string{fmt.Sprint("CLTAP_TRACE_LIMIT=", limit)}}
	result, stacks := runHazard(t, setup, "distinct", 100_000)
	status, err := os.Stat(result.Traces[0])
	testenv.Must(t, err)
	losses := result.Trace(t).Losses
	if status.Size() > limit || losses.Dropped+losses.Unnamed > 0 || len(stacks) == 0 || slices.Contains(stacks, nil) {
		t.Errorf("got %d bytes, %d calls and the losses %+v, expected at most %d bytes of calls with stacks",
			status.Size(), len(stacks), losses, limit)
	}
}

func TestStacksOff(t *testing.T) {
	program := testenv.Compile(t, "testdata/walk.c", "-O2", "-lOpenCL", "-ldl")
	arguments := []string{testenv.Cltap(t), "run", "--stacks", "off", "--", program, "1", "30"}
	stacks := readStacksBySize(t, testenv.Setup{}.Run(t, append(arguments, compilePlugins(t)...)...).Succeeded(t))
	if len(stacks) != 30 {
		t.Fatalf("got %d calls, expected 30", len(stacks))
	}
	for size, stack := range stacks {
		if stack != nil {
			t.Errorf("call %d has a stack", size)
		}
	}
}

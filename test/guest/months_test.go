package guest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
)

func diskSpace(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	testenv.Must(t, err)
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}

func TestProcessKeepsItsNewestCalls(t *testing.T) {
	const limit = 4 << 20
	argv := []string{testenv.Example(t, "callstorm"), "setarg", "500000", "2"}
	eachWay(t, func(t *testing.T, s testenv.Setup) {
		s.Env = []string{"CLTAP_TRACE_LIMIT=0"}
		whole := s.Run(t, argv...).Succeeded(t).Trace(t)

		s.Env = []string{fmt.Sprint("CLTAP_TRACE_LIMIT=", limit)}
		result, nameless, last := s.Run(t, argv...).Succeeded(t), 0, ""
		read := result.Trace(t, func(event trace.Event) {
			if call, ok := event.(*trace.Call); ok {
				last = call.Function.Name
				if last == "clSetKernelArg" && call.Arg("kernel").Object().Label != "bump" ||
					last == "clReleaseCommandQueue" && call.Arg("command_queue").Object().Label == "" {
					nameless++
				}
			}
		})
		if retired := int(read.Losses.Retired); retired == 0 || read.Total+retired != whole.Total || whole.Losses.Retired != 0 {
			t.Errorf("kept %d of %d calls, and lost %+v", read.Total, whole.Total, read.Losses)
		}
		if read.Calls["clSetKernelArg"] == 0 || nameless > 0 || last != "clReleaseContext" {
			t.Errorf("kept %v; %d lack their names, and the last is %s", read.Calls, nameless, last)
		}
		if space := diskSpace(t, result.Traces[0]); space > limit || space < limit/2 {
			t.Errorf("the trace takes %d bytes under a limit of %d", space, limit)
		}
	})
}

// Under a large limit, threads take and give back several slots at a time. Only some get feeders.
func TestBusyThreadsShareALargeLimit(t *testing.T) {
	const limit, calls = 120 << 20, 24_000_000
	for _, threads := range []int{3, 20} {
		s := testenv.Setup{Attach: testenv.Proxy, Env: []string{fmt.Sprint("CLTAP_TRACE_LIMIT=", limit)}}
		argv := []string{testenv.Example(t, "callstorm"), "setarg", "1", fmt.Sprint(threads)}
		others := s.Run(t, argv...).Succeeded(t).Trace(t).Total - 2*threads

		steps := calls / 2 / threads
		argv[2] = fmt.Sprint(steps)
		result, next, gaps := s.Run(t, argv...).Succeeded(t), map[int]uint64{}, 0
		read := result.Trace(t, func(event trace.Event) {
			if call, ok := event.(*trace.Call); ok && call.Function.Name == "clSetKernelArg" && call.ArgAt(1).Uint() == 1 {
				step := uint64(binary.LittleEndian.Uint32(call.ArgAt(3).Bytes()))
				if want, seen := next[call.Thread]; seen && step != want {
					gaps++
				}
				next[call.Thread] = step + 1
			}
		})
		if read.Total+int(read.Losses.Retired) != calls+others || read.Total < calls/8 || gaps > 0 {
			t.Errorf("%d threads: kept %d calls with %d gaps, and lost %+v", threads, read.Total, gaps, read.Losses)
		}
		for thread, step := range next {
			if step != uint64(steps) {
				t.Errorf("%d threads: thread %d ends at step %d of %d", threads, thread, step, steps)
			}
		}
		// The file system adds blocks of its own to a file this large.
		if space := diskSpace(t, result.Traces[0]); space > limit+limit/1000 {
			t.Errorf("%d threads: the trace takes %d bytes under a limit of %d", threads, space, limit)
		}
	}
}

func TestOnlyTheDefaultFolderIsPruned(t *testing.T) {
	process := host(t, "process")
	for name, c := range map[string]struct {
		setup testenv.Setup
		argv  []string
	}{
		"layer.icd": {testenv.Setup{Attach: testenv.Beside}, []string{process, "plain"}},
		"run":       {testenv.Setup{}, []string{testenv.Cltap(t), "run", process, "plain"}},
	} {
		for _, named := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/named=", named), func(t *testing.T) {
				p := c.setup.Command(t, c.argv...)
				folder := filepath.Join(p.Home, ".local/state/cltap")
				p.Setenv("CLTAP_FOLDER_LIMIT=2.5M")
				p.Setenv("CLTAP_DIR")
				if named {
					p.Setenv("CLTAP_DIR=" + folder)
				}
				var old []string
				for age := range 5 {
					path := testenv.Write(t, fmt.Sprint(folder, "/app-", age, "-0123abcd.cltap"), strings.Repeat("x", 1<<20))
					when := time.Now().Add(-time.Duration(age+1) * time.Hour)
					testenv.Must(t, os.Chtimes(path, when, when))
					old = append(old, path)
				}
				if !named {
					old = old[:2]
				}
				left := p.Finish(t).Succeeded(t).Traces
				if len(left) != len(old)+1 || !slices.Equal(left[:len(old)], old) {
					t.Errorf("left %q, want %q and a new trace", left, old)
				}
			})
		}
	}
}

func TestProgramsLeftUntraced(t *testing.T) {
	process := host(t, "process")
	for _, setting := range []string{"CLTAP_DISABLE=1", "CLTAP_PROGRAMS=blender,python*", "CLTAP_PROGRAMS=!proc*"} {
		t.Run(setting, func(t *testing.T) {
			eachWay(t, func(t *testing.T, s testenv.Setup) {
				s.Env = []string{setting}
				// The platform is the vendor's own, with the vendor's own functions in its table.
				wantCalls(t, unharmed(t, s, process, "look-for-tracer"), marker)
			})
		})
	}
	wantCalls(t, unharmed(t, testenv.Setup{Attach: testenv.Beside, Env: []string{"CLTAP_PROGRAMS=x,proc*"}}, process, "plain"), marker, 10)
}

// CLTAP_TEST_CALLS=100000000 makes this the full soak.
func TestMemoryStaysFlat(t *testing.T) {
	const threads, callsPerRound = 64, 5
	// Resident memory also has the part of the trace that each thread is writing.
	const privateSlackKiB, residentSlackKiB = 4 << 10, 96 << 10
	calls, err := strconv.Atoi(cmp.Or(os.Getenv("CLTAP_TEST_CALLS"), "3200000"))
	testenv.Must(t, err)
	rounds := calls / threads / callsPerRound / 4 * 4
	for _, way := range ways[:2] {
		t.Run(way.name, func(t *testing.T) {
			result := way.Run(t, host(t, "soak"), strconv.Itoa(threads), strconv.Itoa(rounds)).Succeeded(t)
			var early, late struct{ private, resident int }
			_, err := fmt.Sscan(result.Stdout, &early.private, &early.resident, &late.private, &late.resident)
			testenv.Must(t, err)
			read := result.Trace(t)
			t.Logf("%+v KiB, then %+v KiB; %d calls kept, %d let go", early, late, read.Total, read.Losses.Retired)
			if late.private-early.private > privateSlackKiB || late.resident-early.resident > residentSlackKiB {
				t.Error("memory grew")
			}
			before := way.Run(t, host(t, "soak"), "1", "0").Succeeded(t).Trace(t).Total
			if want := before + threads*rounds*callsPerRound; read.Total+int(read.Losses.Retired) != want || read.Losses.Dropped > 0 {
				t.Errorf("want %d calls; lost %+v", want, read.Losses)
			}
		})
	}
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"cltap/internal/analysis/model"
	"cltap/internal/config"
	"cltap/trace"
)

// A workload is a program to trace. One that prints loop_calls has its trace checked: it made that
// many calls to the named functions.
type workload struct {
	name      string
	calls     int                      // about how many calls it makes
	argv      func(calls int) []string // for about that many calls
	functions []string
}

// A tracer is one way to run a workload.
type tracer struct {
	name string
	// slow gives it a fifth of the calls. Its cost for each does not depend on their number.
	slow bool
	// attach prepares a run whose trace goes into dir.
	attach func(dir string, w workload) (attachment, error)
	// check fails unless the trace holds all the calls. A tracer that keeps no calls has none.
	check func(dir string, functions []string, calls int) error
	// checkCommands, if set, checks the device records of a workload that prints "commands".
	checkCommands commandCheck
}

type attachment struct {
	env, wrapper []string
	finish       func() error
}

const (
	bareName        = "bare"
	floorName       = "floor"
	thapiName       = "THAPI"
	cltapProxyName  = "cltap, proxy"
	cltapInPlace    = "cltap, in place"
	cltapRunName    = "cltap run"
	clinterceptName = "CLIntercept timeline"
)

var bare = tracer{name: bareName, attach: func(string, workload) (attachment, error) { return attachment{}, nil }}

// chosen leaves out the tracers that -tracers does not pick and the peers with no path, and puts
// bare first.
func (b *bench) chosen(tracers ...tracer) []tracer {
	return append([]tracer{bare}, slices.DeleteFunc(tracers, func(t tracer) bool {
		return t.attach == nil || !picks(b.tracers, t.name)
	})...)
}

// dropIn attaches cltap through layer.icd alone, from the vendors folder "proxy" or "inplace".
func (b *bench) dropIn(name, folder string, settings ...string) tracer {
	return tracer{name: name, check: checkCltap, attach: func(dir string, _ workload) (attachment, error) {
		env := []string{"OCL_ICD_VENDORS=" + b.path(folder) + "/", config.EnvDir + "=" + dir}
		if folder == "proxy" {
			env = append(env, config.EnvVendors+"="+b.path("driver"))
		}
		return attachment{env: append(env, settings...)}, nil
	}}
}

func (b *bench) proxy() tracer   { return b.dropIn(cltapProxyName, "proxy") }
func (b *bench) inPlace() tracer { return b.dropIn(cltapInPlace, "inplace") }

func (b *bench) underRun() tracer {
	return tracer{name: cltapRunName, check: checkCltap, attach: func(dir string, _ workload) (attachment, error) {
		return attachment{wrapper: []string{b.cltap(), "run", "-o", dir, "--"}}, nil
	}}
}

func checkCltap(dir string, functions []string, calls int) error {
	files, err := trace.Find(dir)
	if err != nil {
		return err
	}
	found, retired := 0, 0
	_, err = model.ReadFiles(files, nil, func(m *model.Model) error {
		found += countCalls(m.Reader, functions)
		retired += int(m.Reader.Losses().Retired)
		return nil
	})
	// A trace does not say which functions the calls were to that its size limit let go.
	return cmp.Or(err, complete(found <= calls && calls <= found+retired, found, calls))
}

func countCalls(r *trace.Reader, functions []string) (count int) {
	wanted := make([]bool, len(r.Schema.Functions))
	for i, f := range r.Schema.Functions {
		wanted[i] = slices.Contains(functions, f.Name)
	}
	for event := range r.Events() {
		if c, ok := event.(*trace.Call); ok && wanted[c.Function.Index] && !c.Discovery && !c.Unfinished {
			count++
		}
	}
	return count
}

func complete(ok bool, found, calls int) error {
	if !ok {
		return fmt.Errorf("the trace holds %d of the %d calls", found, calls)
	}
	return nil
}

func (b *bench) floor() tracer {
	const recordSize, functionOffset = 24, 16
	return tracer{
		name: floorName,
		attach: func(dir string, w workload) (attachment, error) {
			room := strconv.Itoa(w.calls + w.calls/100)
			return attachment{env: []string{"LD_PRELOAD=" + b.path("floor"), "FLOOR_FILE=" + filepath.Join(dir, "records"), "FLOOR_CALLS=" + room}}, nil
		},
		check: func(dir string, _ []string, calls int) error {
			file := filepath.Join(dir, "records")
			records, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			found := 0
			for record := range slices.Chunk(records, recordSize) {
				if record[functionOffset] != 0 {
					found++
				}
			}
			return errors.Join(complete(found >= calls, found, calls), os.Truncate(file, int64(found)*recordSize))
		},
	}
}

// timedShare is the figure for the fraction of a workload's commands that have a device record.
const timedShare = "timed_share"

// record runs a workload under a tracer, checks the trace and leaves it in dir. It adds the figure
// "bytes", the size of the trace, and timedShare if it has checked the device records.
func (b *bench) record(t tracer, w workload, dir string) (figures, error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	if t.slow {
		w.calls /= 5
	}
	a, err := t.attach(dir, w)
	if err != nil {
		return nil, err
	}
	result, err := b.measure(a.env, append(a.wrapper, w.argv(w.calls)...), true)
	if a.finish != nil {
		err = errors.Join(err, a.finish())
	}
	if err != nil {
		return nil, err
	}
	if t.check != nil && w.functions != nil {
		if err := t.check(dir, w.functions, int(result["loop_calls"])); err != nil {
			return nil, err
		}
	}
	if enqueuedCount, ok := result["commands"]; ok && t.checkCommands != nil {
		timedCount, err := t.checkCommands(dir, int(enqueuedCount))
		if err != nil {
			return nil, err
		}
		result[timedShare] = float64(timedCount) / enqueuedCount
	}
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			result["bytes"] += float64(info.Size())
		}
		return err
	})
	if err == nil && t.check != nil && result["bytes"] == 0 {
		err = errors.New("it wrote no trace")
	}
	return result, err
}

// cases makes a series of each tracer on a workload. Each trace is deleted at once, or writing it to
// disk would slow the next run.
func (b *bench) cases(w workload, tracers []tracer) (cases []*series) {
	for _, t := range tracers {
		cases = append(cases, &series{name: t.name, once: func() (figures, error) {
			defer os.RemoveAll(b.path("trace"))
			return b.record(t, w, b.path("trace"))
		}})
	}
	return cases
}

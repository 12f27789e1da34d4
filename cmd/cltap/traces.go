package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cltap/internal/config"
	"cltap/internal/sys/outputfile"
	"cltap/internal/text"
	"cltap/internal/tracedir"
	"cltap/internal/view/list"
	"cltap/trace"
)

// maxNoticeCount bounds the lines on stderr about one kind of thing.
const maxNoticeCount = 5

// processFlags holds the flag that restricts a reader to some processes.
type processFlags struct{ pids []int }

func (p *processFlags) declareProcess(cmd *cobra.Command) {
	cmd.Flags().IntSliceVarP(&p.pids, "pid", "p", nil, "only the processes with these `ids`, as cltap list shows them")
}

// findTraces is the function of that name, restricted by --pid. Without TRACE, --pid searches all traces.
func (p *processFlags) findTraces(args []string) (paths []string, err error) {
	if len(p.pids) == 0 {
		return findTraces(args)
	}
	return p.listTraces(args)
}

// listTraces is searchTraces, restricted by --pid. It reports on stderr what this user may not read.
func (p *processFlags) listTraces(args []string) ([]string, error) {
	paths, skippedPaths, err := searchTraces(args)
	printSkippedPaths(skippedPaths)
	if err != nil || len(p.pids) == 0 {
		return paths, err
	}
	paths, missingPIDs := trace.SelectProcesses(paths, p.pids)
	if len(missingPIDs) > 0 {
		directory, _ := getSearchPath(args) // searchTraces has returned its error.
		return nil, fmt.Errorf("no trace of pid %d in %s (see cltap list)", missingPIDs[0], directory)
	}
	return paths, nil
}

// searchTraces returns every trace under a subcommand's optional argument, which may be none. If neither that nor
// CLTAP_DIR names a directory, it adds those that this user's processes are recording outside the default one.
func searchTraces(args []string) (paths, skippedPaths []string, err error) {
	directory, err := getSearchPath(args)
	if err != nil {
		return nil, nil, err
	}
	paths, skippedPaths, err = trace.FindReadable(directory)
	if err != nil && !errors.Is(err, trace.ErrNoTrace) && (len(args) > 0 || !errors.Is(err, fs.ErrNotExist)) {
		return nil, skippedPaths, err
	}
	if len(args) > 0 || os.Getenv(config.EnvDir) != "" {
		return paths, skippedPaths, nil
	}
	isListed := map[string]bool{} // A trace's name has its random id, and a link may give it a second path.
	for _, path := range paths {
		isListed[filepath.Base(path)] = true
	}
	for _, path := range tracedir.ListMappedTraces() {
		if _, err := os.Stat(path); err == nil && !isListed[filepath.Base(path)] {
			paths = append(paths, path)
		}
	}
	return paths, skippedPaths, nil
}

// findTraces turns a subcommand's optional TRACE argument into files. Left out, it is the newest trace.
// It reports on stderr what this user may not read.
func findTraces(args []string) (paths []string, err error) {
	var path string
	if len(args) > 0 {
		path = args[0]
	} else if path, err = findNewestTrace(); err != nil {
		return nil, err
	}
	paths, skippedPaths, err := trace.FindReadable(path)
	printSkippedPaths(skippedPaths)
	return paths, err
}

func printSkippedPaths(skippedPaths []string) {
	for _, skipped := range skippedPaths[:min(len(skippedPaths), maxNoticeCount)] {
		fmt.Fprintf(os.Stderr, "cltap: skipped %s: permission denied\n", text.Line(skipped))
	}
	if len(skippedPaths) > maxNoticeCount {
		fmt.Fprintf(os.Stderr, "cltap: skipped %s more: permission denied\n", text.Count(len(skippedPaths)-maxNoticeCount))
	}
}

// getSearchPath returns a subcommand's optional argument, or else the directory in which traces are stored.
func getSearchPath(args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	if directory := os.Getenv(config.EnvDir); directory != "" { // Root may read where it would not write.
		return directory, nil
	}
	settings, err := config.Load(os.Getenv)
	if err != nil {
		return "", err
	} else if settings.Dir == "" {
		return "", errors.New(config.HomeVariable + " is not set, so there is no default folder: name a trace")
	}
	return settings.Dir, nil
}

// findNewestTrace returns the trace or the run that was written last. A blocked process writes nothing, so among
// processes that cltap run did not start, one that is blocked goes first, and then one that is running.
// It names on stderr the running processes that it leaves out.
func findNewestTrace() (string, error) {
	directory, err := getSearchPath(nil)
	if err != nil {
		return "", err
	}
	newest, err := trace.Newest(directory)
	if err != nil {
		return "", err
	}
	paths, _ := trace.Find(directory) // Newest has listed the same directory.
	running := list.ReadRunning(paths)
	if info, err := trace.ReadInfo(newest); err == nil && info.Process.Run == "" && len(running) > 0 {
		if running[0].State == list.Blocked || !info.IsRunning {
			newest = running[0].Trace
		}
	}
	running = slices.DeleteFunc(running, func(e list.Entry) bool {
		return e.Trace == newest || strings.HasPrefix(e.Trace, newest+string(filepath.Separator))
	})
	for _, e := range running[:min(len(running), maxNoticeCount)] {
		printNotice(text.Line(fmt.Sprintf("left out %s, which is %s: select it with --pid %d", e.Name, e.DescribeState(), e.PID)))
	}
	if len(running) > maxNoticeCount {
		printNotice(fmt.Sprintf("left out %d more (see cltap list)", len(running)-maxNoticeCount))
	}
	return newest, nil
}

// createOutput opens the file of -o or --html, unless replacing it would destroy a trace.
func createOutput(path string, traces []string, isFollowing bool) (*outputfile.File, error) {
	if target, err := os.Stat(path); err == nil {
		if filepath.Ext(path) == trace.Extension || slices.ContainsFunc(traces, func(file string) bool {
			source, err := os.Stat(file)
			return err == nil && os.SameFile(source, target)
		}) {
			return nil, fmt.Errorf("%s is a trace: name another file to write to", path)
		}
	}
	if isFollowing {
		return outputfile.CreateVisible(path)
	}
	return outputfile.Create(path)
}

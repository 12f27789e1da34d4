package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Attach is a way in which the library gets into a program.
type Attach string

// The ways of attaching.
const (
	Untraced    Attach = ""             // only the drivers are registered; also for running cltap itself
	Proxy       Attach = "proxy"        // layer.icd is the only ICD, and CLTAP_VENDORS has the drivers
	Beside      Attach = "beside"       // layer.icd is among the drivers' files
	BesideFirst Attach = "beside-first" // the same, named so that the folder lists it first
	BesideLast  Attach = "beside-last"  // or last
	Layer       Attach = "layer"        // OPENCL_LAYERS names the library; not for Layerless
)

// Setup describes the machine as a program finds it. The zero value is untraced, with the first
// of Loaders and of Drivers: the system's loader and PoCL, unless a variable names others.
type Setup struct {
	Loader  Loader
	Drivers []Driver // an empty list is no driver
	Attach  Attach
	Library string   // in place of the usual libcltap.so
	Env     []string // NAME=value sets a variable, and NAME alone removes one
	Stdin   string
}

// Process is a prepared program. Change it as any exec.Cmd, then call Finish.
type Process struct {
	*exec.Cmd
	Home     string // its HOME, and the folder that it runs in
	Vendors  string // its OCL_ICD_VENDORS, which ends in a slash
	TraceDir string // its CLTAP_DIR, under Home; not made yet

	ctx            context.Context
	stdout, stderr strings.Builder
}

// Result is what a program left.
type Result struct {
	Stdout, Stderr string
	Status         int            // -1 after a signal
	Signal         syscall.Signal // or 0
	Home, TraceDir string         // as in Process
	Traces         []string       // all traces under Home, by name
}

// hangLimit ends a program that hangs. It is no measure of speed.
const hangLimit = 3 * time.Minute

// Run runs a program to its end. A status other than 0 does not fail the test.
func (s Setup) Run(t testing.TB, argv ...string) Result {
	t.Helper()
	return s.Command(t, argv...).Finish(t)
}

// Command prepares a program in a private home folder. Of the test's environment it gets only PATH.
func (s Setup) Command(t testing.TB, argv ...string) *Process {
	t.Helper()
	// The clock starts when all has been built.
	loader := cmp.Or(s.Loader, Loaders()[0]).Path(t)
	if s.Attach != Untraced && s.Library == "" {
		s.Library = Library(t)
	}
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	p := &Process{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), Home: t.TempDir(), ctx: ctx}
	p.Vendors, p.TraceDir = p.Home+"/vendors/", p.Home+"/traces"
	p.Dir, p.Stdout, p.Stderr, p.WaitDelay = p.Home, &p.stdout, &p.stderr, 30*time.Second
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	t.Cleanup(func() {
		if p.Process != nil && p.ProcessState == nil {
			_ = p.Cancel()
		}
		cancel()
	})
	if s.Stdin != "" {
		p.Stdin = strings.NewReader(s.Stdin)
	}

	loaderDir := filepath.Join(p.Home, "loader")
	Must(t, errors.Join(os.Mkdir(loaderDir, 0o755), os.Mkdir(p.Vendors, 0o755)))
	for _, name := range []string{"libOpenCL.so.1", "libOpenCL.so"} {
		Must(t, os.Symlink(loader, filepath.Join(loaderDir, name)))
	}
	p.Env = append(s.register(t, p),
		"PATH="+os.Getenv("PATH"), "HOME="+p.Home, "LC_ALL=C.UTF-8", "CLTAP_DIR="+p.TraceDir,
		"LD_LIBRARY_PATH="+strings.TrimSuffix(loaderDir+":"+os.Getenv("LD_LIBRARY_PATH"), ":"),
		"OCL_ICD_VENDORS="+p.Vendors, "RUSTICL_ENABLE=llvmpipe",
		// Each kernel is compiled once for all tests.
		"XDG_CACHE_HOME="+scratch(t, "cache"), "POCL_CACHE_DIR="+scratch(t, "cache", "pocl"),
		// PoCL otherwise reports a memory size that follows the machine's free memory.
		"POCL_MEMORY_LIMIT=1")
	for _, change := range s.Env {
		p.Setenv(change)
	}
	return p
}

// Setenv takes a change in the form of Setup.Env.
func (p *Process) Setenv(change string) {
	name, _, sets := strings.Cut(change, "=")
	var env []string
	for _, pair := range p.Env {
		if !strings.HasPrefix(pair, name+"=") {
			env = append(env, pair)
		}
	}
	if sets {
		env = append(env, change)
	}
	p.Env = env
}

// register writes the .icd files, and returns the variables that this way of attaching needs.
func (s Setup) register(t testing.TB, p *Process) (env []string) {
	t.Helper()
	folder := p.Vendors
	switch s.Attach {
	case Proxy:
		folder = p.Home + "/real/"
		Must(t, os.Mkdir(folder, 0o755))
		env = []string{"CLTAP_VENDORS=" + folder}
		Write(t, p.Vendors+"layer.icd", s.Library+"\n")
	case Beside:
		Write(t, p.Vendors+"layer.icd", s.Library+"\n")
	case Layer:
		env = []string{"OPENCL_LAYERS=" + s.Library}
	}
	if s.Drivers == nil {
		s.Drivers = Drivers()[:1]
	}
	writeDrivers := func() {
		for i, driver := range s.Drivers {
			path := fmt.Sprintf("%s%d-%s.icd", folder, i+1, driver.Name())
			os.Remove(path)
			Write(t, path, driver.Path(t)+"\n")
		}
	}
	writeDrivers()
	// Loaders take a folder in the file system's order, which goes by name, by hash or by age.
	for try := 0; s.Attach == BesideFirst || s.Attach == BesideLast; try++ {
		own := Write(t, fmt.Sprintf("%s%d-layer.icd", folder, try), s.Library+"\n")
		if try%2 == 1 {
			writeDrivers()
		}
		if at := position(t, own); s.Attach == BesideFirst && at == 0 || s.Attach == BesideLast && at == len(s.Drivers) {
			break
		}
		Must(t, os.Remove(own))
	}
	return env
}

// position says where in its folder's listing a file comes.
func position(t testing.TB, path string) int {
	folder, err := os.Open(filepath.Dir(path))
	Must(t, err)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	Must(t, err)
	return slices.Index(names, filepath.Base(path))
}

// Finish starts the program unless it has been started, and waits for it.
func (p *Process) Finish(t testing.TB) Result {
	t.Helper()
	if p.Process == nil {
		Must(t, p.Start())
	}
	err := p.Wait()
	result := Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), Home: p.Home, TraceDir: p.TraceDir}
	if exit := new(exec.ExitError); p.ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		t.Fatalf("%v hung or was lost: %v\n%s%s", p.Args, err, result.Stdout, result.Stderr)
	}
	result.Status = p.ProcessState.ExitCode()
	if status := p.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Signal = status.Signal()
	}
	Must(t, filepath.WalkDir(p.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasSuffix(path, ".cltap") {
			result.Traces = append(result.Traces, path)
		}
		return nil
	}))
	return result
}

func (r Result) String() string {
	return fmt.Sprintf("status %d, signal %d, %d traces\nstdout:\n%s\nstderr:\n%s", r.Status, r.Signal, len(r.Traces), r.Stdout, r.Stderr)
}

// Succeeded fails the test unless the status is 0.
func (r Result) Succeeded(t testing.TB) Result {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("the program failed: %v", r)
	}
	return r
}

// Like fails the test unless the two programs printed the same and ended in the same way.
func (r Result) Like(t testing.TB, untraced Result) Result {
	t.Helper()
	if r.Stdout != untraced.Stdout || r.Stderr != untraced.Stderr || r.Status != untraced.Status || r.Signal != untraced.Signal {
		t.Fatalf("traced: %v\n\nuntraced: %v", r, untraced)
	}
	return r
}

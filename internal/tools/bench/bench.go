package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed c
var helpers embed.FS

// bench is the state of one benchmark: a scratch folder, one loader and one driver.
type bench struct {
	options
	ctx        context.Context
	out        io.Writer
	dir        string
	loaderFile string
	env        []string
	cleanups   []func()
	daemon     bool // LTTng's session daemon has been started
}

func (b *bench) path(names ...string) string {
	return filepath.Join(append([]string{b.dir}, names...)...)
}
func (b *bench) cltap() string              { return filepath.Join(b.build, "bin", "cltap") }
func (b *bench) example(name string) string { return filepath.Join(b.build, "examples", name) }

func (b *bench) close() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

func (b *bench) open() (err error) {
	for _, path := range []*string{&b.build, &b.loader, &b.scratch, &b.thapi, &b.clintercept} {
		if *path == "" {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
		if _, err := os.Stat(*path); err != nil {
			return err
		}
	}
	if b.dir, err = os.MkdirTemp(b.scratch, "cltap-bench-"); err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() {
		if b.keep {
			fmt.Fprintln(b.out, "\nThe traces are in", b.dir)
		} else {
			os.RemoveAll(b.dir)
		}
	})

	// Nothing in the user's environment may add a driver, a layer or an exporter.
	b.env = slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(OCL_ICD_|OPENCL_|CLTAP_|OTEL_|CLI_)`).MatchString)
	b.env = append(b.env, "OCL_ICD_VENDORS="+b.path("driver")+"/", "XDG_STATE_HOME="+b.dir, "LTTNG_HOME="+b.dir)
	if b.loader != "" {
		b.env = append(b.env, "LD_LIBRARY_PATH="+b.libraryPath())
	}
	linked, err := b.output("ldd", b.example("callstorm"))
	if err != nil {
		return err
	}
	found := regexp.MustCompile(`libOpenCL\.so\.1 => (/.*) \(`).FindStringSubmatch(linked)
	if found == nil {
		return errors.New("no OpenCL loader was found; name its folder with -loader")
	}
	b.loaderFile = found[1]
	if err := b.compileHelpers(); err != nil {
		return err
	}
	device, err := b.pickDriver()
	if err != nil {
		return err
	}
	version, err := b.output(b.cltap(), "--version")
	fmt.Fprintf(b.out, "%s on %d cores. Medians of %d runs, interleaved.\nLoader: %s\nDriver: %s",
		strings.TrimSpace(version), runtime.NumCPU(), b.rounds, b.loaderFile, device)
	return err
}

func (b *bench) libraryPath(first ...string) string {
	folders := append(first, b.loader, os.Getenv("LD_LIBRARY_PATH"))
	return strings.Join(slices.DeleteFunc(folders, func(s string) bool { return s == "" }), ":")
}

func (b *bench) compileHelpers() error {
	if err := os.CopyFS(b.dir, helpers); err != nil {
		return err
	}
	for name, flags := range map[string][]string{
		"floor": {"-shared", "-fPIC", "-ldl"}, "measure": nil, "shapes": {b.loaderFile},
		"loops": {"-pthread", b.loaderFile},
	} {
		// A helper is one file, or a directory of files.
		sources, _ := fs.Glob(helpers, "c/"+name+"/*.c")
		if sources == nil {
			sources = []string{"c/" + name + ".c"}
		}
		args := slices.Concat([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", b.path(name)}, sources, flags)
		if _, err := b.output("cc", args...); err != nil {
			return err
		}
	}
	return nil
}

// pickDriver writes three vendors folders: the driver alone, layer.icd alone, and both.
func (b *bench) pickDriver() (description string, err error) {
	drivers := []string{b.driver}
	if b.driver == "" {
		drivers = filepath.SplitList(os.Getenv("OCL_ICD_FILENAMES"))
		files, _ := filepath.Glob("/etc/OpenCL/vendors/*.icd")
		for _, file := range files {
			if name, err := os.ReadFile(file); err == nil && filepath.Base(file) != "layer.icd" {
				drivers = append(drivers, strings.TrimSpace(string(name)))
			}
		}
	}
	library := filepath.Join(b.build, "lib", "libcltap.so")
	for _, driver := range drivers {
		for file, name := range map[string]string{
			"driver/driver.icd": driver, "proxy/layer.icd": library, "inplace/driver.icd": driver, "inplace/layer.icd": library,
		} {
			if err := errors.Join(os.MkdirAll(filepath.Dir(b.path(file)), 0o700), os.WriteFile(b.path(file), []byte(name+"\n"), 0o600)); err != nil {
				return "", err
			}
		}
		if description, err := b.output(b.example("device_query")); err == nil {
			return description, nil
		}
	}
	return "", fmt.Errorf("none of the drivers %q has a device; name one with -driver", drivers)
}

func (b *bench) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Env, cmd.Dir = b.env, b.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (b *bench) output(name string, args ...string) (string, error) {
	printed, err := b.command(name, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, printed)
	}
	return string(printed), err
}

// figures are the results of one run, by name: wall, cpu and peak from c/measure.c, lag, and each
// name=number that the program printed.
type figures map[string]float64

var figurePattern = regexp.MustCompile(`(\w+)=([0-9.]+)`)

// timedBuffer remembers when it was last written to.
type timedBuffer struct {
	text []byte
	last time.Time
}

func (t *timedBuffer) Write(p []byte) (int, error) {
	t.text, t.last = append(t.text, p...), time.Now()
	return len(p), nil
}

// measure runs a command with more variables. Without capture, its output goes to the null device.
func (b *bench) measure(env, argv []string, capture bool) (figures, error) {
	usage, err := os.Create(b.path("usage"))
	if err != nil {
		return nil, err
	}
	defer usage.Close()
	var stdout timedBuffer
	var stderr bytes.Buffer
	cmd := b.command(b.path("measure"), slices.Concat(env, []string{"--"}, argv)...)
	cmd.Stderr, cmd.ExtraFiles = &stderr, []*os.File{usage}
	if capture {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", strings.Join(slices.Concat(env, argv), " "), err, &stderr)
	}
	result := figures{"lag": time.Since(stdout.last).Seconds()}
	used, err := os.ReadFile(usage.Name())
	for _, pair := range figurePattern.FindAllStringSubmatch(string(stdout.text)+" "+string(used), -1) {
		result[pair[1]], _ = strconv.ParseFloat(pair[2], 64)
	}
	return result, err
}

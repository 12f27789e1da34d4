// Package buildlib builds libcltap.so and cltap.dll. A plain go build is not enough: the stock Go runtime takes
// over signals, exceptions, threads, address space and descriptors that belong to the traced program. See overlay.go.
//
// On Linux, Go code in the library sees neither the host's arguments nor its environment: os.Args and
// os.Getenv are of no use there.
package buildlib

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"cltap/internal/config"
)

// Options says what to build. Only Out is needed.
type Options struct {
	Out     string
	GOOS    string // "linux" by default, or "windows"
	GOARCH  string
	CC      string
	CFlags  []string // for the compiler and the linker; with any, debug information is kept
	Version string   // config.Version
	Package string   // a folder of the module that holds an exports.map; "shim" by default
}

type toolchain struct{ GOROOT, GOMOD, GOVERSION string }

// Build builds the library of the module that holds the working directory. It replaces Out in one
// step, so programs that have the old file loaded run on.
func Build(o Options) error {
	described, err := exec.Command("go", "env", "-json", "GOROOT", "GOMOD", "GOVERSION").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	var tools toolchain
	if err := json.Unmarshal(described, &tools); err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	return tools.build(o)
}

func (tools toolchain) build(o Options) error {
	out, err := filepath.Abs(o.Out)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	// With -trimpath the build cache goes by content, so this folder's changing name costs nothing.
	work, err := os.MkdirTemp(filepath.Dir(out), ".build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	// An overlay may not replace files under GOMODCACHE, where a downloaded toolchain lives.
	goroot := filepath.Join(work, "goroot")
	if err := os.Symlink(tools.GOROOT, goroot); err != nil {
		return err
	}
	overlay, err := writeOverlay(o.getSystem(), goroot, work)
	if err != nil {
		return fmt.Errorf("the runtime patches in internal/tools/buildlib do not fit %s: %w", tools.GOVERSION, err)
	}

	pkg := filepath.Join(filepath.Dir(tools.GOMOD), cmp.Or(o.Package, "shim"))
	built := filepath.Join(work, filepath.Base(out))
	cmd := exec.Command(filepath.Join(goroot, "bin", "go"), "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-overlay", overlay, "-ldflags", o.linkFlags(pkg), "-o", built, ".")
	cmd.Dir = pkg
	cmd.Env = append(cmd.Environ(), o.environ(goroot)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", filepath.Base(out), err, output)
	}
	return os.Rename(built, out)
}

func (o Options) getSystem() string { return cmp.Or(o.GOOS, "linux") }

func (o Options) environ(goroot string) []string {
	env := []string{
		"GOROOT=" + goroot,
		"GOOS=" + o.getSystem(),
		"GOTOOLCHAIN=local",
		"CGO_ENABLED=1",
		"GOEXPERIMENT=nogreenteagc", // whose mark bits would touch one more page of each span
		"CGO_CFLAGS=" + strings.Join(append([]string{"-O2"}, o.CFlags...), " "),
		"CGO_CFLAGS_ALLOW=-fno-plt",
		"CGO_LDFLAGS=" + strings.Join(append([]string{"-O2"}, o.CFlags...), " "),
	}
	if o.GOARCH != "" {
		env = append(env, "GOARCH="+o.GOARCH)
	}
	if o.CC != "" {
		env = append(env, "CC="+o.CC)
	}
	return env
}

// listExternalLinkFlags returns the flags for the C linker.
func (o Options) listExternalLinkFlags(pkg string) []string {
	if o.getSystem() == "windows" {
		return []string{
			"-Wl,--wrap=x_cgo_notify_runtime_init_done", // See shim/go_startup_windows.c.
			"-Wl,--no-insert-timestamp",
			"-static", // no DLL of the compiler's
		}
	}
	return []string{
		// shim/go_startup_linux.c starts the runtime, on the host's thread.
		"-Wl,--wrap=x_cgo_sys_thread_create,--wrap=x_cgo_notify_runtime_init_done,--wrap=x_cgo_getstackbound",
		"-Wl,-z,now",                        // no lazy binding on the call path
		"-Wl,-z,nodelete",                   // dlclose must not unmap code that threads and tables point to
		"-Wl,-Bsymbolic",                    // a Go host has the same runtime symbols
		"-Wl,-soname," + config.LibraryName, // by which cltap.h and other copies find it
		"-Wl,--build-id",
		"'-Wl,--version-script=" + filepath.Join(pkg, "exports.map") + "'",
	}
}

func (o Options) linkFlags(pkg string) string {
	// Go's own build id would hash that absolute path.
	flags := `-buildid= -B none -extldflags "` + strings.Join(o.listExternalLinkFlags(pkg), " ") + `"`
	if len(o.CFlags) == 0 {
		flags += " -w"
	}
	if o.Version != "" {
		flags += " -X cltap/internal/config.Version=" + o.Version
	}
	return flags
}

package launch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/config"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// attachment is what a run knows of how the library gets into its program.
type attachment struct {
	loader       *icd.Loader // the one that the program is expected to get, or nil
	vendors      string      // a temporary vendors directory
	preloadCopy  string      // a temporary directory for LD_PRELOAD
	preloadError error       // why nothing is preloaded, despite the settings
}

func isSameVariableName(a, b string) bool { return a == b }

// withItem adds to the end of a list. ocl-icd cuts its list of layers after the first, in the
// environment itself, so only the end leaves children the layer that the user asked for.
func (e Environ) withItem(name, item string) Environ {
	return e.With(name, icd.AppendToList(e.Get(name), item))
}

// attach changes the environment so that the library gets into a program with or without a loader.
func (r *Run) attach(library, mode string) error {
	if r.Settings.Preload && !r.Settings.Disabled {
		r.attachment.preloadError = r.addPreload(library)
	}
	return r.attachThroughLoader(library, mode)
}

// attachThroughLoader changes the environment so that a loader will load the library, and no more than the mode
// and the loader demand.
func (r *Run) attachThroughLoader(library, mode string) error {
	r.attachment.loader = predictLoader(r.command[0], r.Env)
	inLists := !strings.Contains(library, ":")
	if mode != config.ModeProxy && inLists {
		// Both, since a child or a dlopen may bring another loader than the one foreseen.
		r.Env = r.Env.withItem(icd.EnvLayers, library).withItem(icd.EnvFilenames, library)
		if l := r.attachment.loader; l == nil || l.Layers || l.Filenames || l.IgnoresVendors {
			return nil
		}
	}
	if mode != config.ModeProxy {
		r.Env = r.Env.With(config.EnvMode, config.ModeInPlace)
	}
	if err := r.replaceVendors(library); err != nil {
		return fmt.Errorf("no folder for layer.icd: %w", err)
	}
	return nil
}

// detach removes what attach created, unless a process still needs it.
func (r *Run) detach() {
	if a := r.attachment; (a.vendors != "" || a.preloadCopy != "") && !r.survivors() {
		os.RemoveAll(a.vendors)
		os.RemoveAll(a.preloadCopy)
	}
}

// predictLoader finds the libOpenCL that the program links, or would get from dlopen.
func predictLoader(program string, env Environ) *icd.Loader {
	search := ldso.New("/", env.Get("LD_LIBRARY_PATH"))
	var chain []*ldso.Object
	path, _ := exec.LookPath(program)
	if path, err := filepath.EvalSymlinks(path); err == nil && search.Open(path) != nil {
		chain = append(chain, search.Open(path))
	}
	loader, err := icd.Identify(search.Find("libOpenCL.so.1", chain...).Path)
	if err != nil {
		return nil
	}
	return &loader
}

// replaceVendors shows the loader a folder that holds only layer.icd, and tells the library where
// the loader would have looked.
func (r *Run) replaceVendors(library string) (err error) {
	if r.attachment.vendors, err = os.MkdirTemp("", "cltap-vendors-"); err != nil {
		return err
	}
	// A program that gives up its privileges must still find its drivers.
	file := filepath.Join(r.attachment.vendors, "layer.icd")
	if err := errors.Join(os.WriteFile(file, []byte(library+"\n"), 0o644), os.Chmod(file, 0o644), os.Chmod(r.attachment.vendors, 0o755)); err != nil {
		return err
	}
	loader := icd.Loader{Kind: icd.OCLICD, DefaultDir: icd.SystemDir}
	if r.attachment.loader != nil {
		loader = *r.attachment.loader
	}
	if list := loader.List(r.Env.lookup); list.Variable != "" && r.Env.Get(config.EnvVendors) == "" {
		named := r.Env.Get(list.Variable)
		// The library would make sense of a value that this loader cannot use.
		if loader.Kind != icd.OCLICD && (list.DirError != nil || loader.NeedsSlash && !strings.HasSuffix(named, "/")) {
			named = r.attachment.vendors
		}
		r.Env = r.Env.With(config.EnvVendors, named)
	}
	if names := r.Env.Get(icd.EnvFilenames); names != "" {
		r.Env = r.Env.With(icd.EnvFilenames, "").With(config.EnvFilenames, names)
	}
	r.Env = r.Env.With(icd.EnvVendors, r.attachment.vendors+"/")
	return nil
}

// survivors reports whether a process of this run is still alive, such as a daemon that it started.
func (r *Run) survivors() bool {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	return slices.ContainsFunc(files, func(file string) bool {
		environ, _ := os.ReadFile(file)
		return bytes.Contains(environ, []byte(config.EnvRun+"="+r.ID+"\x00"))
	})
}

package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/probe"
	"cltap/internal/config"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
)

// Target is a vendors directory, and the loaders that read it.
type Target struct {
	Dir     string
	Loaders []string
	options doctor.Options
}

// Find returns the target for a conda prefix, any other directory, or the system's if directory is empty.
func Find(directory string, env []string) (*Target, error) {
	dir, err := filepath.Abs(cmp.Or(directory, icd.SystemDir))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, "conda-meta")); err == nil {
		dir = filepath.Join(dir, icd.SystemDir)
	}
	t := &Target{Dir: dir}
	libraryPath := strings.TrimSuffix(dir, icd.SystemDir) + "/lib"
	if dir == icd.SystemDir || !strings.HasSuffix(dir, icd.SystemDir) {
		libraryPath = ""
	}
	// The check is of a program that sets none of cltap's variables, and that reads this directory.
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "LD_LIBRARY_PATH="); ok {
			libraryPath = strings.Trim(libraryPath+":"+value, ":")
		}
		if !strings.HasPrefix(variable, "CLTAP_") {
			t.options.Env = append(t.options.Env, variable)
		}
	}
	t.options.Env = append(t.options.Env, icd.EnvVendors+"="+dir+"/")
	search := ldso.New("/", libraryPath)
	for _, found := range search.All("libOpenCL.so.1") {
		loader, err := icd.Identify(found.Path)
		if object := search.Open(found.Path); err == nil && loader.Kind != icd.Direct && object != nil && object.Native() {
			t.Loaders = append(t.Loaders, found.Path)
		}
	}
	return t, nil
}

// File is the path of layer.icd.
func (t *Target) File() string { return filepath.Join(t.Dir, "layer.icd") }

// readFile reads layer.icd, and refuses one that is not cltap's. The content is nil if there is none.
func (t *Target) readFile() ([]byte, error) {
	if _, err := os.Lstat(t.File()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entry := icd.Loader{Kind: icd.OCLICD}.ReadFile(t.File())
	switch {
	case entry.Library == "" && entry.Flaw != icd.Empty:
		return nil, fmt.Errorf("%s is left alone: %s", t.File(), entry.Skip)
	case entry.Library != "" && !strings.HasPrefix(filepath.Base(entry.Library), config.LibraryName):
		return nil, fmt.Errorf("%s is left alone: it names %s, which is not cltap's library", t.File(), entry.Library)
	}
	return os.ReadFile(t.File())
}

// writeFile gives layer.icd a content in one step, since programs may be starting. Nil removes it.
func (t *Target) writeFile(content []byte) error {
	if content == nil {
		return os.Remove(t.File())
	}
	next, err := os.CreateTemp(t.Dir, ".cltap-")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(content)
	if err = errors.Join(err, next.Chmod(0o644), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), t.File())
}

func (t *Target) probeLoader(loader string) (diagnosis.ProbeResult, error) {
	return doctor.ListPlatforms(t.options, loader)
}

// replaceFile is applyChange for the content of layer.icd.
func (t *Target) replaceFile(
	ctx context.Context, old, content []byte, isAcceptable func(before, after diagnosis.ProbeResult) bool,
) ([]string, error) {
	return t.applyChange(ctx, change{
		location: t.File(), isAcceptable: isAcceptable,
		apply: func() error { return explainError(t.writeFile(content), t.Dir) },
		undo:  func() error { return t.writeFile(old) },
	})
}

func explainError(err error, dir string) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("this user may not write to %s; use sudo, or name another folder", dir)
	}
	return err
}

// hasNoDriver reports a directory with no driver in it, where cltap stands in for those of the system.
func (t *Target) hasNoDriver() bool {
	return !slices.ContainsFunc(ldso.Glob(t.Dir, "*.icd"), func(file string) bool { return file != t.File() })
}

// Install registers the library, and returns what the loaders list with it.
func (t *Target) Install(ctx context.Context, library string) (lines []string, err error) {
	old, err := t.readFile()
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(library, "\r\n") {
		return nil, fmt.Errorf("an .icd file cannot name %q", library)
	}
	if err := t.checkPermissions(library); err != nil {
		return nil, err
	}
	// A library that does not load would pass the check below, and trace nothing.
	loaded, err := probe.Run(probe.Request{Drivers: []string{library}}, append(slices.Clone(t.options.Env), config.EnvDisable+"=1"), doctor.DefaultTimeout)
	if err == nil && !loaded.IsSelf {
		err = fmt.Errorf("%s does not load as cltap's library", library)
		if loaded.Error != nil {
			err = fmt.Errorf("%w: %w", err, loaded.Error)
		}
	}
	if err != nil {
		return nil, err
	}
	created, err := createDirectories(t.Dir)
	if err == nil {
		lines, err = t.replaceFile(ctx, old, []byte(library+"\n"), func(before, after diagnosis.ProbeResult) bool {
			return hasSamePlatforms(before, after) || after.Termination == nil && t.hasNoDriver() && len(before.Platforms) == 0
		})
	}
	if err != nil {
		for _, dir := range slices.Backward(created) {
			os.Remove(dir)
		}
	}
	return lines, explainError(err, t.Dir)
}

// createDirectories is MkdirAll for a directory that every user reads, whatever the umask. It lists what it made.
func createDirectories(dir string) (created []string, err error) {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if created, err = createDirectories(filepath.Dir(dir)); err == nil {
		err = os.Mkdir(dir, 0o755)
	}
	if err != nil {
		return created, err
	}
	return append(created, dir), os.Chmod(dir, 0o755)
}

// Uninstall removes layer.icd, and returns what the loaders list without it.
func (t *Target) Uninstall(ctx context.Context) ([]string, error) {
	old, err := t.readFile()
	if old == nil {
		return nil, cmp.Or(err, ErrAbsent)
	}
	return t.replaceFile(ctx, old, nil, func(before, after diagnosis.ProbeResult) bool {
		return t.hasNoDriver() || hasLostNoDevice(before, after)
	})
}

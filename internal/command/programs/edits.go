package programs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/analysis/model"
)

// editedBuild is a saved build's directory as it is now.
type editedBuild struct {
	*original
	directory string
	// texts has the sources and the options that the directory holds, by file name.
	texts map[string]string
	// editedNames lists those of texts that differ from what was saved, or were added.
	editedNames []string
}

func (b *editedBuild) getPath(name string) string { return filepath.Join(b.directory, name) }

// getEditedPath returns "" for a file that is not edited.
func (b *editedBuild) getEditedPath(name string) string {
	if slices.Contains(b.editedNames, name) {
		return b.getPath(name)
	}
	return ""
}

// isPrecompiled reports whether the program passed binaries or IL, so that a source has to be added for an edit.
func (b *editedBuild) isPrecompiled() bool { return b.From == "binary" || b.From == "IL" }

// readBuilds reads each saved build in or under directory. It also lists the files that look like edits but belong to
// no build.
func readBuilds(directory string) (builds []*editedBuild, unusedPaths []string, err error) {
	var candidates []string
	// The separator makes WalkDir follow a symbolic link.
	err = filepath.WalkDir(directory+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == originalFileName:
			build, err := readBuild(filepath.Dir(path))
			builds = append(builds, build)
			return err
		case entry.Name() == optionsFileName, filepath.Ext(path) == ".cl", filepath.Ext(path) == ".h":
			candidates = append(candidates, path)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	isUsed := map[string]bool{}
	for _, build := range builds {
		for name := range build.texts {
			isUsed[build.getPath(name)] = true
		}
	}
	return builds, slices.DeleteFunc(candidates, func(path string) bool { return isUsed[path] }), nil
}

func readBuild(directory string) (*editedBuild, error) {
	build := &editedBuild{directory: directory, texts: map[string]string{}}
	content, err := os.ReadFile(build.getPath(originalFileName))
	if err != nil {
		return nil, err
	}
	if build.original, err = parseOriginal(content); err != nil {
		return nil, fmt.Errorf("invalid %s: %w", build.getPath(originalFileName), err)
	}
	names := slices.Concat(slices.Collect(maps.Keys(build.Files)), []string{model.SourceFileName, optionsFileName})
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name != filepath.Base(name) {
			return nil, fmt.Errorf("invalid %s: %q is not the name of a file", build.getPath(originalFileName), name)
		}
		// A file that has been removed is not an edit.
		if err := build.readFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return build, nil
}

func (b *editedBuild) readFile(name string) error {
	content, err := os.ReadFile(b.getPath(name))
	if err != nil {
		return err
	}
	savedHash, wasSaved := b.Files[name]
	isEdited := !wasSaved || computeHash(content) != savedHash
	_, isSource := b.Sources[name]
	switch {
	case name == optionsFileName:
		// Editors add a line break, and some drivers take it for part of an option.
		trimmed := bytes.TrimRight(content, "\r\n")
		isEdited = computeHash(content) != b.Options && computeHash(trimmed) != b.Options
		content = []byte(strings.NewReplacer("\r", " ", "\n", " ").Replace(string(trimmed)))
	case isSource:
	case name == model.SourceFileName && b.isPrecompiled() && b.Function == "clBuildProgram":
	case isEdited:
		return fmt.Errorf("%s cannot be substituted: only the sources and the options of a build can", b.getPath(name))
	default:
		return nil
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return fmt.Errorf("%s contains a NUL byte, expected text in UTF-8", b.getPath(name))
	}
	b.texts[name] = string(content)
	if isEdited {
		b.editedNames = append(b.editedNames, name)
	}
	return nil
}

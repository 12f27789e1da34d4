package programs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

const savedSource, savedOptions, savedBinary = "kernel void k() {}", "-DA=1", "binary"

// writeBuild writes a build's directory as Save does, and then the edited files.
func writeBuild(t testing.TB, directory string, edits map[string]string) {
	t.Helper()
	sourceHash, binaryHash := computeHash([]byte(savedSource)), computeHash([]byte(savedBinary))
	identity := original{
		Format: originalFormat, Function: "clBuildProgram", From: "source", Code: sourceHash,
		Options: computeHash([]byte(savedOptions)), Binaries: []hash{binaryHash},
		Files: map[string]hash{"source.cl": sourceHash, "binary-0.bin": binaryHash}, Sources: map[string]hash{"source.cl": sourceHash},
	}
	encoded, err := identity.encode()
	testenv.Must(t, err)
	saved := map[string]string{
		"original.json": string(encoded), "source.cl": savedSource, "options.txt": savedOptions, "binary-0.bin": savedBinary,
	}
	for _, files := range []map[string]string{saved, edits} {
		for name, content := range files {
			testenv.Write(t, filepath.Join(directory, name), content)
		}
	}
}

func TestLoadRulesRejectsInvalidEdits(t *testing.T) {
	for expected, edits := range map[string]map[string]string{
		"different edits of the same original": {"source.cl": "second edit"},
		"binary-0.bin cannot be substituted":   {"binary-0.bin": "patched"},
		"contains a NUL byte":                  {"options.txt": "-\x00D\x00"},
		"format 2, expected 1":                 {"original.json": `{"format": 2}`},
		"is not the name of a file":            {"original.json": `{"format": 1, "files": {"../a/source.cl": "0"}}`},
	} {
		directory := t.TempDir()
		writeBuild(t, filepath.Join(directory, "a"), map[string]string{"source.cl": "first edit"})
		writeBuild(t, filepath.Join(directory, "b"), edits)
		if _, err := LoadRules(directory); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("the error is %v, expected %q", err, expected)
		}
	}
	if _, err := LoadRules(t.TempDir()); err == nil || !strings.Contains(err.Error(), "holds no saved build") {
		t.Errorf("the error for an empty directory is %v", err)
	}
}

func TestFinalLineBreakInOptionsIsNoEdit(t *testing.T) {
	directory := t.TempDir()
	writeBuild(t, directory, map[string]string{"options.txt": savedOptions + "\r\n"})
	rules, err := LoadRules(directory)
	testenv.Must(t, err)
	if !rules.IsEmpty() {
		t.Errorf("the rules are %v, expected none", rules.list)
	}
}

func FuzzLoadRules(f *testing.F) {
	directory := f.TempDir()
	writeBuild(f, directory, map[string]string{"source.cl": "edited"})
	path := filepath.Join(directory, originalFileName)
	seed, err := os.ReadFile(path)
	testenv.Must(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, content []byte) {
		testenv.Must(t, os.WriteFile(path, content, 0o600))
		rules, err := LoadRules(directory)
		if err != nil {
			return
		}
		for _, rule := range rules.list {
			if rule.sourcePath == "" && rule.optionsPath == "" {
				t.Errorf("the rule %v names no edited file", rule)
			}
		}
	})
}

// Package core tests modules of the library's C core on their own, and the structure of its source.
package core

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

var (
	includeDirective = regexp.MustCompile(`(?m)^#include (["<])([^">]+)`)
	systemSuffix     = regexp.MustCompile(`_(linux|windows)\b`)
)

// module is a header with the C files of the same name. systemHeaders are those of its portable files.
type module struct{ dependencies, systemHeaders []string }

func getModuleName(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if strings.HasPrefix(name, "os_") {
		return "os"
	}
	return systemSuffix.ReplaceAllString(name, "")
}

func readModules(t *testing.T) map[string]module {
	t.Helper()
	modules := map[string]module{}
	for _, directory := range []string{"layer", "shim"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(t), directory, "*.[ch]"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("found %d C files in %s: %v", len(paths), directory, err)
		}
		for _, path := range paths {
			source, err := os.ReadFile(path)
			testenv.Must(t, err)
			name := getModuleName(path)
			m := modules[name]
			for _, match := range includeDirective.FindAllStringSubmatch(string(source), -1) {
				isSystemHeader := match[1] == "<"
				if isSystemHeader && !systemSuffix.MatchString(filepath.Base(path)) {
					m.systemHeaders = append(m.systemHeaders, match[2])
				} else if dependency := getModuleName(match[2]); !isSystemHeader && dependency != name {
					m.dependencies = append(m.dependencies, dependency)
				}
			}
			modules[name] = m
		}
	}
	return modules
}

// A module can call only what it includes, so this rules out call cycles too.
func TestModulesFormNoCycle(t *testing.T) {
	remaining := readModules(t)
	isRemaining := func(name string) bool {
		_, exists := remaining[name]
		return exists
	}
	for previousCount := 0; len(remaining) != previousCount; {
		previousCount = len(remaining)
		maps.DeleteFunc(remaining, func(_ string, m module) bool {
			return !slices.ContainsFunc(m.dependencies, isRemaining)
		})
	}
	if len(remaining) > 0 {
		t.Errorf("these modules are in a cycle, or depend on one: %v", slices.Sorted(maps.Keys(remaining)))
	}
}

func TestOperatingSystemIsBehindOneModule(t *testing.T) {
	portable := []string{"search.h", "setjmp.h", "stdbool.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h"}
	for name, m := range readModules(t) {
		for _, header := range m.systemHeaders {
			if name != "glibc" && !slices.Contains(portable, header) {
				t.Errorf("module %s includes <%s>", name, header)
			}
		}
		if name != "os" && slices.Contains(m.dependencies, "glibc") {
			t.Errorf("module %s uses glibc.h", name)
		}
	}
}

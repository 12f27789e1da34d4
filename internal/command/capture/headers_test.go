//go:build linux

package capture

import (
	"path/filepath"
	"testing"

	"cltap/internal/testenv"
)

func TestHeaderIsFound(t *testing.T) {
	directory := t.TempDir()
	testenv.Write(t, filepath.Join(directory, "two words", "a.h"), "expected")
	testenv.Write(t, filepath.Join(directory, "sub", "b.h"), "expected")
	testenv.Write(t, filepath.Join(directory, "b.h"), "shadowed")
	for source, options := range map[string]string{
		"#include <a.h>":                          `-I "two words"`,
		"# include \"b.h\" // comment\r\n":        "-Isub",
		"#include HEADER":                         `-D HEADER=\"sub/b.h\"`,
		"#define NAME \"sub/b.h\"\n#include NAME": "",
		"#include STRINGIFY(ROOT/b.h)":            "-DROOT=sub",
	} {
		headers := collectHeaders(source, options, directory, nil)
		if len(headers.includes) != 1 || headers.includes[0].to.contents.Value() != "expected" {
			t.Errorf("%q with %q gives %+v", source, options, headers)
		}
	}
}

package manifest

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readStoredManifest(t testing.TB, name string) []byte {
	t.Helper()
	encoded, err := os.ReadFile(filepath.Join("testdata", "version1", name, FileName))
	requireNoError(t, err)
	return encoded
}

// The stored captures are never made again.
func TestStoredCapturesOpen(t *testing.T) {
	for name, expected := range map[string]float32{"linked": 19, "image": 20, "svm": 784, "local_memory": 41} {
		capture, err := Open(filepath.Join("testdata", "version1", name))
		requireNoError(t, err)
		defer capture.Close()
		array, err := capture.OpenArray(capture.Memory[len(capture.Memory)-1].Output)
		requireNoError(t, err)
		defer array.Close()
		var values [17]float32
		requireNoError(t, binary.Read(array, binary.LittleEndian, &values))
		if values[16] != expected {
			t.Errorf("%s: element 16 is %v, expected %v", name, values[16], expected)
		}
	}
}

func TestEditorEncodingsGiveTheSameManifest(t *testing.T) {
	encoded := readStoredManifest(t, "image")
	expected, err := Decode(encoded)
	requireNoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(encoded)
	requireNoError(t, err)
	for name, variant := range map[string][]byte{
		"CRLF": bytes.ReplaceAll(encoded, []byte("\n"), []byte("\r\n")), "BOM": append([]byte("\ufeff"), encoded...), "UTF-16": utf16,
	} {
		if actual, err := Decode(variant); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: got %+v, %v", name, actual, err)
		}
	}
}

func copyStoredCapture(t *testing.T, name string) string {
	t.Helper()
	directory := t.TempDir()
	requireNoError(t, os.CopyFS(directory, os.DirFS(filepath.Join("testdata", "version1", name))))
	return directory
}

func assertOpenFails(t *testing.T, directory, expectedMessage string) {
	t.Helper()
	if _, err := Open(directory); err == nil || !strings.Contains(err.Error(), expectedMessage) {
		t.Errorf("the error is %v, expected %q", err, expectedMessage)
	}
}

func TestEditedManifestGetsAClearError(t *testing.T) {
	for _, test := range [][4]string{
		{"image", `"version": 1`, `"version": 2`, "use a newer cltap"},
		{"image", `"version": 1,`, `"version": 1`, "line 4: invalid JSON"},
		{"image", `"global_size"`, `"globalsize"`, `unknown key "/globalsize"`},
		{"image", `"width": 32`, `"width": "32"`, `"/arguments/0/image/width" is a JSON string`},
		{"image", `"width": 32`, `"width": 33`, "image has 4224 bytes, but its memory has 4096"},
		{"image", `"CL_RGBA"`, `"RGBA"`, "expected a constant of cl_channel_order"},
		{"image", `"memory": 1`, `"memory": 2`, "arguments[1]: memory is 2, expected an index below 2"},
		{"image", `"program.cl"`, `"../program.cl"`, "inside the capture's directory"},
		{"linked", `"program-0-headers/scale.h"`, `"/scale.h"`, "inputs[0]: includes[0]: file"},
		{"svm", `"offset": 3072`, `"offset": 4097`, "exceed the 4096 bytes"},
		{"svm", `"size": 4096`, `"size": 8192`, "has 4096 bytes of data, but size is 8192"},
		{"svm", `"0-input.input.npy"`, `"missing.npy"`, `cannot open "missing.npy"`},
		{"local_memory", `"0200000005000000"`, `"02"`, "value has 1 bytes, expected 8"},
		{"local_memory", `"kind": "local"`, `"kind": "shared"`, `kind is "shared"`},
	} {
		directory, encoded := copyStoredCapture(t, test[0]), string(readStoredManifest(t, test[0]))
		requireNoError(t, os.WriteFile(filepath.Join(directory, FileName), []byte(strings.Replace(encoded, test[1], test[2], 1)), 0o600))
		assertOpenFails(t, directory, test[3])
	}
}

func TestTruncatedOrLinkedArrayIsRefused(t *testing.T) {
	directory := copyStoredCapture(t, "svm")
	path := filepath.Join(directory, "0-input.input.npy")
	requireNoError(t, os.Truncate(path, 1000))
	assertOpenFails(t, directory, "its header states 4096")
	requireNoError(t, os.Remove(path))
	requireNoError(t, os.Symlink(filepath.Join(copyStoredCapture(t, "svm"), filepath.Base(path)), path))
	assertOpenFails(t, directory, "escapes")
}

func TestExpandedSourceKeepsLineNumbers(t *testing.T) {
	program := &Program{Includes: []Include{{Operand: `"a.h"`, File: "a.h"}, {From: "a.h", Operand: "<a.h>", File: "a.h"}}}
	readFile := func(string) ([]byte, error) { return []byte("#pragma once\n#include <a.h>\nint a;"), nil }
	actual, err := ExpandSource(program, "p.cl", []byte("/*\n#include \"a.h\"\n*/\n#if A\n#include \"a.h\"\n#endif\nint b;\n"), readFile)
	const expected = "#line 1 \"p.cl\"\n/*\n#include \"a.h\"\n*/\n#if A\n" +
		"#ifndef CLTAP_HEADER_0\n#define CLTAP_HEADER_0\n#line 1 \"a.h\"\n            \n#line 2 \"a.h\"\n\nint a;\n#endif\n" +
		"#line 5 \"p.cl\"\n\n#endif\n#line 6 \"p.cl\"\n\nint b;\n"
	if err != nil || actual != expected {
		t.Errorf("got %v and\n%s\nexpected\n%s", err, actual, expected)
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"linked", "image", "svm", "local_memory"} {
		f.Add(readStoredManifest(f, name))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		decoded, err := Decode(encoded)
		if err != nil {
			return
		}
		for _, memory := range decoded.Memory {
			if !filepath.IsLocal(memory.Input) {
				t.Errorf("input %q was accepted", memory.Input)
			}
		}
		for _, argument := range decoded.Arguments {
			if argument.Memory != nil && argument.Offset+argument.Size > decoded.Memory[*argument.Memory].Size {
				t.Errorf("argument %+v was accepted", argument)
			}
		}
		reencoded, err := decoded.Encode()
		requireNoError(t, err)
		_, err = Decode(reencoded)
		requireNoError(t, err)
	})
}

func FuzzExpandSource(f *testing.F) {
	f.Add([]byte("#if A\n#include \"a.h\" // x\n#elif B \\\n + 1\n#endif"), []byte("#pragma once\n#include \"a.h\""))
	program := &Program{Includes: []Include{{Operand: `"a.h"`, File: "a.h"}, {From: "a.h", Operand: `"a.h"`, File: "a.h"}}}
	f.Fuzz(func(t *testing.T, source, header []byte) {
		_, err := ExpandSource(program, "p.cl", source, func(string) ([]byte, error) { return header, nil })
		requireNoError(t, err)
	})
}

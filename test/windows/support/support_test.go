//go:build wine

// Package support checks the package that the other Windows tests depend on.
package support

import (
	"os"
	"strings"
	"testing"

	"cltap/internal/testenv/wine"
)

func TestPrefixesAreIsolated(t *testing.T) {
	const key, systemFile = `HKLM\SOFTWARE\cltap-test`, `C:\windows\notepad.exe`
	first := wine.NewPrefix(t)
	first.SetRegistryValue(t, key, "name", "REG_SZ", "first")
	first.CopyFile(t, wine.Compile(t, "testdata/hello.c"), systemFile)
	if result := first.Run(t, "reg", "query", key); !strings.Contains(result.Stdout, "first") {
		t.Errorf("the value was not set: %v", result)
	}
	program := first.CopyFile(t, wine.Compile(t, "testdata/hello.c"), `C:\Programme für Tests\hello.exe`)
	if result := first.Run(t, program, "a b"); result.Status != 3 || result.Stdout != "a b\r\n" || result.Stderr != "" {
		t.Errorf("expected status 3 and the argument: %v", result)
	}

	second := wine.NewPrefix(t)
	if result := second.Run(t, "reg", "query", key); result.Status == 0 {
		t.Errorf("the second prefix has the first one's key: %v", result)
	}
	replaced, _ := os.ReadFile(first.ToHostPath(systemFile))
	if original, err := os.ReadFile(second.ToHostPath(systemFile)); err != nil || string(original) == string(replaced) {
		t.Errorf("replacing %s changed the second prefix; read error: %v", systemFile, err)
	}
}

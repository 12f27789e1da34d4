package text

import "testing"

func TestBaseNamesOfBothSystems(t *testing.T) {
	for path, expected := range map[string]string{
		"/usr/lib/libpocl.so.2":        "libpocl.so.2",
		`/home/a/back\slash`:           `back\slash`,
		`/:/back\slash`:                `back\slash`,
		`C:\Program Files\Größe\a.exe`: "a.exe",
		`c:/mixed\b.dll`:               "b.dll",
		`\\server\share\c.dll`:         "c.dll",
		`\\?\C:\long\d.dll`:            "d.dll",
		"e.dll":                        "e.dll",
	} {
		if name := GetBaseName(path); name != expected {
			t.Errorf("GetBaseName(%q) = %q, expected %q", path, name, expected)
		}
	}
}

package launch

import (
	"testing"

	"cltap/internal/opencl/icd"
)

func TestAttachAddsNoEmptyItemToLists(t *testing.T) {
	for value, expected := range map[string]string{
		"":           "cltap.so",
		"a.so":       "a.so:cltap.so",
		"a.so:":      "a.so:cltap.so",
		"cltap.so:":  "cltap.so:",
		"a.so::b.so": "a.so::b.so:cltap.so", // the loader opens these empty items when untraced too
		"a.so::":     "a.so::cltap.so",
		":":          ":cltap.so",
	} {
		for _, name := range []string{icd.EnvFilenames, icd.EnvLayers} {
			run := Run{Env: Environ{name + "=" + value}, command: []string{"true"}}
			if err := run.attach("cltap.so", "auto"); err != nil {
				t.Fatal(err)
			}
			if got := run.Env.Get(name); got != expected {
				t.Errorf("%s=%s became %q, expected %q", name, value, got, expected)
			}
		}
	}
}

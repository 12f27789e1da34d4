package launch

import (
	"slices"
	"testing"
)

func TestCommandLineIsPassedOnAsTyped(t *testing.T) {
	for _, test := range []struct {
		ownCommandLine string
		command        []string
		expected       string
	}{
		{`cltap run -- app.exe "a"  b`, []string{"app.exe", "a", "b"}, `app.exe "a"  b`},
		{`"C:\a b\cltap" run -o "x app" app`, []string{"app"}, `app`},
		{`cltap run --   "C:\a b\app" /D:"x y" ""`, []string{`C:\a b\app`, "/D:x y", ""}, `"C:\a b\app" /D:"x y" ""`},
		{`cltap run run run`, []string{"run", "run"}, `run run`},
		{`cltap run -- app`, []string{"other"}, ``},
	} {
		if actual := findCommandLine(test.ownCommandLine, test.command); actual != test.expected {
			t.Errorf("findCommandLine(%s, %q) = %s, expected %s", test.ownCommandLine, test.command, actual, test.expected)
		}
	}
}

func TestVariableNamesIgnoreCase(t *testing.T) {
	env := Environ{`=C:=C:\work`, "Cltap_Dir=old"}.With("CLTAP_DIR", "new")
	if expected := (Environ{`=C:=C:\work`, "CLTAP_DIR=new"}); !slices.Equal(env, expected) || env.Get("cltap_dir") != "new" {
		t.Errorf("the environment is %q, expected %q", env, expected)
	}
}

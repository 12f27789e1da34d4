package redact

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestBuildOptionsKeepNamesAndSizes(t *testing.T) {
	const unchanged = ""
	for options, expected := range map[string]string{
		"-cl-std=CL3.0 -cl-fast-relaxed-math -w -O2 -I/usr/include -I \"a b\" -U X -DFLAG -D FLAG -x spir": unchanged,
		" -Werror\t-cl-nv-maxrregcount=32 ": unchanged,
		"-DKEY=abc -w":                      "-DKEY<3 bytes> -w",
		"-D KEY=a":                          "-D KEY<1 byte>",
		"-DKEY=":                            "-DKEY<0 bytes>",
		`-DKEY="a -b" -g`:                   "-DKEY<6 bytes> -g",
		`"-DKEY=a -b" -g`:                   "-DKEY<4 bytes> -g",
		`-D "KEY=a -b"`:                     "-D KEY<4 bytes>",
		`-DKEY="a -b`:                       "-DKEY<5 bytes>",
		"-DKEY=a b":                         "-DKEY<1 byte> <1 byte>",
		"-DF(x)=x+1":                        "-DF<7 bytes>",
		"--token=abc":                       "--token<3 bytes>",
		"-I -DKEY=abc":                      "-I -DKEY<3 bytes>",
		"-D -DKEY=abc":                      "-D <9 bytes>",
	} {
		if expected == unchanged {
			expected = options
		}
		if actual := FilterBuildOptions(options); actual != expected {
			t.Errorf("%q becomes %q, expected %q", options, actual, expected)
		}
	}
}

func TestNoSpellingOfADefinitionLeaksItsValue(t *testing.T) {
	flags := []string{"-D", "-D ", "-D\t", "-D\n ", "/D", "--define-macro ", "--define-macro=", "-Wp,-D", "-Xclang -D"}
	definitions := []string{"NAME=%s", "NAME =%s", "NAME = %s", "NAME(a,b)=%s", "NAME(a, b)=%s", `"NAME"=%s`}
	values := []string{
		"CANARY", "1+CANARY", "a=CANARY", "-CANARY", "a CANARY", `a\ -CANARY`, `"a -CANARY"`, `'a -DCANARY'`, `\"a -CANARY\"`,
		`"a\" -CANARY"`, `"\"a -I CANARY\""`, "(1 -CANARY)", "{1, -CANARY}", `'"' CANARY`, `a"b -CANARY"c`, "é\xffCANARY",
	}
	for _, flag := range flags {
		for _, definition := range definitions {
			for _, value := range values {
				if definition == "NAME = %s" && value == "-CANARY" {
					continue // Every compiler takes that for an option.
				}
				options := "-w " + flag + fmt.Sprintf(definition, value) + " -g"
				filtered := FilterBuildOptions(options)
				if strings.Contains(filtered, "CANARY") || !strings.Contains(filtered, "NAME") || !strings.HasSuffix(filtered, " -g") {
					t.Errorf("%q becomes %q", options, filtered)
				}
			}
		}
	}
}

// Values of equal length must give equal output, or the output would tell something of them.
func TestFilteredOptionsDependOnlyOnTheSizeOfValues(t *testing.T) {
	formats := rapid.SampledFrom([]string{`-DNAME="%s"`, `-D NAME='%s'`, `"-DNAME=%s"`, `-D "NAME=%s"`, `-DNAME=\"%s\"`})
	rapid.Check(t, func(t *rapid.T) {
		format := formats.Draw(t, "format") + " -w"
		value := rapid.StringMatching(`[-a-zDI0-9 =(){},/\t]{1,20}`).Draw(t, "value")
		actual := FilterBuildOptions(fmt.Sprintf(format, value))
		if expected := FilterBuildOptions(fmt.Sprintf(format, strings.Repeat("x", len(value)))); actual != expected {
			t.Fatalf("got %q, expected %q", actual, expected)
		}
	})
}

var buildLogs = map[string]struct{ log, expected string }{
	"PoCL": {
		"error: /tmp/pocl/tempfile_a1.cl:1:42: use of undeclared identifier 'CANARY'\n" +
			"error: /tmp/a.cl:2:7 <Spelling=<command line>:3:13>: invalid suffix 'CANARY' on integer constant\n" +
			"warning: /tmp/a.cl:3:9: implicit conversion from 'long' to 'int' changes value from 31337313373 to 1272542301\n" +
			"error: /tmp/a.cl:4:2: the passphrase is canary fish\n" +
			"Invalid build option: -CANARY\nDevice pthread failed to build the program\n",
		"error: /tmp/pocl/tempfile_a1.cl:1:42: use of undeclared identifier …\n" +
			"error: /tmp/a.cl:2:7 <Spelling=<command line>:3:13>: invalid suffix … on integer constant\n" +
			"warning: /tmp/a.cl:3:9: implicit conversion from 'long' to 'int' changes value from … to …\n" +
			"error: /tmp/a.cl:4:2: the … is …\nInvalid build option: …",
	},
	"rusticl": {
		"input.cl:1:30: error: expected ';' after expression\n  v[0] = 1 // CANARY\n          ^\n          ;\n" +
			"<command line>:1:13: note: expanded from here\n#define KEY CANARY\n            ^~~~~~\n1 error generated.\n",
		"input.cl:1:30: error: expected ';' after expression\n<command line>:1:13: note: expanded from here",
	},
	"clang with line numbers": {
		"a.cl:7:3: error: static assertion failed: \"CANARY\"\r\n    7 | CANARY(1);\r\n      | ^~~~~~\r\n",
		"a.cl:7:3: error: static assertion failed: …",
	},
	"NVIDIA": {
		"<kernel>:3:9: error: use of undeclared identifier 'CANARY'; did you mean 'CANARY2'?\n\tint a = CANARY;\n\t        ^\n" +
			"ptxas error   : Entry function 'k' uses too much shared data (0x31337 bytes)\n" +
			"Error in processing command line: Don't understand command line argument \"CANARY\"!\n",
		"<kernel>:3:9: error: use of undeclared identifier … did you mean …\n" +
			"ptxas error   : Entry function … uses too much shared data (…\n" +
			"Error in processing command line: Don't understand command line argument …",
	},
	"EDG": {
		"\"/tmp/OCL1.cl\", line 3: error: identifier \"CANARY\" is undefined\n  a = CANARY;\n      ^\n",
		"\"/tmp/OCL1.cl\", line 3: error: identifier … is undefined",
	},
	"source that resembles a diagnostic": {
		"a.cl:1:1: error: expected expression\nerror: return value;\n^\n",
		"a.cl:1:1: error: expected expression",
	},
}

func TestBuildLogsKeepOnlyTheCompilersWording(t *testing.T) {
	for name, test := range buildLogs {
		expected := fmt.Sprintf("%s\n<redacted from a log of %d bytes>", test.expected, len(test.log))
		if actual := FilterBuildLog(test.log); actual != expected {
			t.Errorf("%s: got\n%s\nexpected\n%s", name, actual, expected)
		}
	}
}

func FuzzFilters(f *testing.F) {
	for _, test := range buildLogs {
		f.Add(test.log)
	}
	f.Add(`-D "A=\" -I (`)
	f.Fuzz(func(t *testing.T, input string) {
		if strings.Contains(input, "CANARY") {
			return
		}
		FilterBuildOptions(input)
		escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(input)
		if filtered := FilterBuildOptions(`-DA="` + escaped + ` -CANARY"`); strings.Contains(filtered, "CANARY") {
			t.Errorf("the options become %q", filtered)
		}
		filtered := FilterBuildLog("a.cl:1:1: error: " + input + " CANARY;")
		if strings.Contains(filtered, "CANARY") || !utf8.ValidString(filtered) {
			t.Errorf("the log becomes %q", filtered)
		}
	})
}

// Package docs checks the manual against the product.
//
// A block fenced as sh is run: all those of a page in order, in one shell, on PoCL, with cltap and
// the examples on PATH. A command that is meant to fail ends in "# exits N". A block fenced as
// console is not run, but its cltap verbs and flags and its make targets must exist.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

var (
	fence      = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	exits      = regexp.MustCompile(`(?m)^(.*\S) +# exits (\d+).*$`)
	invocation = regexp.MustCompile(`(?m)(?:^ *(?:\$ )?|sudo |[|;&] |-n \d+ )(?:\w+=\S* +)*(?:\S*bin/)?cltap +([^|;&<>#)\n]*)`)
	makeTarget = regexp.MustCompile(`(?m)^\$ (?:sudo )?make +([a-z][a-z-]*)(?:$| )`)
	link       = regexp.MustCompile(`\]\(([^)#:]+)(?:#[^)]*)?\)`)
	// What would reach beyond the scratch folder: the system's vendors folder, or a collector.
	outside = regexp.MustCompile(`(?m)sudo|cltap (un)?install *(#.*)?$|(cp|ln|mv|rm|tee|>) .*/etc/OpenCL\S* *(#.*)?$|OTLP_\w*ENDPOINT|[ =,]otlp($|[ ,])`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func eachPage(t *testing.T, check func(t *testing.T, path, page string)) {
	pages, _ := filepath.Glob(testenv.Root(t) + "/docs/*.md")
	top, _ := filepath.Glob(testenv.Root(t) + "/*.md")
	for _, path := range append(top, pages...) {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, path, read(t, path)) })
	}
}

func blocks(page, language string) (joined string) {
	for _, block := range fence.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			joined += block[2]
		}
	}
	return joined
}

// runScript runs commands in a folder that looks like a built checkout.
func runScript(t *testing.T, script string) testenv.Result {
	script = exits.ReplaceAllString(script, `status=0; $1 || status=$$?; test $$status = $2`)
	p := testenv.Setup{Env: []string{"CLTAP_DIR"}}.Command(t, "bash", "-exc", script)
	links := map[string]string{
		"examples":              testenv.Root(t) + "/examples",
		"include":               testenv.Root(t) + "/include",
		"build/bin/cltap":       testenv.Cltap(t),
		"build/lib/libcltap.so": testenv.Library(t),
	}
	sources, _ := filepath.Glob(links["examples"] + "/*.c")
	for _, source := range sources {
		name := strings.TrimSuffix(filepath.Base(source), ".c")
		links[name], links["build/examples/"+name] = testenv.Example(t, name), testenv.Example(t, name)
	}
	for name, target := range links {
		testenv.Must(t, os.MkdirAll(filepath.Dir(p.Home+"/"+name), 0o755))
		testenv.Must(t, os.Symlink(target, p.Home+"/"+name))
	}
	testenv.Write(t, p.Home+"/build/layer.icd", testenv.Library(t)+"\n")
	p.Setenv("PATH=" + p.Home + "/build/bin:" + p.Home + "/build/examples:" + os.Getenv("PATH"))
	return p.Finish(t)
}

func TestCommandsRun(t *testing.T) {
	eachPage(t, func(t *testing.T, _, page string) {
		script := blocks(page, "sh")
		if found := outside.FindString(script); found != "" {
			t.Fatalf("%q cannot be run by a test; fence it as console", found)
		}
		if script != "" {
			runScript(t, script).Succeeded(t)
		}
	})
}

func TestWrongCommandsAreCaught(t *testing.T) {
	for script, good := range map[string]bool{
		"null_platform # exits 1": true, "null_platform\ntrue": false, "device_query # exits 1\ntrue": false,
	} {
		if r := runScript(t, script); (r.Status == 0) != good {
			t.Errorf("%q: %v", script, r)
		}
	}
	if wrong := unknownUsage(t, "$ cltap report --json\n$ A=1 cltap report --jsn\n$ sudo cltap instal\n"); len(wrong) != 2 {
		t.Errorf("want two wrong lines, got %q", wrong)
	}
}

// unknownUsage has cltap parse each of its command lines in a text, and returns the complaints.
func unknownUsage(t *testing.T, text string) (complaints []string) {
	for _, line := range invocation.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
		own, _, _ := strings.Cut(line[1]+" ", " -- ")
		words := strings.Fields(strings.NewReplacer(`'`, "", `"`, "").Replace(own))
		if len(words) == 0 {
			continue
		}
		r := testenv.Setup{}.Run(t, append([]string{testenv.Reader(t), words[0], "--help"}, words[1:]...)...)
		if r.Status != 0 {
			complaints = append(complaints, "cltap "+line[1]+": "+r.Stderr)
		}
	}
	return complaints
}

func TestShownCommandsExist(t *testing.T) {
	makefile := read(t, testenv.Root(t)+"/Makefile")
	eachPage(t, func(t *testing.T, _, page string) {
		typed := strings.Join(regexp.MustCompile(`(?m)^ *\$ (?:.*\\\n)*.*`).FindAllString(blocks(page, "console"), -1), "\n")
		for _, complaint := range unknownUsage(t, typed) {
			t.Error(complaint)
		}
		for _, target := range makeTarget.FindAllStringSubmatch(typed, -1) {
			if !strings.Contains(makefile, "\n"+target[1]+":") {
				t.Errorf("the Makefile has no target %s", target[1])
			}
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, page string) {
		for _, target := range link.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), target[1])); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestEveryHelpHasAnExample(t *testing.T) {
	section := func(help, title string) string {
		_, rest, _ := strings.Cut(help, "\n"+title+":\n")
		return regexp.MustCompile(`(?m)^\w[\w ]*:$`).Split(rest, 2)[0]
	}
	seen := 0
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		verb := queue[0]
		help := testenv.Setup{}.Run(t, append([]string{testenv.Reader(t)}, strings.Fields(verb+" --help")...)...).Succeeded(t).Stdout
		examples := section(help, "Examples")
		if !strings.Contains(examples, "cltap"+verb) {
			t.Errorf("cltap%s --help has no example of it", verb)
		}
		for _, complaint := range unknownUsage(t, examples) {
			t.Error(complaint)
		}
		for _, name := range regexp.MustCompile(`(?m)^  (\w+)`).FindAllStringSubmatch(section(help, "Available Commands"), -1) {
			queue = append(queue, verb+" "+name[1])
		}
		seen++
	}
	if seen < 10 {
		t.Errorf("found only %d verbs", seen)
	}
}

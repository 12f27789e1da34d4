//go:build linux

package capture

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unique"

	"cltap/internal/command/capture/manifest"
)

const maxHeaderCount = 4096

type header struct {
	name     string // unique among the program's headers, and valid as a file name
	path     string // "" for a header of clCompileProgram
	contents unique.Handle[string]
}

type include struct {
	from, to *header // from is nil for the program's source
	operand  string
}

// headerSet has the headers that a source may include. Conditionals are not evaluated.
type headerSet struct {
	includes           []include
	unresolvedOperands []string
}

type headerCollector struct {
	headerSet
	workingDirectory  string
	searchDirectories []string
	macros            map[string]string // without parameters
	embedded          map[string]string
	headers           map[string]*header // by absolute path, or by the name of an embedded header
	usedNames         map[string]bool
}

var (
	optionPattern     = regexp.MustCompile(`(?:^|\s)-([ID])\s*((?:"[^"]*"|\\.|[^\s"\\])+)`)
	definitionPattern = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\S+)[ \t\r]*$`)
	identifierPattern = regexp.MustCompile(`\w+`)
	// A macro that makes a string of its argument.
	stringificationPattern = regexp.MustCompile(`^\w+\s*\((.*)\)$`)
	unsafeNamePattern      = regexp.MustCompile(`[^\w.+-]`)
)

func collectHeaders(source, options, workingDirectory string, embedded map[string]string) headerSet {
	c := headerCollector{
		workingDirectory: workingDirectory, embedded: embedded,
		macros: map[string]string{}, headers: map[string]*header{}, usedNames: map[string]bool{},
	}
	for _, match := range optionPattern.FindAllStringSubmatch(options, -1) {
		if match[1] == "I" {
			c.searchDirectories = append(c.searchDirectories, strings.NewReplacer(`"`, "", `\ `, " ").Replace(match[2]))
		} else if name, value, hasValue := strings.Cut(match[2], "="); hasValue {
			c.macros[name] = strings.ReplaceAll(value, `\"`, `"`)
		}
	}
	c.scanSource(nil, source)
	return c.headerSet
}

func (c *headerCollector) scanSource(from *header, source string) {
	operands := manifest.ListIncludeOperands([]byte(source))
	if len(operands) == 0 && from == nil {
		return
	}
	for _, match := range definitionPattern.FindAllStringSubmatch(source, -1) {
		if _, isDefined := c.macros[match[1]]; !isDefined {
			c.macros[match[1]] = match[2]
		}
	}
	isResolved := map[string]bool{}
	for _, operand := range operands {
		if isResolved[operand] {
			continue
		}
		isResolved[operand] = true
		if found := c.findHeader(from, operand); found != nil {
			c.includes = append(c.includes, include{from, found, operand})
		} else {
			c.unresolvedOperands = append(c.unresolvedOperands, operand)
		}
	}
}

// expandOperand returns the file name of a directive's operand, and whether it is between angle brackets.
func (c *headerCollector) expandOperand(operand string) (name string, isAngled bool) {
	const maxExpansionCount = 8
	for range maxExpansionCount {
		if strings.HasPrefix(operand, `"`) || strings.HasPrefix(operand, "<") {
			break
		}
		if match := stringificationPattern.FindStringSubmatch(operand); match != nil {
			operand = `"` + strings.ReplaceAll(identifierPattern.ReplaceAllStringFunc(match[1], c.expandMacro), `"`, "") + `"`
		} else {
			operand = c.expandMacro(operand)
		}
	}
	return strings.Trim(operand, `"<>`), strings.HasPrefix(operand, "<")
}

func (c *headerCollector) expandMacro(name string) string {
	if value, isDefined := c.macros[name]; isDefined {
		return value
	}
	return name
}

func (c *headerCollector) findHeader(from *header, operand string) *header {
	name, isAngled := c.expandOperand(operand)
	if contents, isEmbedded := c.embedded[filepath.Clean(name)]; isEmbedded {
		return c.addHeader(filepath.Clean(name), "", contents)
	}
	var directories []string
	if from != nil && from.path != "" && !isAngled {
		directories = append(directories, filepath.Dir(from.path))
	}
	for _, directory := range append(append(directories, c.searchDirectories...), ".") {
		candidate := name
		if !filepath.IsAbs(candidate) {
			candidate = directory + "/" + candidate
		}
		if !filepath.IsAbs(candidate) {
			candidate = c.workingDirectory + "/" + candidate
		}
		if found := c.loadHeader(candidate); found != nil {
			return found
		}
	}
	return nil
}

func (c *headerCollector) loadHeader(candidate string) *header {
	info, err := os.Stat(candidate)
	if err != nil || !info.Mode().IsRegular() || info.Size() > manifest.MaxCodeSize {
		return nil
	}
	directory, name := filepath.Split(candidate)
	if directory, err = filepath.EvalSymlinks(directory); err != nil {
		return nil
	}
	headerPath := filepath.Join(directory, name)
	if known := c.headers[headerPath]; known != nil {
		return known
	}
	contents, err := os.ReadFile(headerPath)
	if err != nil {
		return nil
	}
	return c.addHeader(headerPath, headerPath, string(contents))
}

func (c *headerCollector) addHeader(key, headerPath, contents string) *header {
	if known := c.headers[key]; known != nil || len(c.headers) == maxHeaderCount {
		return known
	}
	name := makeFileName(filepath.Base(key))
	for c.usedNames[strings.ToLower(name)] {
		name = fmt.Sprintf("%d-%s", len(c.headers), name)
	}
	added := &header{name, headerPath, unique.Make(contents)}
	c.headers[key], c.usedNames[strings.ToLower(name)] = added, true
	c.scanSource(added, contents)
	return added
}

// makeFileName returns a portable file name for text from the traced program.
func makeFileName(name string) string {
	const maxLength = 100
	name = unsafeNamePattern.ReplaceAllString(name, "_")
	if strings.Trim(name, ".") == "" {
		return "_"
	}
	return name[:min(len(name), maxLength)]
}

func (s headerSet) export(directory string, files map[string]string) (includes []manifest.Include, notes []string) {
	for _, include := range s.includes {
		exported := manifest.Include{Operand: include.operand, File: path.Join(directory, include.to.name), Path: include.to.path}
		if include.from != nil {
			exported.From = path.Join(directory, include.from.name)
		}
		files[exported.File] = include.to.contents.Value()
		includes = append(includes, exported)
	}
	if len(s.unresolvedOperands) > 0 {
		notes = append(notes, "no header was found for #include "+strings.Join(s.unresolvedOperands, ", ")+
			", which matters unless a conditional excludes it or the driver supplies it")
	}
	return includes, notes
}

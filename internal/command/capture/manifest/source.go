package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// directive is an #include, or an #else, #elif or #endif, whose operand is "".
type directive struct {
	operand    string
	start, end int // in bytes, without the line ending
}

var (
	commentOrLiteralPattern = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'`)
	directivePattern        = regexp.MustCompile(
		`(?m)^[ \t]*(#[ \t]*(?:include\b[ \t]*([^\r\n]*\S)|(?:else|elif|endif)\b(?:(?:\\\r?\n|[^\r\n])*\S)?))`)
	pragmaOncePattern = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b`)
)

// blankComments returns the source with spaces in place of its comments. Offsets and line numbers are unchanged.
func blankComments(source []byte) []byte {
	return commentOrLiteralPattern.ReplaceAllFunc(source, func(match []byte) []byte {
		if match[0] != '/' {
			return match
		}
		blanked := bytes.Clone(match)
		for index, character := range blanked {
			if character != '\n' {
				blanked[index] = ' '
			}
		}
		return blanked
	})
}

func listDirectives(source []byte) (directives []directive) {
	if !bytes.Contains(source, []byte("include")) {
		return nil
	}
	code := blankComments(source)
	for _, match := range directivePattern.FindAllSubmatchIndex(code, -1) {
		found := directive{start: match[2], end: match[3]}
		if match[4] >= 0 {
			found.operand = string(code[match[4]:match[5]])
		}
		directives = append(directives, found)
	}
	return directives
}

// ListIncludeOperands returns the operand of each #include in a source, whether or not a conditional excludes it.
func ListIncludeOperands(source []byte) (operands []string) {
	for _, directive := range listDirectives(source) {
		if directive.operand != "" {
			operands = append(operands, directive.operand)
		}
	}
	return operands
}

// ExpandSource returns a source that builds without the captured headers: each directive in program.Includes is
// replaced by its header, between #line directives that keep file names and line numbers. source is the contents of
// program.Source or an edit of it, and sourceName is its name in the compiler's messages.
func (c *Capture) ExpandSource(program *Program, sourceName string, source []byte) (string, error) {
	return ExpandSource(program, sourceName, source, c.ReadFile)
}

// ExpandSource is Capture.ExpandSource for headers that readFile supplies.
func ExpandSource(program *Program, sourceName string, source []byte, readFile func(name string) ([]byte, error)) (string, error) {
	e := expander{readFile: readFile, headerNames: map[[2]string]string{}, headers: map[string]*parsedSource{}}
	for _, include := range program.Includes {
		e.headerNames[[2]string{include.From, include.Operand}] = include.File
	}
	parsed, err := parseSource(sourceName, source)
	if err == nil {
		err = e.expand("", parsed)
	}
	return e.output.String(), err
}

type parsedSource struct {
	name       string
	contents   []byte
	directives []directive
	guardName  string // of the include guard that replaces #pragma once
}

func parseSource(name string, contents []byte) (*parsedSource, error) {
	contents, err := decodeText(contents)
	return &parsedSource{name: name, contents: contents, directives: listDirectives(contents)}, err
}

type expander struct {
	readFile    func(name string) ([]byte, error)
	headerNames map[[2]string]string // by Include.From and Include.Operand
	headers     map[string]*parsedSource
	openHeaders []string
	output      strings.Builder
}

func (e *expander) expand(from string, source *parsedSource) error {
	copiedSize, lineNumber := 0, 1
	copyUpTo := func(offset int) {
		e.output.Write(source.contents[copiedSize:offset])
		lineNumber += bytes.Count(source.contents[copiedSize:offset], []byte("\n"))
	}
	for _, directive := range source.directives {
		switch headerName := e.headerNames[[2]string{from, directive.operand}]; {
		case directive.operand == "" && copiedSize > 0:
			// The compiler may have skipped the #line that follows a header.
			copyUpTo(directive.end)
			e.output.WriteString("\n")
		case directive.operand != "" && headerName != "":
			if copiedSize == 0 && from == "" {
				e.writeLineDirective(1, source.name)
			}
			copyUpTo(directive.start)
			if err := e.expandHeader(headerName); err != nil {
				return err
			}
		default:
			continue
		}
		copiedSize = directive.end
		e.writeLineDirective(lineNumber, source.name)
	}
	e.output.Write(source.contents[copiedSize:])
	return nil
}

func (e *expander) writeLineDirective(lineNumber int, name string) {
	fmt.Fprintf(&e.output, "#line %d %s\n", lineNumber, strconv.QuoteToASCII(name))
}

func (e *expander) expandHeader(name string) error {
	if e.output.Len() > MaxCodeSize {
		return fmt.Errorf("the source with its headers exceeds %d bytes", MaxCodeSize)
	}
	if slices.Contains(e.openHeaders, name) {
		return nil // The header's include guard makes a nested copy empty.
	}
	header, err := e.loadHeader(name)
	if err != nil {
		return err
	}
	if header.guardName != "" {
		fmt.Fprintf(&e.output, "#ifndef %s\n#define %[1]s\n", header.guardName)
	}
	e.writeLineDirective(1, name)
	e.openHeaders = append(e.openHeaders, name)
	err = e.expand(name, header)
	e.openHeaders = e.openHeaders[:len(e.openHeaders)-1]
	e.output.WriteString("\n")
	if header.guardName != "" {
		e.output.WriteString("#endif\n")
	}
	return err
}

func (e *expander) loadHeader(name string) (*parsedSource, error) {
	if header := e.headers[name]; header != nil {
		return header, nil
	}
	contents, err := e.readFile(name)
	if err != nil {
		return nil, err
	}
	header, err := parseSource(name, contents)
	if err != nil {
		return nil, err
	}
	if pragma := pragmaOncePattern.FindIndex(blankComments(header.contents)); pragma != nil {
		header.guardName = fmt.Sprintf("CLTAP_HEADER_%d", len(e.headers))
		copy(header.contents[pragma[0]:], bytes.Repeat([]byte(" "), pragma[1]-pragma[0]))
	}
	e.headers[name] = header
	return header, nil
}

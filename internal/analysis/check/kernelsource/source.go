// Package kernelsource finds out from OpenCL C source how a kernel uses its parameters.
//
// It is no compiler: it expands no macro and follows no call. So each answer has two forms, what the kernel may do and
// what it certainly does, and whatever it does not understand counts towards the first alone.
package kernelsource

import (
	"slices"
	"strings"
)

// File is the source of one program, with its build options.
type File struct {
	tokens      []token
	macros      map[string][][]string // the definitions of each name
	macroWords  map[string]bool       // every token of a macro's definition or of the options
	optionWords map[string]bool
	hasInclude  bool
	definitions []definition // of kernels, in order
}

// definition has the indexes of a kernel's name, and of the brace that opens its body.
type definition struct{ name, body int }

// Kernel is what the source shows about a kernel.
type Kernel struct {
	Parameters []Parameter
	// MayMakeNaN is set if the code that the kernel can reach names a NaN, or makes a float from bits.
	MayMakeNaN bool
	// IgnoresDimension is set for a dimension in which all work-items certainly do the same.
	IgnoresDimension [3]bool
}

// Parameter is one parameter of a kernel.
type Parameter struct {
	Name     string
	TypeName string // of the elements of a pointer, with simple typedefs and macros resolved
	IsConst  bool

	MayRead, MayWrite bool
	// These hold for a launch in which at least one work-item passes the kernel's tests of its id.
	Reads, Writes      bool
	ReadsBeforeWriting bool
	IsAtomic           bool // some use is an atomic operation
	// Subscript is set if every use is certain and has that subscript.
	Subscript *Subscript
}

// Subscript is get_global_id(0), with the values of up to two parameters. An index of -1 is no parameter.
type Subscript struct {
	OffsetIndex int // is added to the id
	LimitIndex  int // only lower ids get to the use
}

// Parse never fails.
func Parse(source, options string) *File {
	f := &File{macros: map[string][][]string{}, macroWords: map[string]bool{}, optionWords: map[string]bool{}}
	conditionalCount := 0
	for _, line := range splitLines(source) {
		switch {
		case line[0] != "#":
			for _, text := range line {
				f.tokens = append(f.tokens, token{text: text, conditionalCount: conditionalCount})
			}
		case len(line) < 2:
		case line[1] == "define" && len(line) > 2:
			f.macros[line[2]] = append(f.macros[line[2]], line[3:])
			for _, word := range line[3:] {
				f.macroWords[word] = true
			}
		case line[1] == "include":
			f.hasInclude = true
		case strings.HasPrefix(line[1], "if") || strings.HasPrefix(line[1], "el") || line[1] == "endif":
			conditionalCount++
		}
	}
	unquotedOptions := strings.NewReplacer(`"`, " ", "-D", " ").Replace(options)
	for _, word := range slices.Concat(splitLines(unquotedOptions)...) {
		f.optionWords[word], f.macroWords[word] = true, true
	}
	f.hasInclude = f.hasInclude || f.optionWords["include"]
	matchBrackets(f.tokens)
	f.findDefinitions()
	return f
}

// getText returns "" for an index outside the file.
func (f *File) getText(index int) string {
	if index < 0 || index >= len(f.tokens) {
		return ""
	}
	return f.tokens[index].text
}

func (f *File) isMacro(name string) bool {
	return f.macros[name] != nil || f.optionWords[name] && isIdentifier(name)
}

func (f *File) findDefinitions() {
	isInKernelHead, name := false, 0
	for i := 0; i < len(f.tokens); i++ {
		switch t := f.tokens[i]; {
		case t.text == "kernel" || t.text == "__kernel":
			isInKernelHead, name = true, 0
		case t.text == ";":
			isInKernelHead = false
		case !isInKernelHead || t.closer == 0:
		case t.text == "(":
			if f.getText(i-1) != "__attribute__" {
				name = i - 1
			}
			i = t.closer
		case t.text == "{":
			if name > 0 {
				f.definitions = append(f.definitions, definition{name, i})
			}
			isInKernelHead, i = false, t.closer
		}
	}
}

// FindKernel returns nil unless the source has exactly one definition of the kernel, with a plain parameter list.
func (f *File) FindKernel(name string) *Kernel {
	hasName := func(d definition) bool { return f.getText(d.name) == name }
	index := slices.IndexFunc(f.definitions, hasName)
	if index < 0 || slices.ContainsFunc(f.definitions[index+1:], hasName) || f.isMacro(name) {
		return nil
	}
	found := f.definitions[index]
	parameters, isPlain := f.parseParameters(found.name + 1)
	if !isPlain {
		return nil
	}
	kernel := &Kernel{Parameters: parameters}
	analyzeBody(f, kernel, found.body)
	f.analyzeReachableCode(kernel, found)
	return kernel
}

var qualifiers = []string{
	"global", "local", "constant", "private", "const", "volatile", "restrict", "read_only", "write_only", "read_write",
}

func (f *File) parseParameters(opener int) (parameters []Parameter, isPlain bool) {
	closer := f.tokens[opener].closer
	if f.tokens[opener].conditionalCount != f.tokens[closer].conditionalCount {
		return nil, false
	}
	var words []string
	for i := opener + 1; i <= closer; i++ {
		text := f.getText(i)
		hasComma := func(definition []string) bool { return slices.Contains(definition, ",") }
		switch {
		case text == "(" || slices.ContainsFunc(f.macros[text], hasComma):
			return nil, false
		case text != "," && i < closer:
			words = append(words, text)
		case len(words) >= 2 && isIdentifier(words[len(words)-1]):
			parameters, words = append(parameters, f.parseParameter(words)), nil
		default:
			return nil, i == closer && len(parameters) == 0 && (len(words) == 0 || words[0] == "void")
		}
	}
	return parameters, true
}

func (f *File) parseParameter(words []string) Parameter {
	parameter := Parameter{Name: words[len(words)-1]}
	var typeWords []string
	for _, word := range words[:len(words)-1] {
		if word == "*" {
			break
		}
		if qualifier := strings.Trim(word, "_"); !slices.Contains(qualifiers, qualifier) {
			typeWords = append(typeWords, word)
		} else if qualifier == "const" || qualifier == "constant" || qualifier == "read_only" {
			parameter.IsConst = true
		}
	}
	parameter.TypeName = f.ResolveType(strings.Replace(strings.Join(typeWords, " "), "unsigned ", "u", 1))
	return parameter
}

// ResolveType returns the type that a name stands for, if it has one definition of one word. Otherwise it returns name.
func (f *File) ResolveType(name string) string {
	definitions := slices.Clone(f.macros[name])
	for i := range f.tokens {
		if f.tokens[i].text == "typedef" && f.getText(i+2) == name && f.getText(i+3) == ";" {
			definitions = append(definitions, []string{f.getText(i + 1)})
		}
	}
	if len(definitions) != 1 || len(definitions[0]) != 1 || f.optionWords[name] {
		return name
	}
	return definitions[0][0]
}

// analyzeReachableCode reads all but the bodies of the other kernels.
func (f *File) analyzeReachableCode(kernel *Kernel, own definition) {
	isOpaque := f.hasInclude || f.macroWords["##"]
	var usesDimension [3]bool
	visit := func(word, dimension string) {
		switch {
		case word == "NAN" || word == "nan" || hasPrefix(word, "as_float", "as_double", "as_half"):
			kernel.MayMakeNaN = true
		case hasPrefix(word, "get_global_", "get_local_", "get_group_", "get_num_groups", "get_enqueued_"):
			if index := slices.Index([]string{"0", "1", "2"}, dimension); index >= 0 {
				usesDimension[index] = true
			} else {
				isOpaque = true
			}
		case hasPrefix(word, "atom", "async_", "work_group_", "printf", "asm", "__asm", "__builtin", "enqueue_") ||
			strings.Contains(word, "sub_group") || strings.HasSuffix(word, "_pipe"):
			isOpaque = true
		}
	}
	for word := range f.macroWords {
		visit(word, "")
	}
	otherKernels, nextDefinition := map[string]bool{}, 0
	for _, d := range f.definitions {
		otherKernels[f.getText(d.name)] = d != own
	}
	for i := 0; i < len(f.tokens); i++ {
		if nextDefinition < len(f.definitions) && i == f.definitions[nextDefinition].name {
			d := f.definitions[nextDefinition]
			if nextDefinition++; d != own {
				i = f.tokens[d.body].closer
				continue
			}
		}
		isOpaque = isOpaque || otherKernels[f.getText(i)]
		if dimension := f.getText(i + 2); f.getText(i+1) == "(" && f.getText(i+3) == ")" {
			visit(f.getText(i), dimension)
		} else {
			visit(f.getText(i), "")
		}
	}
	for dimension, isUsed := range usesDimension {
		kernel.IgnoresDimension[dimension] = !isOpaque && !isUsed && usesDimension != [3]bool{}
	}
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

package model

import (
	"regexp"
	"slices"
	"strings"

	"cltap/trace"
)

// maxSignatureBytes bounds the signatures that are kept of all programs.
const maxSignatureBytes = 16 << 20

// signatureStore has the trace.KernelSignatures of each source.
type signatureStore struct {
	linesByHash map[uint64]string
	byteCount   int
	parsed      map[signatureKey][]trace.KernelParameter
}

type signatureKey struct {
	sourceHash uint64
	kernelName string
}

func (s *signatureStore) add(program *Program, lines string) {
	if program.From == "source" && s.linesByHash[program.Hash] == "" && s.byteCount < maxSignatureBytes {
		storeBounded(&s.linesByHash, program.Hash, lines)
		s.byteCount += len(lines)
	}
}

// FindParameters returns a kernel's parameters from the driver's description, which may be nil, or else as the source
// spells them. It returns nil if that leaves any doubt. The type names may be typedefs or macros.
func (m *Model) FindParameters(kernel trace.Object, description *trace.KernelDescription) []trace.KernelParameter {
	if description != nil && description.Parameters != nil {
		return description.Parameters
	}
	object := m.programs.kernels[kernel.Number]
	if kernel.Kind != "kernel" || object == nil || object.program == nil || object.program.From != "source" {
		return nil
	}
	parameters := m.evidence.signatures.find(signatureKey{object.program.Hash, kernel.Label})
	if description != nil && description.ParameterCount >= 0 && description.ParameterCount != len(parameters) {
		return nil
	}
	return parameters
}

func (s *signatureStore) find(key signatureKey) []trace.KernelParameter {
	parameters, isParsed := s.parsed[key]
	if lines := s.linesByHash[key.sourceHash]; !isParsed && lines != "" {
		parameters = findParameters(lines, key.kernelName)
		storeBounded(&s.parsed, key, parameters)
	}
	return parameters
}

// findParameters returns nil unless all the signatures of that name are equal.
func findParameters(lines, kernelName string) (parameters []trace.KernelParameter) {
	for line := range strings.Lines(lines) {
		name, list, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "(")
		if name != kernelName {
			continue
		}
		parsed := parseParameters(strings.TrimSuffix(list, ")"))
		if parsed == nil || parameters != nil && !slices.Equal(parsed, parameters) {
			return nil
		}
		parameters = parsed
	}
	return parameters
}

var (
	attributePattern = regexp.MustCompile(`__attribute__ ?\(\((?:[^()]|\([^()]*\))*\)\)`)
	tokenPattern     = regexp.MustCompile(`\w+|\S`)
	plainTypePattern = regexp.MustCompile(`^(?:(?:struct|enum|union) )?\w+$`)
)

var spaceByQualifier = map[string]trace.AddressSpace{
	"global": trace.GlobalSpace, "local": trace.LocalSpace, "constant": trace.ConstantSpace,
	"private": trace.PrivateSpace,
}

var ignoredQualifiers = []string{"const", "volatile", "restrict", "read_only", "write_only", "read_write"}

// typeByWords has the built-in types that can be spelled with several words.
var typeByWords = map[string]string{
	"unsigned": "uint", "unsigned int": "uint", "unsigned char": "uchar", "unsigned short": "ushort",
	"unsigned long": "ulong", "signed char": "char", "signed int": "int", "long int": "long", "short int": "short",
}

// parseParameters returns nil if a parameter is not plain, since a macro may stand for several.
func parseParameters(list string) (parameters []trace.KernelParameter) {
	for declaration := range strings.SplitSeq(attributePattern.ReplaceAllString(list, " "), ",") {
		parameter, isPlain := parseParameter(declaration)
		if !isPlain {
			return nil
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

func parseParameter(declaration string) (parameter trace.KernelParameter, isPlain bool) {
	parameter.AddressSpace = trace.PrivateSpace
	declaration, _, isPointer := strings.Cut(declaration, "[")
	var words []string
	for _, token := range tokenPattern.FindAllString(declaration, -1) {
		qualifier := strings.Trim(token, "_")
		if space, isSpace := spaceByQualifier[qualifier]; isSpace {
			parameter.AddressSpace = space
		} else if token == "*" {
			isPointer = true
		} else if token == "(" || token == ")" || token == "]" {
			return parameter, false
		} else if !slices.Contains(ignoredQualifiers, qualifier) {
			words = append(words, token)
		}
	}
	if len(words) < 2 {
		return parameter, false
	}
	parameter.Name, parameter.TypeName = words[len(words)-1], strings.Join(words[:len(words)-1], " ")
	if typeName, isBuiltIn := typeByWords[parameter.TypeName]; isBuiltIn {
		parameter.TypeName = typeName
	}
	isPlain = plainTypePattern.MatchString(parameter.TypeName) &&
		isPointer == (parameter.AddressSpace != trace.PrivateSpace)
	if isPointer {
		parameter.TypeName += "*"
	} else if strings.HasPrefix(parameter.TypeName, "image") && strings.HasSuffix(parameter.TypeName, "_t") {
		parameter.AddressSpace = trace.GlobalSpace // as drivers describe an image
	}
	return parameter, isPlain
}

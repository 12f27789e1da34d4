package symbolize

import (
	"cmp"
	"debug/elf"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"cltap/internal/text"
)

// maxFunctionNameLength bounds a name after demangling, which can grow exponentially. It is a power of two.
const (
	maxFunctionNameBits   = 9
	maxFunctionNameLength = 1 << maxFunctionNameBits
)

// symbolTable has a module's functions in the order of their addresses.
type symbolTable []elf.Symbol

// readSymbolTable reads the most complete table: the .symtab of either file, or else .dynsym. A file may be nil.
func readSymbolTable(binary, debugFile *elfFile) symbolTable {
	var table symbolTable
	appendFunctions := func(symbols []elf.Symbol, _ error) {
		for _, symbol := range symbols {
			if elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && symbol.Section != elf.SHN_UNDEF && symbol.Size > 0 {
				table = append(table, symbol)
			}
		}
	}
	if binary != nil {
		appendFunctions(binary.Symbols())
	}
	if len(table) == 0 && debugFile != nil && debugFile != binary {
		appendFunctions(debugFile.Symbols())
	}
	if len(table) == 0 && binary != nil {
		appendFunctions(binary.DynamicSymbols())
	}
	// Of several names for one address, findName takes the last: the shortest, as "read" for "__libc_read".
	slices.SortFunc(table, func(a, b elf.Symbol) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
	return table
}

// findName returns "" for an address outside every symbol: the nearest one would be another function.
func (t symbolTable) findName(address uint64) string {
	index := sort.Search(len(t), func(index int) bool { return t[index].Value > address }) - 1
	if index < 0 || address-t[index].Value >= t[index].Size {
		return ""
	}
	return t[index].Name
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// symbolSuffixPattern matches what a compiler appends to a copy or a part of a function, and a symbol's version.
var symbolSuffixPattern = regexp.MustCompile(`(\.(cold|part|isra|constprop|lto_priv|llvm|localalias)(\.[0-9]+)?)+$|@.*`)

// formatFunctionName demangles a C++ or Rust name, and omits its parameters and template arguments.
func formatFunctionName(name string) string {
	name = symbolSuffixPattern.ReplaceAllString(text.Truncate(name, 16*maxFunctionNameLength), "")
	if isMangled(name) {
		_ = runGuarded(func() {
			name = demangle.Filter(name, demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams,
				demangle.NoABITags, demangle.MaxLength(maxFunctionNameBits))
			name = strings.ReplaceAll(name, "::<>", "") // what is left of a Rust function's type arguments
		})
	}
	return text.Truncate(name, maxFunctionNameLength)
}

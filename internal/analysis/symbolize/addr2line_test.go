package symbolize

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// TestLinesAgreeWithAddr2line compares the lines at every fifth byte of a C++ program's functions.
func TestLinesAgreeWithAddr2line(t *testing.T) {
	t.Parallel()
	// addr2line 2.40 names the wrong file for some lines of DWARF 5.
	program := buildProgram(t, "wrapped.cpp", "-gdwarf-4")
	file, err := openELF(program)
	testenv.Must(t, err)
	var addresses []uint64
	argv := []string{"addr2line", "--addresses", "--inlines", "--basenames", "--exe", program}
	for _, symbol := range readSymbolTable(file, nil) {
		for offset := uint64(0); offset < symbol.Size && symbol.Name != "_start"; offset += 5 {
			addresses, argv = append(addresses, symbol.Value+offset), append(argv, fmt.Sprintf("%#x", symbol.Value+offset))
		}
	}
	results, reader := strings.Split("\n"+runTool(t, argv...), "\n0x")[1:], getModuleReader(describeModule(t, program))
	if len(results) != len(addresses) || len(addresses) < 100 {
		t.Fatalf("got %d results for %d addresses", len(results), len(addresses))
	}
	for index, address := range addresses {
		var expected, actual []string
		for _, line := range strings.Split(strings.TrimSpace(results[index]), "\n")[1:] {
			location, _, _ := strings.Cut(line, " (discriminator")
			expected = append(expected, location)
		}
		for _, frame := range reader.resolveAddress(address) {
			actual = append(actual, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line))
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%#x: got %q, expected %q", address, actual, expected)
		}
	}
}

package core

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"cltap/internal/testenv"
)

// runModule runs a test program that includes one module's source, and returns its lines of output.
func runModule(t *testing.T, name, input string) []string {
	t.Helper()
	command := exec.Command(testenv.Compile(t, "testdata/"+name+".c"))
	command.Stdin = strings.NewReader(input)
	output, err := command.Output()
	testenv.Must(t, err)
	return strings.Fields(string(output))
}

func TestHashIsXXH64HoweverTheDataIsSplit(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	var input strings.Builder
	var expected []uint64
	for size := range 400 {
		data := make([]byte, size)
		_, _ = source.Read(data)
		expected = append(expected, xxhash.Sum64(data))
		for len(data) > 0 {
			pieceSize := 1 + random.IntN(len(data))
			fmt.Fprintf(&input, "%x ", data[:pieceSize])
			data = data[pieceSize:]
		}
		input.WriteString("\n")
	}
	hashes := runModule(t, "hash", input.String())
	if len(hashes) != len(expected) {
		t.Fatalf("got %d hashes, expected %d", len(hashes), len(expected))
	}
	for size, hash := range hashes {
		if hash != fmt.Sprint(expected[size]) {
			t.Errorf("the hash of %d bytes is %s, expected %d", size, hash, expected[size])
		}
	}
}

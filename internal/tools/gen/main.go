// Gen writes the files that are made from the API table. Run it with go generate.
package main

import (
	"log"
	"os"
	"path/filepath"

	"cltap/internal/tools/gen/abi"
	"cltap/internal/tools/gen/calls"
)

//go:generate go run .

// root is the top of the repository, seen from this folder, where go generate runs.
const root = "../../.."

// outputs maps each generated file to the function that makes it.
var outputs = map[string]func() []byte{
	"include/cltap_abi.h":      abi.Header,
	"layer/format_gen.h":       calls.GenerateFormatHeader,
	"layer/api_gen.h":          calls.GenerateAPIHeader,
	"layer/api_gen.c":          calls.GenerateTables,
	"layer/interceptors_gen.c": calls.GenerateInterceptors,
	"layer/schema_gen.json.gz": calls.GenerateSchema,
}

func main() {
	for name, generate := range outputs {
		if err := os.WriteFile(filepath.Join(root, name), generate(), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

package tracedir

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"cltap/trace/format"
)

// ListMappedTraces returns the traces that this user's processes are recording, in whatever directory.
func ListMappedTraces() (paths []string) {
	// Without /proc there are none to find.
	_ = visitDirectory("/proc", isDecimal, func(pid string, status fileStatus) {
		if status.owner != os.Geteuid() {
			return
		}
		mappings, _ := os.ReadFile("/proc/" + pid + "/maps") // The process may have ended.
		for line := range bytes.Lines(mappings) {
			if start := bytes.IndexByte(line, '/'); start >= 0 && bytes.HasSuffix(line, []byte(format.Extension+"\n")) {
				if path := string(line[start : len(line)-1]); isTraceName(filepath.Base(path)) {
					paths = append(paths, path)
				}
			}
		}
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

package main

import (
	"strconv"

	"cltap/internal/text/escape"
	"cltap/internal/tracedir"
	"cltap/layer"
)

// pruneDefaultDirectory writes at most one line on the program's stderr, and only if undelivered spans were removed.
func pruneDefaultDirectory() {
	removals, _ := tracedir.PruneDirectory(settings.Dir, settings.FolderLimit) // A failure is no reason not to trace.
	var paths []string
	for _, removal := range removals {
		if removal.HasUndeliveredSpans {
			paths = append(paths, removal.Path)
		}
	}
	if len(paths) == 0 {
		return
	}
	removed := escape.Line(paths[0])
	if len(paths) > 1 {
		removed += " and " + strconv.Itoa(len(paths)-1) + " more"
	}
	layer.LogWarning("removed "+removed+" with undelivered spans", "the directory was over CLTAP_FOLDER_LIMIT")
}

package reporttext

import (
	"fmt"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
)

func buildReplacementsSection(r *report.Report, rows int) Section {
	s := Section{ID: "replacements", Title: "Replaced sources and options (--replace)"}
	for _, replacement := range takeTop(&s, r.Replacements, rows) {
		switch {
		case replacement.Unreadable:
			s.addItem("A process replaced nothing, because it could not read " + replacement.File)
		case replacement.Builds == 0:
			s.addItem(replacement.File+" matched no program, and had no effect",
				"No build had the code and the options that this file was saved from.")
		case replacement.Failures > 0:
			s.addItem(fmt.Sprintf("%s failed to build, in %s of %s", replacement.File,
				text.Count(replacement.Failures), text.Plural(replacement.Builds, "build")),
				"The program received that error. The list of errors has it, with the options that the program passed.")
		default:
			s.addItem(replacement.File + " replaced the original in " + text.Plural(replacement.Builds, "build"))
		}
	}
	return s
}

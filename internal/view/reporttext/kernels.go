package reporttext

import (
	"slices"
	"strconv"
	"strings"

	"cltap/internal/analysis/report"
	"cltap/internal/text"
)

// This file words what the driver and the builds say about kernels.

// formatResources returns the local memory, the private memory and the preferred multiple. Where devices differ, a
// cell has each value.
func formatResources(list []report.Resources) (local, private, multiple string) {
	formatBytes := func(size int64) string { return text.Bytes(uint64(size)) }
	var values [3][]string
	add := func(column int, value *int64, format func(int64) string) {
		if value != nil && !slices.Contains(values[column], format(*value)) {
			values[column] = append(values[column], format(*value))
		}
	}
	for _, resources := range list {
		add(0, resources.LocalMemory, formatBytes)
		add(1, resources.PrivateMemory, formatBytes)
		add(2, resources.PreferredMultiple, text.Count)
	}
	return strings.Join(values[0], " / "), strings.Join(values[1], " / "), strings.Join(values[2], " / ")
}

func buildOriginsSection(r *report.Report, rows int) Section {
	const maxOptionsWidth = 48
	s := Section{
		ID: "origins", Title: "Where kernels came from",
		Table: newTable("<Kernel", "<Program?2", "<Id", "<From?1", "<Options", "<Source"),
	}
	objectByID := map[string]string{}
	for _, build := range r.Builds {
		if len(r.Processes) == 1 { // Each process numbers its programs for itself.
			objectByID[build.ID] = build.Object
		}
	}
	kernels := slices.DeleteFunc(slices.Clone(r.Kernels), func(k report.Work) bool { return k.Program == "" })
	for _, kernel := range takeTop(&s, kernels, rows) {
		options := kernel.Options
		if rows > 0 {
			options = shortenName(options, maxOptionsWidth)
		}
		s.Table.add(kernel.Name, objectByID[kernel.Program], kernel.Program, kernel.From, options,
			formatSource(kernel.Origin))
		subject := Subject{FullTexts: map[string]string{"Options": text.Line(kernel.Options)}}
		if kernel.Timed > 0 {
			subject.Kind, subject.Name, subject.ProgramID = CommandSubject, kernel.Name, kernel.Program
		}
		s.Table.setSubject(subject)
	}
	return s
}

func formatSource(origin report.Origin) string {
	switch {
	case origin.Line == 0:
		return origin.File
	case origin.File == "":
		return "line " + strconv.Itoa(origin.Line)
	}
	return origin.File + ":" + strconv.Itoa(origin.Line)
}

package reporttext

import (
	"slices"
	"strings"

	"cltap/internal/analysis/report"
	"cltap/internal/analysis/symbolize"
	"cltap/internal/text"
)

const (
	callSiteTitle = "Call site"
	// meanEstimateNote is for a table that divides the device time of one kind of command among its rows.
	meanEstimateNote = "~ a command that was not timed counts as the mean of its kind over the whole run. " +
		"cltap run --device-time all times each."
)

func buildCallSitesSection(r *report.Report, rows int) Section {
	s := Section{
		ID: "sites", Title: "Time by call site, with the device time of the commands enqueued there",
		Table: newTable("<"+callSiteTitle, "Calls", "Errors", "In calls", "Commands?2", "Device", "<What?1"),
	}
	sites := takeTop(&s, r.CallSites, rows)
	for _, site := range sites {
		name := site.Frame.String()
		if site.Frame.IsZero() {
			name = "(other call sites)"
		}
		names := site.Kernels
		if len(names) == 0 {
			names = site.Functions
		}
		s.Table.add(name, text.Count(site.Calls), formatNonzero(site.Failures, text.Count),
			text.Duration(site.HostTime), formatNonzero(site.Commands, text.Count), formatDeviceTime(site.CallContents),
			formatNames(names, rows))
		fullTexts := getFullSiteText(site.Frame)
		fullTexts["What"] = text.Line(formatNames(names, 0))
		s.Table.setSubject(Subject{Stack: site.Stack, FullTexts: fullTexts})
	}
	if slices.ContainsFunc(sites, func(site report.CallSite) bool { return site.Estimated }) {
		s.addNote("%s", meanEstimateNote)
	}
	for _, site := range sites {
		s.addFrameNote(site.Frame)
	}
	return s
}

func getFullSiteText(frame symbolize.Frame) map[string]string {
	if frame.IsZero() {
		return map[string]string{}
	}
	return map[string]string{callSiteTitle: text.Line(frame.FormatFull())}
}

// addFrameNote says once why a module's frames have no lines.
func (s *Section) addFrameNote(frame symbolize.Frame) {
	if frame.Note != "" && !slices.Contains(s.Notes, text.Line(frame.Note)) {
		s.addNote("%s", frame.Note)
	}
}

func formatDeviceTime(contents report.CallContents) string {
	if contents.Timed == 0 && !contents.Estimated {
		return ""
	}
	return text.MarkEstimate(contents.Estimated, text.Duration(contents.DeviceTime))
}

// formatNames joins a list of up to report.MaxSiteNames names. Unless rows is 0, a long list is cut to its first.
func formatNames(names []string, rows int) string {
	const maxLength = 32
	joined := strings.Join(names, ", ")
	switch {
	case rows > 0 && len(names) > 1 && len(joined) > maxLength:
		return names[0] + ", …"
	case len(names) == report.MaxSiteNames:
		return strings.Join(names[:len(names)-1], ", ") + ", …"
	}
	return joined
}

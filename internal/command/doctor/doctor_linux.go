package doctor

import (
	"cmp"
	"errors"
	"strings"

	"cltap/internal/command/doctor/causes"
	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/machine"
)

// Examine diagnoses the machine, and options.Command if it is set.
func Examine(options Options) (*diagnosis.Report, error) {
	return runSession(options, func(session *discovery.Session) (*diagnosis.Report, error) {
		if len(options.Command) > 0 {
			return examineCommand(session, options)
		}
		system := inspectSystem(session, options)
		report := newReport(causes.Analyze(system, nil).ListFindings(), system.Machine)
		tree := system.BuildTree()
		tree.Style = diagnosis.Bold
		report.System, report.Sections = system.View, append(report.Sections, tree)
		return report, nil
	})
}

// ListPlatforms runs a loader, or the system's if the path is empty, and returns what it lists.
func ListPlatforms(options Options, loader string) (diagnosis.ProbeResult, error) {
	return runSession(options, func(session *discovery.Session) (diagnosis.ProbeResult, error) {
		inspection := session.NewInspection(discovery.Setting{Env: discovery.ParseEnvironment(options.Env)})
		return inspection.Query(discovery.Change{Loader: cmp.Or(loader, discovery.LoaderName)}), nil
	})
}

func runSession[T any](options Options, run func(*discovery.Session) (T, error)) (result T, err error) {
	session, err := discovery.NewSession(cmp.Or(options.Root, "/"), cmp.Or(options.Timeout, DefaultTimeout))
	if err != nil {
		return result, err
	}
	result, err = run(session)
	return result, errors.Join(err, session.Close())
}

func inspectSystem(session *discovery.Session, options Options) *discovery.Inspection {
	system := session.NewInspection(discovery.Setting{Env: discovery.ParseEnvironment(options.Env)})
	system.Observe()
	return system
}

func newReport(findings []*diagnosis.Finding, m *machine.Machine) *diagnosis.Report {
	report := diagnosis.NewReport(findings)
	report.Machine = m
	if len(m.GPUs) == 0 && len(m.Nodes) == 0 {
		return report
	}
	section := diagnosis.NewSection("%s", strings.TrimSuffix("Machine, inside "+m.Sandbox, ", inside "))
	for _, gpu := range m.GPUs {
		section.AddChild(diagnosis.Plain, "%s", gpu)
	}
	if m.NVIDIAVersion != "" {
		section.AddChild(diagnosis.Plain, "NVIDIA kernel module %s", m.NVIDIAVersion)
	}
	for _, node := range m.Nodes {
		if child := section.AddChild(diagnosis.Faint, "%s, mode %s, group %s", node.Path, node.Mode, node.Group); node.IsDenied {
			child.Style = diagnosis.Red
		}
	}
	report.Sections = append(report.Sections, section)
	return report
}

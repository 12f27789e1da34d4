//go:build linux

package discovery

import (
	"path/filepath"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

func (v *View) getHeadline() string {
	switch {
	case v.Loader == nil:
		return "No loader"
	case v.Loader.Kind == icd.Direct:
		return "Library " + v.Loader.Path + ": " + KindNames[icd.Direct]
	}
	return strings.TrimSpace("Loader " + v.Loader.Path + ": " + KindNames[v.Loader.Kind] + " " + v.Result.Version)
}

// BuildSummary returns the loader and its result, without the drivers.
func (v *View) BuildSummary() *diagnosis.Node {
	tree := &diagnosis.Node{Text: v.getHeadline()}
	v.addResult(tree)
	return tree
}

// BuildTree returns the whole chain.
func (v *View) BuildTree() *diagnosis.Node {
	tree := &diagnosis.Node{Text: v.getHeadline()}
	if v.Loader != nil {
		tree.AddChild(diagnosis.Faint, "found %s", v.Loader.Found.Why())
	}
	for _, other := range v.Shadowed {
		tree.AddChild(diagnosis.Faint, "shadows %s", other)
	}
	for _, variable := range v.Variables {
		node := tree.AddChild(diagnosis.Plain, "%s=%s", variable.Name, text.QuoteWord(variable.Value))
		if variable.IsIgnored {
			node.Style = diagnosis.Yellow
			node.Text += ", which this loader ignores"
		}
	}
	var directory *diagnosis.Node
	for _, driver := range v.Drivers {
		if driver.IsInVariable() || filepath.Dir(driver.File) != filepath.Clean(v.Directory) {
			addDriver(tree, driver, driver.File)
			continue
		}
		if directory == nil {
			directory = tree.AddChild(diagnosis.Plain, "%s", v.Directory)
		}
		addDriver(directory, driver, filepath.Base(driver.File))
	}
	if directory == nil && v.Directory != "" {
		tree.AddChild(diagnosis.Yellow, "%s: nothing to read", v.Directory)
	}
	for _, driver := range v.Unregistered {
		if driver.Probe != nil {
			addDriver(tree, driver, "unknown to the loader")
		}
	}
	v.addResult(tree)
	return tree
}

func (v *View) addResult(tree *diagnosis.Node) {
	switch {
	case v.Loader == nil:
	case v.Result.Error != nil:
		tree.AddChild(diagnosis.Red, "%s", v.Result.Error)
	case len(v.Drivers) == 0 && len(v.Result.Platforms) > 0:
		tree.AddPlatforms(v.Result.Platforms)
	case v.Result.HasDevices():
		tree.AddChild(diagnosis.Plain, "it lists %s", v.Result.Describe())
	default:
		tree.AddChild(diagnosis.Red, "it lists %s", v.Result.Describe())
	}
}

func addDriver(parent *diagnosis.Node, d *Driver, source string) {
	tree := parent.AddChild(diagnosis.Plain, "%s", strings.TrimSuffix(source+": "+d.Library, ": "))
	if d.SkipMessage != "" {
		tree.AddChild(diagnosis.Yellow, "skipped: %s", d.SkipMessage)
		return
	}
	missing := Filter(d.Dependencies, func(found ldso.Found) bool { return found.Path == "" && d.Probe.Error != nil })
	if d.Path != "" {
		tree.AddChild(diagnosis.Faint, "%s, with %d of its %d dependencies found", d.RealPath, len(d.Dependencies)-len(missing), len(d.Dependencies))
	}
	for _, dependency := range missing {
		tree.AddChild(diagnosis.Red, "%s is missing, for %s", dependency.Name, dependency.For)
	}
	switch {
	case d.Probe.IsSelf:
		tree.AddChild(diagnosis.Plain, "cltap's own library")
	case d.Probe.Termination != nil:
		tree.AddChild(diagnosis.Red, "alone, it %s", d.Probe.Termination)
	case d.Probe.Error != nil && missing == nil:
		tree.AddChild(diagnosis.Red, "%s", d.Probe.Error)
	}
	tree.AddPlatforms(d.Probe.Platforms)
}

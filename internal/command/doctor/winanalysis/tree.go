package winanalysis

import (
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
)

// BuildTree returns the chain of a view, with the sources in the loader's order.
func (v *View) BuildTree(snapshot *Snapshot) *diagnosis.Node {
	tree := diagnosis.NewSection("No loader")
	if v.Loader != nil {
		kind := "not an ICD loader"
		if v.Loader.IsLoader {
			kind = strings.TrimSpace("an ICD loader " + v.Result.Version)
		}
		tree = diagnosis.NewSection("Loader %s: %s", v.Loader.Path, kind)
	}
	if v.Executable != "" {
		tree.AddChild(diagnosis.Faint, "for %s, whose directory is searched first", v.Executable)
	}
	for _, loader := range v.Shadowed {
		tree.AddChild(diagnosis.Faint, "wins over %s", loader.Path)
	}
	if snapshot.IsElevated {
		tree.AddChild(diagnosis.Faint, "this process is elevated")
	}
	isShown := map[*Result]bool{}
	addGroup := func(parent *diagnosis.Node, title, location string, registrations []*Registration, isAlwaysShown bool) *diagnosis.Node {
		registrations = slices.DeleteFunc(slices.Clone(registrations), func(r *Registration) bool { return r.Location != location })
		if len(registrations) == 0 && !isAlwaysShown {
			return nil
		}
		node := parent.AddChild(diagnosis.Plain, "%s", title)
		if len(registrations) == 0 {
			node.Style, node.Text = diagnosis.Faint, title+": no driver"
		}
		for _, registration := range registrations {
			registration.addNode(node, isShown)
		}
		return node
	}
	addGroup(tree, filenamesVariable, filenamesVariable, v.Drivers, false)
	addGroup(tree, "Graphics kernel (DXGK)", "DXGK", v.Drivers, false)
	for _, adapter := range snapshot.Adapters {
		node := addGroup(tree, "Display adapter "+adapter.Description, adapter.Key, v.Drivers, true)
		for _, component := range adapter.Components {
			if addGroup(node, "Software component "+component.Description, component.Key, v.Drivers, false) != nil {
				node.Style, node.Text = diagnosis.Plain, "Display adapter "+adapter.Description
			}
		}
		if adapter.Problem != 0 {
			node.AddChild(diagnosis.Yellow, "Windows reports problem code %d", adapter.Problem)
		}
	}
	addGroup(tree, "Mapping-layers package", snapshot.MappingLayers, v.Drivers, false)
	for _, key := range []Key{snapshot.Vendors, snapshot.Vendors32, snapshot.UserVendors} {
		addGroup(tree, key.Path, key.Path, v.Drivers, key.Path != snapshot.UserVendors.Path)
	}
	addGroup(tree, snapshot.Layers.Path, snapshot.Layers.Path, v.Layers, false)
	addGroup(tree, layersVariable, layersVariable, v.Layers, false)
	addGroup(tree, "Installed, and not registered", "", v.Unseen, false)
	v.addResult(tree)
	return tree
}

func (v *View) addResult(tree *diagnosis.Node) {
	switch {
	case v.Result == nil:
	case v.Result.Error != nil:
		tree.AddChild(diagnosis.Red, "%v", v.Result.Error)
	case v.Result.HasDevices():
		tree.AddChild(diagnosis.Plain, "the loader lists %s", v.Result.Describe())
	default:
		tree.AddChild(diagnosis.Red, "the loader lists %s", v.Result.Describe())
	}
}

// addNode shows a probe's result only at the first registration of a DLL.
func (r *Registration) addNode(parent *diagnosis.Node, isShown map[*Result]bool) {
	node := parent.AddChild(diagnosis.Plain, "%s", formatValueName(r.Library))
	if r.Skip != "" {
		node.AddChild(diagnosis.Yellow, "skipped: %s", r.Skip)
		return
	}
	switch probe := r.Probe; {
	case probe == nil:
	case isShown[probe]:
		node.AddChild(diagnosis.Faint, "the same DLL as above, which the loader lists once")
	case probe.IsSelf:
		node.AddChild(diagnosis.Plain, "cltap's own DLL")
	case probe.Termination != nil:
		node.AddChild(diagnosis.Red, "alone, it %s", probe.Termination)
	case probe.Error != nil:
		node.AddChild(diagnosis.Red, "%v", probe.Error)
	default:
		node.AddPlatforms(probe.Platforms)
	}
	if r.Problem != "" {
		node.AddChild(diagnosis.Red, "%s", r.Problem)
	}
	isShown[r.Probe] = true
}

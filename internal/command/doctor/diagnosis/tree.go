package diagnosis

import (
	"fmt"
	"strings"

	"cltap/internal/text"
)

// Style is the SGR parameter with which a terminal shows a line.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Node is one line of a tree. WriteText escapes the control characters in Text.
type Node struct {
	Style    Style
	Text     string
	Children []*Node
}

// NewSection returns the root of a tree for Report.Sections.
func NewSection(format string, args ...any) *Node {
	return &Node{Style: Bold, Text: fmt.Sprintf(format, args...)}
}

// AddChild appends a line below n and returns it.
func (n *Node) AddChild(style Style, format string, args ...any) *Node {
	child := &Node{Style: style, Text: fmt.Sprintf(format, args...)}
	n.Children = append(n.Children, child)
	return child
}

// AddPlatforms appends platforms and their devices below n. Equal consecutive devices share a line.
func (n *Node) AddPlatforms(platforms []Platform) {
	for _, platform := range platforms {
		node := n.AddChild(Plain, "%s: %s", platform.Name, shortenVersion(platform.Version))
		if len(platform.Devices) == 0 {
			node.Text += ", no device"
		}
		for devices := platform.Devices; len(devices) > 0; {
			equalCount := 1
			for equalCount < len(devices) && devices[equalCount] == devices[0] {
				equalCount++
			}
			node.addDevice(devices[0], equalCount)
			devices = devices[equalCount:]
		}
	}
}

func (n *Node) addDevice(device Device, deviceCount int) {
	node := n.AddChild(Green, "%s %s", device.Type, device.Name)
	if deviceCount > 1 {
		node.Text += fmt.Sprintf(" (%d of them)", deviceCount)
	}
	if !device.Available {
		node.Style = Red
		node.Text += ", not available"
	}
	node.AddChild(Faint, "%s, driver %s", shortenVersion(device.Version), device.Driver)
	node.AddChild(Faint, "%s, %s; at most %s a buffer, %s local, %s a work-group",
		text.Plural(device.ComputeUnits, "compute unit"), text.Bytes(device.Memory), text.Bytes(device.MaxAllocation),
		text.Bytes(device.LocalMemory), text.Plural(device.MaxWorkGroup, "item"))
}

// shortenVersion keeps the first four words of a version, after which drivers list their build options.
func shortenVersion(version string) string {
	words := strings.Fields(version)
	return strings.TrimRight(strings.Join(words[:min(4, len(words))], " "), ",:")
}

package model

import (
	"cltap/internal/text"
	"cltap/trace"
)

// Programs may give each request a range of its own name, or open ranges and never close them.
const (
	maxRangeNodes = 20_000
	maxRangeDepth = 64
	// OtherRanges is the name of the node for the ranges beyond maxRangeNodes.
	OtherRanges = "(other ranges)"
)

// RangeNode stands for the ranges of one name whose outer ranges have one node.
type RangeNode struct {
	Index int // in RangeTree.Nodes, where it comes after Outer
	Name  string
	Outer *RangeNode // nil for an outermost range

	depth    int
	children map[string]*RangeNode
}

// RangeTree groups ranges by their nesting and names. Its zero value is ready for use.
type RangeTree struct {
	Nodes []*RangeNode

	root      RangeNode
	openNodes map[trace.ID]*RangeNode
	// latestRange and latestNode are the argument and the result of the latest FindNode.
	latestRange *trace.Range
	latestNode  *RangeNode
}

// StartTrace lets the tree take the ranges of another trace.
func (t *RangeTree) StartTrace() { clear(t.openNodes) }

// FindNode returns the node of an open range, or nil for nil. A range that is nested too deeply has its outer range's.
func (t *RangeTree) FindNode(openRange *trace.Range) *RangeNode {
	if openRange == nil {
		return nil
	}
	if openRange == t.latestRange {
		return t.latestNode
	}
	node := t.openNodes[openRange.ID]
	if node == nil {
		node = t.findChild(t.FindNode(openRange.Outer), text.Truncate(openRange.Name, MaxNameLength))
		if t.openNodes == nil {
			t.openNodes = map[trace.ID]*RangeNode{}
		}
		t.openNodes[openRange.ID] = node
	}
	t.latestRange, t.latestNode = openRange, node
	return node
}

// CloseRange takes a range that has ended. It returns the range's node, or nil if that is also its outer range's.
func (t *RangeTree) CloseRange(closed *trace.Range) *RangeNode {
	node := t.FindNode(closed)
	delete(t.openNodes, closed.ID)
	if node == t.FindNode(closed.Outer) {
		return nil
	}
	return node
}

func (t *RangeTree) findChild(outer *RangeNode, name string) *RangeNode {
	parent := outer
	if parent == nil {
		parent = &t.root
	}
	if parent.depth >= maxRangeDepth || parent.Name == OtherRanges {
		return outer
	}
	if parent.children[name] == nil && len(t.Nodes) >= maxRangeNodes {
		name = OtherRanges
	}
	if parent.children[name] == nil {
		if parent.children == nil {
			parent.children = map[string]*RangeNode{}
		}
		parent.children[name] = &RangeNode{Index: len(t.Nodes), Name: name, Outer: outer, depth: parent.depth + 1}
		t.Nodes = append(t.Nodes, parent.children[name])
	}
	return parent.children[name]
}

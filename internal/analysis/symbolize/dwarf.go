package symbolize

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"slices"
	"sort"
	"sync"
)

// maxReferenceDepth bounds a chain of abstract origins and specifications, which in a damaged file can be a cycle.
const maxReferenceDepth = 8

// debugInfo is a module's DWARF. It reads only the first entry of each unit until an address lies in that unit.
type debugInfo struct {
	*debugSections
	units            rangeIndex[*unit]
	getSupplementary func() *debugSections // returns nil if dwz has made none
}

// debugSections is the DWARF of one file.
type debugSections struct {
	file                *elfFile    // keeps the mapping that the other fields refer to
	data                *dwarf.Data // nil if the file has only strings, or is damaged
	strings, lineTables []byte
}

func readDebugSections(file *elfFile) *debugSections {
	names := []string{"info", "abbrev", "line", "ranges", "str", "addr", "line_str", "str_offsets", "rnglists"}
	contents := make([][]byte, len(names))
	var group sync.WaitGroup
	for index, name := range names {
		group.Go(func() {
			_ = runGuarded(func() { contents[index] = file.readSection(file.findDebugSection(name)) })
		})
	}
	group.Wait()
	getContent := func(name string) []byte { return contents[slices.Index(names, name)] }
	sections := &debugSections{file: file, strings: getContent("str"), lineTables: getContent("line")}
	data, err := dwarf.New(getContent("abbrev"), nil, nil, getContent("info"), getContent("line"), nil,
		getContent("ranges"), getContent("str"))
	if err != nil {
		return sections
	}
	for index, name := range names {
		_ = data.AddSection(".debug_"+name, contents[index]) // which ignores those that New took
	}
	sections.data = data
	return sections
}

// readDebugInfo returns nil if file is nil or has no valid DWARF.
func readDebugInfo(file *elfFile) *debugInfo {
	if !file.hasDWARF() {
		return nil
	}
	info := &debugInfo{debugSections: readDebugSections(file)}
	if info.data == nil {
		return nil
	}
	info.getSupplementary = sync.OnceValue(func() *debugSections {
		if supplementary := findSupplementaryFile(file); supplementary != nil {
			return readDebugSections(supplementary)
		}
		return nil
	})
	for reader := info.data.Reader(); ; reader.SkipChildren() {
		entry, err := reader.Next()
		if err != nil || entry == nil || entry.Tag == 0 {
			break
		}
		if entry.Tag == dwarf.TagCompileUnit || entry.Tag == dwarf.TagSkeletonUnit {
			info.units.add(info.readRanges(entry), newUnit(info, entry))
		}
	}
	info.units.sort()
	return info
}

// findFrames returns the frames at an address, innermost first and with mangled names, or nil.
func (d *debugInfo) findFrames(address uint64) []Frame {
	if unit, isFound := d.units.find(address); isFound {
		return unit.findFrames(address)
	}
	return nil
}

// readRanges omits the ranges of code that the linker has discarded, which it relocates to 0 or 1.
func (d *debugInfo) readRanges(entry *dwarf.Entry) [][2]uint64 {
	ranges, _ := d.data.Ranges(entry)
	return slices.DeleteFunc(ranges, func(r [2]uint64) bool { return r[0] <= 1 || r[0] >= r[1] })
}

// readString returns a string attribute, which may be stored in the supplementary file, or "".
func (d *debugInfo) readString(entry *dwarf.Entry, attribute dwarf.Attr) string {
	field := entry.AttrField(attribute)
	if field == nil {
		return ""
	}
	if offset, isOffset := field.Val.(int64); isOffset && field.Class == dwarf.ClassStringAlt {
		if supplementary := d.getSupplementary(); supplementary != nil && uint64(offset) < uint64(len(supplementary.strings)) {
			value, _, _ := bytes.Cut(supplementary.strings[offset:], []byte{0})
			return string(value)
		}
	}
	value, _ := field.Val.(string)
	return value
}

// readFunctionName returns the linkage name of a subprogram or an inlined subroutine, or else its plain name.
func (d *debugInfo) readFunctionName(entry *dwarf.Entry) (name string) {
	const attrMIPSLinkageName dwarf.Attr = 0x2007 // before DWARF 4
	sections := d.debugSections
	for depth := 0; entry != nil && depth < maxReferenceDepth; depth++ {
		linkageName := cmp.Or(d.readString(entry, dwarf.AttrLinkageName), d.readString(entry, attrMIPSLinkageName))
		if isMangled(linkageName) {
			return linkageName
		}
		name = cmp.Or(name, d.readString(entry, dwarf.AttrName), linkageName)
		reference := cmp.Or(entry.AttrField(dwarf.AttrAbstractOrigin), entry.AttrField(dwarf.AttrSpecification))
		if reference == nil {
			break
		}
		offset, _ := reference.Val.(dwarf.Offset)
		if supplementaryOffset, isOffset := reference.Val.(int64); isOffset && reference.Class == dwarf.ClassReferenceAlt {
			sections, offset = d.getSupplementary(), dwarf.Offset(supplementaryOffset)
		}
		entry = sections.readEntry(offset)
	}
	return name
}

// readEntry returns nil if s is nil or has no valid entry at offset.
func (s *debugSections) readEntry(offset dwarf.Offset) *dwarf.Entry {
	if s == nil || s.data == nil || offset == 0 {
		return nil
	}
	reader := s.data.Reader()
	reader.Seek(offset)
	entry, _ := reader.Next()
	return entry
}

// rangeIndex finds the value whose range of addresses contains an address.
type rangeIndex[T any] []indexedRange[T]

type indexedRange[T any] struct {
	start, end uint64
	value      T
}

func (r *rangeIndex[T]) add(ranges [][2]uint64, value T) {
	for _, addresses := range ranges {
		*r = append(*r, indexedRange[T]{addresses[0], addresses[1], value})
	}
}

// sort puts the first of equal ranges last, where find looks. Of identical functions, the linker keeps the first.
func (r rangeIndex[T]) sort() {
	slices.Reverse(r)
	slices.SortStableFunc(r, func(a, b indexedRange[T]) int { return cmp.Compare(a.start, b.start) })
}

func (r rangeIndex[T]) find(address uint64) (value T, isFound bool) {
	index := sort.Search(len(r), func(index int) bool { return r[index].start > address }) - 1
	if index < 0 || address >= r[index].end {
		return value, false
	}
	return r[index].value, true
}

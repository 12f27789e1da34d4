package symbolize

import (
	"debug/dwarf"
	"path"
	"slices"
	"sync"
)

// unit is a DWARF compilation unit. Each of its tables is read when first needed.
type unit struct {
	info  *debugInfo
	entry *dwarf.Entry

	getLines func() lineTable
	// Nearly all functions are outside types and other functions, whose entries are most of a C++ unit.
	getTopLevelFunctions, getAllFunctions func() rangeIndex[*function]
}

// function is a subprogram that has code.
type function struct {
	entry *dwarf.Entry
	// inlinedCalls lists a call before those that were inlined into it.
	inlinedCalls []inlinedCall
	isRead       bool
}

type inlinedCall struct {
	entry  *dwarf.Entry
	ranges [][2]uint64
}

type lineTable struct {
	directory string
	files     []*dwarf.LineFile
	rows      rangeIndex[sourceLine]
}

type sourceLine struct {
	file *dwarf.LineFile
	line int
}

func newUnit(info *debugInfo, entry *dwarf.Entry) *unit {
	u := &unit{info: info, entry: entry}
	u.getLines = sync.OnceValue(u.readLines)
	u.getTopLevelFunctions = sync.OnceValue(func() rangeIndex[*function] { return u.readFunctions(false) })
	u.getAllFunctions = sync.OnceValue(func() rangeIndex[*function] { return u.readFunctions(true) })
	return u
}

func (u *unit) readLines() lineTable {
	table := lineTable{directory: u.info.readString(u.entry, dwarf.AttrCompDir)}
	offset, hasTable := u.entry.Val(dwarf.AttrStmtList).(int64)
	if !hasTable || !hasPlausibleCounts(u.info.lineTables[offset:], u.info.data.Reader().ByteOrder()) {
		return table
	}
	// Without the compilation directory, the reader leaves a relative path as it is, for newFrame to complete.
	withoutDirectory := *u.entry
	withoutDirectory.Field = slices.DeleteFunc(slices.Clone(u.entry.Field),
		func(field dwarf.Field) bool { return field.Attr == dwarf.AttrCompDir })
	reader, err := u.info.data.LineReader(&withoutDirectory)
	if err != nil || reader == nil {
		return table
	}
	var row dwarf.LineEntry
	previous, isDiscarded := dwarf.LineEntry{EndSequence: true}, false
	for ; reader.Next(&row) == nil; previous = row {
		if previous.EndSequence {
			isDiscarded = row.Address <= 1
		} else if !isDiscarded && previous.Address < row.Address {
			table.rows.add([][2]uint64{{previous.Address, row.Address}}, sourceLine{previous.File, previous.Line})
		}
	}
	table.rows.sort()
	table.files = reader.Files()
	return table
}

func (t lineTable) newFrame(function string, source sourceLine) Frame {
	if source.file == nil || source.line <= 0 {
		return Frame{Function: function}
	}
	file := source.file.Name
	// Debian's packages have relative compilation directories, which DWARF 5 repeats as the table's first directory.
	if !path.IsAbs(file) && path.IsAbs(t.directory) {
		file = path.Join(t.directory, file)
	}
	return Frame{Function: function, File: path.Clean(file), Line: source.line}
}

// visitDescendants calls visit for each entry below parent, and enters those for which it returns true.
func (u *unit) visitDescendants(parent *dwarf.Entry, visit func(*dwarf.Entry) bool) {
	reader := u.info.data.Reader()
	reader.Seek(parent.Offset)
	if _, err := reader.Next(); err != nil || !parent.Children {
		return
	}
	// Reader.SkipChildren recurses, which a damaged file could turn into a stack overflow.
	for depth, skippedDepth := 1, 0; depth > 0; {
		entry, err := reader.Next()
		switch {
		case err != nil || entry == nil:
			return
		case entry.Tag == 0 && skippedDepth > 0:
			skippedDepth--
		case entry.Tag == 0:
			depth--
		case skippedDepth == 0 && visit(entry) && entry.Children:
			depth++
		case entry.Children:
			if sibling, _ := entry.Val(dwarf.AttrSibling).(dwarf.Offset); sibling > entry.Offset {
				reader.Seek(sibling)
			} else {
				skippedDepth++
			}
		}
	}
}

func (u *unit) readFunctions(includesNested bool) (functions rangeIndex[*function]) {
	u.visitDescendants(u.entry, func(entry *dwarf.Entry) bool {
		if entry.Tag == dwarf.TagSubprogram {
			if ranges := u.info.readRanges(entry); len(ranges) > 0 {
				functions.add(ranges, &function{entry: entry})
			}
		}
		return includesNested || entry.Tag == dwarf.TagNamespace || entry.Tag == dwarf.TagModule
	})
	functions.sort()
	return functions
}

func (u *unit) getInlinedCalls(f *function) []inlinedCall {
	if !f.isRead {
		f.isRead = true
		u.visitDescendants(f.entry, func(entry *dwarf.Entry) bool {
			if entry.Tag == dwarf.TagInlinedSubroutine {
				f.inlinedCalls = append(f.inlinedCalls, inlinedCall{entry, u.info.readRanges(entry)})
				return true
			}
			return entry.Tag == dwarf.TagLexDwarfBlock || entry.Tag == dwarf.TagTryDwarfBlock ||
				entry.Tag == dwarf.TagCatchDwarfBlock
		})
	}
	return f.inlinedCalls
}

// findFrames returns at least one frame, innermost first.
func (u *unit) findFrames(address uint64) []Frame {
	lines := u.getLines()
	source, _ := lines.rows.find(address)
	f, isFound := u.getTopLevelFunctions().find(address)
	if !isFound {
		if f, isFound = u.getAllFunctions().find(address); !isFound {
			return []Frame{lines.newFrame("", source)}
		}
	}
	var frames []Frame
	for _, call := range slices.Backward(u.getInlinedCalls(f)) {
		if !slices.ContainsFunc(call.ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] }) {
			continue
		}
		frames = append(frames, lines.newFrame(u.info.readFunctionName(call.entry), source))
		line, _ := call.entry.Val(dwarf.AttrCallLine).(int64)
		source = sourceLine{line: int(line)}
		if index, hasFile := call.entry.Val(dwarf.AttrCallFile).(int64); hasFile && uint64(index) < uint64(len(lines.files)) {
			source.file = lines.files[index]
		}
	}
	return append(frames, lines.newFrame(u.info.readFunctionName(f.entry), source))
}

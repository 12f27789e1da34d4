package reporttext

// This file lets other views lay out tables as a report does.

// NewTable is newTable.
func NewTable(titles ...string) *Table { return newTable(titles...) }

// AddRow escapes the cells, and appends them.
func (t *Table) AddRow(cells ...string) { t.add(cells...) }

// FormatLines returns the titles and the rows within a width, or whole for 0. It may drop columns of the table.
func (t *Table) FormatLines(width int) []string { return t.formatLines(width) }

// DropBlankColumns removes the columns that have nothing in them.
func (t *Table) DropBlankColumns() { t.dropBlank() }

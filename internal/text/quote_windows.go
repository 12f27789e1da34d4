package text

import "strings"

// quotePath returns one argument for cmd and for PowerShell. A Windows path contains no quotation mark.
func quotePath(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return r == ',' || r != '\\' && needsShellQuoting(r) }) {
		return path
	}
	if strings.HasSuffix(path, `\`) { // It would escape the closing mark.
		path += "."
	}
	return `"` + path + `"`
}

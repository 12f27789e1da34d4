//go:build linux

package icd

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/sys/unix"
)

// Flaw is a kind of reason for which a loader gets no driver from an entry.
type Flaw string

// The flaws of entries.
const (
	Missing    Flaw = "missing"     // no such file, or a link to none
	Unreadable Flaw = "unreadable"  // closed to this user
	NotFile    Flaw = "not-a-file"  // a folder, pipe or device
	Ending     Flaw = "ending"      // the name does not end in .icd
	Empty      Flaw = "empty"       // names no library
	Binary     Flaw = "binary"      // a library or other data in place of a name
	UTF16      Flaw = "utf-16"      // saved as UTF-16
	BOM        Flaw = "bom"         // starts with a byte order mark
	CRLF       Flaw = "crlf"        // a carriage return after the name
	Space      Flaw = "space"       // white space around the name
	Quotes     Flaw = "quotes"      // quotes around the name
	ExtraLines Flaw = "extra-lines" // lines before the name, or after it where the loader reads them
	NoSlash    Flaw = "no-slash"    // the folder's variable lacks the slash that the loader needs
	Duplicate  Flaw = "duplicate"   // an earlier entry names the same library
)

func (e *Entry) skip(flaw Flaw, why string) { e.Flaw, e.Skip = flaw, why }

// ReadFile reads one .icd file as the loader would.
func (l Loader) ReadFile(path string) Entry {
	entry := Entry{File: path}
	fd, size, err := openRegular(path)
	if err == nil {
		defer unix.Close(fd)
		// Twice the longest name that dlopen takes.
		buffer := make([]byte, min(size, 2*unix.PathMax))
		var n int
		if n, err = unix.Read(fd, buffer); err == nil {
			entry = l.parse(string(buffer[:n]))
			entry.File = path
			return entry
		}
	}
	switch {
	case errors.Is(err, errNotRegular):
		entry.skip(NotFile, "it is not a regular file")
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ELOOP):
		entry.skip(Missing, "it does not exist, or is a link that leads nowhere")
	default:
		entry.skip(Unreadable, "it cannot be read: "+err.Error())
	}
	return entry
}

const byteOrderMark = "\xef\xbb\xbf"

// parse compares the name that the loader takes from a file with the one that its author meant.
func (l Loader) parse(content string) Entry {
	taken, _, _ := strings.Cut(strings.TrimSuffix(content, "\n"), "\x00")
	if l.Kind == OCLICD {
		taken, _, _ = strings.Cut(taken, "\n")
	}
	decoded, wide := fromUTF16(content)
	entry := Entry{Library: meantName(decoded)}
	switch {
	case wide:
		entry.skip(UTF16, "it is saved as UTF-16, and the loader reads bytes")
	case strings.Contains(taken, "/") && taken != entry.Library && unix.Access(taken, unix.F_OK) == nil:
		entry.Library = taken // an odd name, but a real one
	case strings.ContainsFunc(entry.Library, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		entry.Library = ""
		entry.skip(Binary, "it holds binary data, not the name of a library")
	case entry.Library == "":
		entry.skip(Empty, "it names no library")
	case taken == entry.Library:
	case strings.HasPrefix(taken, byteOrderMark):
		entry.skip(BOM, "it starts with a byte order mark (BOM), which the loader takes as part of the name")
	case strings.Contains(taken, "\r"):
		entry.skip(CRLF, "its line ends in a carriage return (CRLF), which the loader takes as part of the name")
	case !strings.Contains(taken, entry.Library):
		entry.skip(ExtraLines, "the name is not on its first line, the only one that the loader reads")
	case strings.Contains(taken, "\n"):
		entry.skip(ExtraLines, "it has more than one line, and this loader takes them all, even blank ones, as the name")
	case strings.TrimSpace(taken) == entry.Library:
		entry.skip(Space, "it has white space around the name, which the loader takes as part of it")
	default:
		entry.skip(Quotes, "it has quotes around the name, which the loader takes as part of it")
	}
	return entry
}

// meantName is the first line that is neither blank nor a comment, without its wrapping.
func meantName(content string) string {
	content, _, _ = strings.Cut(strings.TrimPrefix(content, byteOrderMark), "\x00")
	for line := range strings.FieldsFuncSeq(content, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' })
		if line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

func fromUTF16(content string) (string, bool) {
	low, high := 0, 1
	if strings.HasPrefix(content, "\xfe\xff") {
		low, high = 1, 0
	} else if !strings.HasPrefix(content, "\xff\xfe") {
		return content, false
	}
	var units []uint16
	for i := 2; i+1 < len(content); i += 2 {
		units = append(units, uint16(content[i+high])<<8|uint16(content[i+low]))
	}
	return string(utf16.Decode(units)), true
}

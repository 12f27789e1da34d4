package symbolize

import (
	"bytes"
	"encoding/binary"
)

// headerReader reads the fields of a line table's header. It panics at the end of the data, under runGuarded.
type headerReader struct{ data []byte }

func (r *headerReader) readBytes(size int) []byte {
	field := r.data[:size:len(r.data)]
	r.data = r.data[size:]
	return field
}

func (r *headerReader) readUvarint() uint64 {
	value, size := binary.Uvarint(r.data)
	if size <= 0 {
		panic("invalid number in the header of a line table")
	}
	r.readBytes(size)
	return value
}

// readForms reads the description of a directory's or a file's fields.
func (r *headerReader) readForms() []uint64 {
	forms := make([]uint64, r.readBytes(1)[0])
	for index := range forms {
		r.readUvarint() // the type of the content
		forms[index] = r.readUvarint()
	}
	return forms
}

// hasPlausibleCounts checks the counts of directories and files in the line table that data starts with. debug/dwarf
// allocates what a DWARF 5 header says, and running out of memory is not a panic that can be recovered.
func hasPlausibleCounts(data []byte, order binary.ByteOrder) bool {
	const formString, formStrp, formLineStrp = 0x08, 0x0e, 0x1f
	reader, offsetSize := headerReader{data}, 4
	if order.Uint32(reader.readBytes(4)) == 0xffffffff {
		offsetSize = 8
		reader.readBytes(offsetSize)
	}
	if version := order.Uint16(reader.readBytes(2)); version < 5 {
		return true
	}
	reader.readBytes(2 + offsetSize + 5) // up to opcode_base
	reader.readBytes(int(reader.readBytes(1)[0]) - 1)
	forms, directoryCount := reader.readForms(), reader.readUvarint()
	if directoryCount > uint64(len(reader.data)) {
		return false
	}
	for range directoryCount {
		for _, form := range forms {
			switch form {
			case formString:
				reader.readBytes(bytes.IndexByte(reader.data, 0))
				reader.readBytes(1)
			case formStrp, formLineStrp:
				reader.readBytes(offsetSize)
			default:
				return false
			}
		}
	}
	reader.readForms()
	return reader.readUvarint() <= uint64(len(reader.data))
}

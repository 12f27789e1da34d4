package replay

import (
	"fmt"
	"io"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/replay/driver"
)

// maxChunkSize bounds the host memory of one transfer, in bytes.
const maxChunkSize = 4 << 20

// memory is a manifest.Memory on the device.
type memory struct {
	manifest.Memory
	context  *driver.Context
	segments []segment
	object   driver.Object   // of a buffer or an image
	address  uintptr         // of SVM
	image    *manifest.Image // or nil
	// isConstant says that no launch, the captured one included, has been seen to change it.
	isConstant bool
}

// createMemory returns nil for memory that no argument uses.
func createMemory(context *driver.Context, m *manifest.Manifest, index int) (created *memory, err error) {
	created = &memory{Memory: m.Memory[index], context: context, segments: listSegments(m, index)}
	if len(created.segments) == 0 {
		return nil, nil
	}
	created.isConstant = created.Output == created.Input
	access, image := findMemoryUse(m, index)
	switch created.Kind {
	case manifest.BufferMemory:
		created.object, err = context.CreateBuffer(access, created.Size)
	case manifest.SVMMemory:
		created.address, err = context.AllocateSVM(created.Size)
	case manifest.ImageMemory:
		created.image = image
		created.object, err = context.CreateImage(access, image, 0)
	}
	if err != nil {
		argumentIndex := created.segments[0].argumentIndex
		return nil, fmt.Errorf("%s, of %d bytes: %w", formatArgument(argumentIndex, m.Arguments[argumentIndex].Name), created.Size, err)
	}
	return created, nil
}

// getChunkSize returns the size of the transfer that starts at offset. That of an image is whole rows of one slice.
func (m *memory) getChunkSize(offset, end int64) int64 {
	if m.image == nil {
		return min(end-offset, maxChunkSize)
	}
	rowSize := m.image.Width * m.image.PixelSize
	sliceSize := rowSize * m.image.GetRegion()[1]
	return min(max(maxChunkSize/rowSize, 1)*rowSize, sliceSize-offset%sliceSize)
}

func (m *memory) transferChunk(direction driver.Direction, offset int64, data []byte) error {
	switch m.Kind {
	case manifest.SVMMemory:
		return m.context.TransferSVM(direction, m.address+uintptr(offset), data)
	case manifest.ImageMemory:
		region := [3]int64{m.image.Width, int64(len(data)) / (m.image.Width * m.image.PixelSize), 1}
		return m.context.TransferImage(direction, m.object, [3]int64(findPixel(m.image, offset)), region, data)
	}
	return m.context.TransferBuffer(direction, m.object, offset, data)
}

// scratchBuffer is host memory that is reused for each chunk.
type scratchBuffer []byte

func (b *scratchBuffer) resize(size int64) []byte {
	if int64(len(*b)) < size {
		*b = make([]byte, size)
	}
	return (*b)[:size]
}

// readChunks passes a range of a captured array to visit, in chunks that suit transferChunk.
func (m *memory) readChunks(
	array io.ReaderAt, start, end int64, scratch *scratchBuffer, visit func(offset int64, data []byte) error,
) error {
	for offset := start; offset < end; {
		data := scratch.resize(m.getChunkSize(offset, end))
		if _, err := array.ReadAt(data, offset); err != nil {
			return fmt.Errorf("cannot read the capture: %w", err)
		}
		if err := visit(offset, data); err != nil {
			return err
		}
		offset += int64(len(data))
	}
	return nil
}

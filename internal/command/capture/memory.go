//go:build linux

package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"cltap/internal/command/capture/manifest"
)

// gatedReadTimeout bounds a read while a gate is closed. A driver could order the read after a command that waits for
// the gate.
const gatedReadTimeout = 30 * time.Second

// memoryReader reads regions through the window, on a queue of its own.
type memoryReader struct {
	agent          *agent
	context, queue uint64
	stagingBuffer  uint64 // for memory that the host may not read
	isGated        bool
}

func (m *memoryReader) close() {
	if m.stagingBuffer != 0 {
		m.agent.release("clReleaseMemObject", m.stagingBuffer)
	}
	m.agent.release("clReleaseCommandQueue", m.queue)
}

// readRegion calls consume with each chunk in order.
func (m *memoryReader) readRegion(r *region, consume func(chunk []byte) error) error {
	if !r.isReadable && r.kind != manifest.SVMMemory && m.stagingBuffer == 0 {
		var err error
		if m.stagingBuffer, err = m.agent.create("clCreateBuffer", m.context, 0, dataCapacity, 0); err != nil {
			return err
		}
	}
	for offset := r.start; offset < r.end; {
		size, err := m.readChunk(r, offset)
		if err == nil {
			err = consume(m.agent.window[dataOffset:][:size])
		}
		if err != nil {
			return err
		}
		offset += size
	}
	return nil
}

func (m *memoryReader) readChunk(r *region, offset int64) (size int64, err error) {
	destination := m.agent.windowAddress + dataOffset
	size = min(dataCapacity, r.end-offset)
	switch {
	case r.kind == manifest.SVMMemory:
		return size, m.execute("clEnqueueSVMMemcpy", 0, destination, r.handle+uint64(offset), uint64(size))
	case r.kind == manifest.BufferMemory && r.isReadable:
		return size, m.execute("clEnqueueReadBuffer", r.handle, 0, uint64(offset), uint64(size), destination)
	case r.kind == manifest.BufferMemory:
		err = m.execute("clEnqueueCopyBuffer", r.handle, m.stagingBuffer, uint64(offset), 0, uint64(size))
	default:
		var origin, extent uint64
		origin, extent, size = m.storeImageChunk(r.arguments[0].Image, offset)
		if r.isReadable {
			return size, m.execute("clEnqueueReadImage", r.handle, 0, origin, extent, 0, 0, destination)
		}
		err = m.execute("clEnqueueCopyImageToBuffer", r.handle, m.stagingBuffer, origin, extent, 0)
	}
	if err != nil {
		return 0, err
	}
	return size, m.execute("clEnqueueReadBuffer", m.stagingBuffer, 0, 0, uint64(size), destination)
}

// storeImageChunk selects whole rows of one slice, and returns the addresses of their origin and region.
func (m *memoryReader) storeImageChunk(image *manifest.Image, offset int64) (origin, extent uint64, size int64) {
	whole := image.GetRegion()
	rowSize := whole[0] * image.PixelSize
	sliceIndex, rowIndex := offset/rowSize/whole[1], offset/rowSize%whole[1]
	rowCount := min(dataCapacity/rowSize, whole[1]-rowIndex)
	origin = m.agent.storeParameters(0, uint64(rowIndex), uint64(sliceIndex), uint64(whole[0]), uint64(rowCount), 1)
	return origin, origin + 3*8, rowCount * rowSize
}

// execute enqueues a command and waits for it. It supplies the queue, the wait list and the event.
func (m *memoryReader) execute(function string, arguments ...uint64) error {
	a := m.agent
	arguments = append(append([]uint64{m.queue}, arguments...), 0, 0, a.windowAddress+resultOffset)
	if err := a.call(function, arguments...); err != nil {
		return err
	}
	event := a.getResult()
	defer a.release("clReleaseEvent", event)
	if m.isGated {
		if err := m.pollEvent(event); err != nil {
			a.request(requestKeepWindow)
			return fmt.Errorf("%s: %w", function, err)
		}
	}
	return a.call("clWaitForEvents", 1, a.storeParameters(event))
}

// pollEvent returns when the event has ended. It leaves the window's data as it is.
func (m *memoryReader) pollEvent(event uint64) error {
	a := m.agent
	err := a.call("clFlush", m.queue)
	for start := time.Now(); err == nil; time.Sleep(time.Since(start) / 8) {
		err = a.call("clGetEventInfo", event, getConstant("CL_EVENT_COMMAND_EXECUTION_STATUS"), 4, a.windowAddress+resultOffset, 0)
		if err == nil && int32(a.getResult()) <= 0 {
			return nil
		}
		if time.Since(start) > gatedReadTimeout {
			return fmt.Errorf("the driver did not complete it in %v while the launch was waiting for a user event", gatedReadTimeout)
		}
	}
	return err
}

func createFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (m *memoryReader) saveInput(r *region, path string) error {
	file, err := createFile(path)
	if err != nil {
		return err
	}
	write := func(chunk []byte) error {
		_, err := file.Write(chunk)
		return err
	}
	if err = write(r.makeArrayHeader().Encode()); err == nil {
		err = m.readRegion(r, write)
	}
	return errors.Join(err, file.Close())
}

// outputWriter creates its file at the first chunk that differs from the input.
type outputWriter struct {
	input, output *os.File
	outputPath    string
	equalSize     int64 // of the start of the input file
	inputChunk    []byte
}

func (w *outputWriter) writeChunk(chunk []byte) (err error) {
	if w.output == nil {
		inputChunk := w.inputChunk[:len(chunk)]
		if _, err := w.input.ReadAt(inputChunk, w.equalSize); err != nil {
			return err
		}
		if bytes.Equal(inputChunk, chunk) {
			w.equalSize += int64(len(chunk))
			return nil
		}
		if w.output, err = createFile(w.outputPath); err != nil {
			return err
		}
		if _, err := io.CopyN(w.output, w.input, w.equalSize); err != nil {
			return err
		}
	}
	_, err = w.output.Write(chunk)
	return err
}

// saveOutput writes nothing if the region equals its input.
func (m *memoryReader) saveOutput(r *region, inputPath, outputPath string) (hasChanged bool, err error) {
	input, err := os.Open(inputPath)
	if err != nil {
		return false, err
	}
	defer input.Close()
	writer := outputWriter{
		input: input, outputPath: outputPath, equalSize: int64(len(r.makeArrayHeader().Encode())),
		inputChunk: make([]byte, min(dataCapacity, r.getSize())),
	}
	err = m.readRegion(r, writer.writeChunk)
	if writer.output == nil {
		return false, err
	}
	if err = errors.Join(err, writer.output.Close()); err != nil {
		_ = os.Remove(outputPath)
	}
	return true, err
}

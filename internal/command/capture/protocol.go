//go:build linux

package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"cltap/internal/opencl/api"
)

// These mirror instrument/agent.h and instrument/agent.c.
const (
	windowSize   = 4 << 20
	patternsSize = 4096

	eventLaunch = 1000 // EVENT_INPUTS_READY and EVENT_LAUNCH_ENDED follow it on the same connection

	requestReply        = 2000
	requestCopy         = 2001
	requestStringLength = 2002
	requestWindow       = 2003
	requestKeepWindow   = 2004
)

type control struct {
	launchCount, skippedCount, firstLaunchNumber, lastLaunchNumber uint64
	patterns                                                       [patternsSize]byte
}

type message struct {
	Code   uint64
	Values [12]uint64
}

// Offsets in the window. A call's small parameters precede the data.
const (
	resultOffset     = 0 // a status, a size or an event
	parametersOffset = 64
	dataOffset       = 4096
	dataCapacity     = windowSize - dataOffset
)

var errDisconnected = errors.New("the process ended")

// agent is a connection to a thread of a traced process, which makes calls on request. Handles and addresses are those
// of that process. After a disconnection every call fails, and err is set.
type agent struct {
	connection    *net.UnixConn
	pid           int
	window        []byte
	windowAddress uint64
	err           error
}

func newAgent(connection *net.UnixConn) (*agent, error) {
	ancillary := make([]byte, unix.CmsgSpace(4))
	_, ancillarySize, _, _, err := connection.ReadMsgUnix(make([]byte, 1), ancillary)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(ancillary[:ancillarySize])
	if err != nil || len(messages) != 1 {
		return nil, errDisconnected
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) != 1 {
		return nil, errDisconnected
	}
	defer unix.Close(descriptors[0])
	a := &agent{connection: connection}
	if a.pid, err = getPeerPID(connection); err != nil {
		return nil, err
	}
	a.window, err = unix.Mmap(descriptors[0], 0, windowSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return a, err
}

func getPeerPID(connection *net.UnixConn) (pid int, err error) {
	raw, err := connection.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(descriptor uintptr) {
		var credentials *unix.Ucred
		if credentials, err = unix.GetsockoptUcred(int(descriptor), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(credentials.Pid)
		}
	})
	return pid, errors.Join(err, controlErr)
}

func (a *agent) close() { _ = unix.Munmap(a.window) }

func (a *agent) send(code uint64, values ...uint64) {
	request := message{Code: code}
	copy(request.Values[:], values)
	if binary.Write(a.connection, binary.NativeEndian, &request) != nil {
		a.err = errDisconnected
	}
}

func (a *agent) receive(destination any) {
	if a.err == nil && binary.Read(a.connection, binary.NativeEndian, destination) != nil {
		a.err = errDisconnected
	}
}

func (a *agent) receiveEvent() (event message, err error) {
	a.receive(&event)
	if a.windowAddress == 0 && a.err == nil {
		a.windowAddress = a.request(requestWindow)
	}
	return event, a.err
}

// reply ends an event, and lets the thread continue.
func (a *agent) reply(value bool) {
	if value {
		a.send(requestReply, 1)
	} else {
		a.send(requestReply, 0)
	}
}

func (a *agent) request(code uint64, values ...uint64) (result uint64) {
	a.send(code, values...)
	a.receive(&result)
	return result
}

// statusError is the failure of an OpenCL function.
type statusError struct {
	function string
	status   int32
}

func (e statusError) Error() string { return e.function + " returned " + FormatStatus(e.status) }

// FormatStatus returns the name and the number of an OpenCL status.
func FormatStatus(status int32) string {
	for _, constant := range api.TypeNamed("status").Names {
		if constant.Value == int64(status) {
			return fmt.Sprintf("%s (%d)", constant.Name, status)
		}
	}
	return fmt.Sprintf("status %d", status)
}

var getConstants = sync.OnceValue(func() map[string]uint64 {
	constants := map[string]uint64{}
	for _, apiType := range api.Types {
		for _, constant := range apiType.Names {
			constants[constant.Name] = uint64(constant.Value)
		}
	}
	return constants
})

func getConstant(name string) uint64 {
	value, isKnown := getConstants()[name]
	if !isKnown {
		panic("the API table lacks " + name)
	}
	return value
}

func getFunctionCode(function string) uint64 { return uint64(slices.Index(api.Dispatch, function)) }

func (a *agent) checkStatus(function string, status int32) error {
	if a.err == nil && status != 0 {
		return statusError{function, status}
	}
	return a.err
}

// call calls a function that returns a status.
func (a *agent) call(function string, arguments ...uint64) error {
	return a.checkStatus(function, int32(a.request(getFunctionCode(function), arguments...)))
}

// create calls a function that returns a handle. It supplies the last argument, errcode_ret.
func (a *agent) create(function string, arguments ...uint64) (uint64, error) {
	handle := a.request(getFunctionCode(function), append(arguments, a.windowAddress+resultOffset)...)
	return handle, a.checkStatus(function, int32(a.getResult()))
}

// release calls a function such as clReleaseKernel, after whose failure nothing can be done.
func (a *agent) release(function string, handle uint64) { _ = a.call(function, handle) }

func (a *agent) getResult() uint64 { return binary.NativeEndian.Uint64(a.window[resultOffset:]) }

// storeParameters stores the elements of array parameters, and returns the address of the first.
func (a *agent) storeParameters(words ...uint64) uint64 {
	for index, word := range words {
		binary.NativeEndian.PutUint64(a.window[parametersOffset+8*index:], word)
	}
	return a.windowAddress + parametersOffset
}

// storeString stores a C string as the window's data, and returns its address.
func (a *agent) storeString(value string) (uint64, error) {
	if len(value) >= dataCapacity {
		return 0, fmt.Errorf("a string of %d bytes exceeds the limit of %d", len(value), dataCapacity)
	}
	copy(a.window[dataOffset:], value+"\x00")
	return a.windowAddress + dataOffset, nil
}

// readBytes copies memory of the process. It overwrites the window.
func (a *agent) readBytes(address, size uint64) (bytes []byte) {
	for offset := uint64(0); offset < size && a.err == nil; offset += windowSize {
		chunkSize := min(windowSize, size-offset)
		a.request(requestCopy, address+offset, chunkSize)
		bytes = append(bytes, a.window[:chunkSize]...)
	}
	return bytes
}

func (a *agent) readString(address uint64) string {
	if address == 0 {
		return ""
	}
	return string(a.readBytes(address, a.request(requestStringLength, address)))
}

func decodeWords(bytes []byte) []uint64 {
	words := make([]uint64, len(bytes)/8)
	for index := range words {
		words[index] = binary.NativeEndian.Uint64(bytes[8*index:])
	}
	return words
}

// readWords reads an array of sizes or pointers. It returns nil for a null address.
func (a *agent) readWords(address, count uint64) []uint64 {
	if address == 0 {
		return nil
	}
	words := make([]uint64, count)
	copy(words, decodeWords(a.readBytes(address, 8*count)))
	return words
}

// query calls a function such as clGetKernelInfo. objects are its arguments before param_name.
func (a *agent) query(function, name string, objects ...uint64) ([]byte, error) {
	arguments := append(slices.Clone(objects), getConstant(name))
	// Some drivers accept only the exact size of the value.
	if err := a.call(function, append(arguments, 0, 0, a.windowAddress+resultOffset)...); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	size := a.getResult()
	if size > dataCapacity {
		return nil, fmt.Errorf("%s has %d bytes, expected at most %d", name, size, dataCapacity)
	}
	if err := a.call(function, append(arguments, size, a.windowAddress+dataOffset, 0)...); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return slices.Clone(a.window[dataOffset:][:size]), nil
}

// queryString returns "" if the query fails.
func (a *agent) queryString(function, name string, objects ...uint64) string {
	value, _ := a.query(function, name, objects...)
	return unix.ByteSliceToString(value)
}

// queryNumber returns a value of up to 8 bytes, or 0 if the query fails.
func (a *agent) queryNumber(function, name string, objects ...uint64) uint64 {
	value, _ := a.query(function, name, objects...)
	var word [8]byte
	copy(word[:], value)
	return binary.LittleEndian.Uint64(word[:])
}

// queryWords returns nil if the query fails.
func (a *agent) queryWords(function, name string, objects ...uint64) []uint64 {
	value, _ := a.query(function, name, objects...)
	return decodeWords(value)
}

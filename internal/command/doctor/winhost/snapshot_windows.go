// Package winhost reads the state of a Windows machine for package winanalysis, and runs its probes. The child of a
// probe is the running executable, which needs only to import this package.
package winhost

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"cltap/internal/command/doctor/winanalysis"
)

var regEnumValueA = windows.NewLazySystemDLL("advapi32.dll").NewProc("RegEnumValueA")

var typeNames = map[uint32]string{
	registry.NONE: "REG_NONE", registry.SZ: winanalysis.TypeString, registry.EXPAND_SZ: "REG_EXPAND_SZ",
	registry.BINARY: "REG_BINARY", registry.DWORD: winanalysis.TypeDWORD, registry.MULTI_SZ: winanalysis.TypeMultiString,
	registry.QWORD: "REG_QWORD",
}

// ReadSnapshot reads the registrations, for a process with the environment env.
func ReadSnapshot(env []string) *winanalysis.Snapshot {
	snapshot := &winanalysis.Snapshot{Variables: map[string]string{}, Adapters: listAdapters()}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		snapshot.Variables[strings.ToUpper(name)] = value
	}
	snapshot.IsElevated = isAboveMediumIntegrity()
	snapshot.WindowsDirectory, _ = windows.GetSystemWindowsDirectory()
	snapshot.CurrentDirectory, _ = os.Getwd()
	snapshot.KernelDrivers = listKernelDrivers()
	snapshot.MappingLayers = findMappingLayers()
	snapshot.Vendors = readKey(registry.LOCAL_MACHINE, "HKLM", winanalysis.VendorsPath)
	snapshot.Vendors32 = readKey(registry.LOCAL_MACHINE, "HKLM", strings.Replace(winanalysis.VendorsPath, `\`, `\WOW6432Node\`, 1))
	snapshot.UserVendors = readKey(registry.CURRENT_USER, "HKCU", winanalysis.VendorsPath)
	snapshot.Layers = readKey(registry.LOCAL_MACHINE, "HKLM", winanalysis.LayersPath)
	return snapshot
}

func isAboveMediumIntegrity() bool {
	const mediumIntegrity = 0x2000
	var buffer struct {
		label windows.Tokenmandatorylabel
		_     [128]byte // for the SID
	}
	var size uint32
	err := windows.GetTokenInformation(windows.GetCurrentProcessToken(), windows.TokenIntegrityLevel,
		(*byte)(unsafe.Pointer(&buffer)), uint32(unsafe.Sizeof(buffer)), &size)
	return err == nil && buffer.label.Label.Sid.SubAuthority(0) > mediumIntegrity
}

func readKey(root registry.Key, rootName, path string) winanalysis.Key {
	result := winanalysis.Key{Path: rootName + `\` + path}
	key, err := registry.OpenKey(root, path, registry.READ)
	var names []string
	if err == nil {
		defer key.Close()
		names, err = key.ReadValueNames(0)
	}
	if err != nil && !errors.Is(err, registry.ErrNotExist) {
		result.Error = err.Error()
	}
	for index, name := range names {
		if value := readValue(key, name); value != nil {
			enumerateAsLoader(key, index, value)
			result.Values = append(result.Values, *value)
		}
	}
	return result
}

// enumerateAsLoader repeats the loader's call for a value, with its buffer sizes and the ANSI code page.
func enumerateAsLoader(key registry.Key, index int, value *winanalysis.Value) {
	var name [1024]byte
	var valueType, data uint32
	nameSize, dataSize := uint32(len(name)), uint32(unsafe.Sizeof(data))
	status, _, _ := regEnumValueA.Call(uintptr(key), uintptr(index), uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&nameSize)),
		0, uintptr(unsafe.Pointer(&valueType)), uintptr(unsafe.Pointer(&data)), uintptr(unsafe.Pointer(&dataSize)))
	value.IsOversized = windows.Errno(uint32(status)) == windows.ERROR_MORE_DATA
	if ansiName := decodeANSI(&name[0]); uint32(status) == 0 && ansiName != value.Name {
		value.ANSIName = ansiName
	}
}

func decodeANSI(text *byte) string {
	const ansiCodePage = 0
	buffer := make([]uint16, len(windows.BytePtrToString(text))+1)
	_, _ = windows.MultiByteToWideChar(ansiCodePage, 0, text, -1, &buffer[0], int32(len(buffer))) // The buffer suffices.
	return windows.UTF16ToString(buffer)
}

// readValue returns nil for a value that does not exist.
func readValue(key registry.Key, name string) *winanalysis.Value {
	size, valueType, err := key.GetValue(name, nil)
	if err != nil {
		return nil
	}
	data := make([]byte, size+8)
	if _, _, err := key.GetValue(name, data); err != nil {
		return nil
	}
	value := &winanalysis.Value{Name: name, Type: typeNames[valueType]}
	if value.Type == "" {
		value.Type = fmt.Sprint("type ", valueType)
	}
	switch valueType {
	case registry.SZ, registry.EXPAND_SZ, registry.MULTI_SZ:
		value.Data = windows.UTF16PtrToString((*uint16)(unsafe.Pointer(&data[0])))
	case registry.DWORD, registry.QWORD:
		value.Data = strconv.FormatUint(binary.LittleEndian.Uint64(data), 10)
	default:
		value.Data = hex.EncodeToString(data[:min(size, 32)])
	}
	return value
}

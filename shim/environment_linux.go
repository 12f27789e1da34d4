package main

import (
	"cmp"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"cltap/internal/opencl/icd"
)

func lookUpVariable(name string) (value string, isSet bool) {
	address := findVariable(name)
	return unix.BytePtrToString(address), address != nil
}

func getVariable(name string) string {
	value, _ := lookUpVariable(name)
	return value
}

// getUncutList returns a list variable as it was before a loader replaced its colons with NULs.
func getUncutList(name string) string {
	file, err := os.Open("/proc/self/mem") // whose reads stop at unmapped memory
	if err != nil {
		return getVariable(name)
	}
	defer file.Close()
	memory := make([]byte, 16<<10)
	size, _ := file.ReadAt(memory, int64(uintptr(unsafe.Pointer(findVariable(name)))))
	return cmp.Or(icd.Rejoin(string(memory[:size])), getVariable(name))
}

// restoreListItem keeps the children of a cltap run traced, when the loader has cut the library off the end of the
// list that named it. It moves the library to the front of the part that was cut off, and undoes that one cut.
// A thread that reads the variable meanwhile sees a whole value, and the array of variables does not change.
func restoreListItem(name string) {
	value, library := getVariable(name), getLibraryPath()
	if settings.Run == "" || value == "" || strings.Contains(value, library) {
		return
	}
	uncut := getUncutList(name)
	cutOff, hasPrefix := strings.CutPrefix(uncut, value+":")
	otherItems, endsWithLibrary := strings.CutSuffix(":"+cutOff, ":"+library)
	if !hasPrefix || !endsWithLibrary {
		return
	}
	memory := unsafe.Slice(findVariable(name), len(uncut))
	copy(memory[len(value)+1:], library+strings.ReplaceAll(otherItems, ":", "\x00"))
	memory[len(value)] = ':'
}

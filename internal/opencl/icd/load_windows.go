package icd

import "golang.org/x/sys/windows"

// Symbol is GetProcAddress, with 0 for a symbol that is absent.
func Symbol(handle uintptr, name string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), name)
	return address
}

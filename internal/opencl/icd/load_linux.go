package icd

import "github.com/ebitengine/purego"

const rtldNoLoad = 4

// Load opens a driver as the loader would, and asks it for its platforms but not for devices. It
// runs on the calling thread, to which the goroutine must be locked, as it is in a call from C.
// The error is ErrSelf or an *Error. A rejected library stays open: few drivers survive dlclose.
func Load(library string, l Loader) (*Vendor, error) {
	flags := purego.RTLD_NOW
	if l.Kind == OCLICD {
		flags = purego.RTLD_LAZY
	}
	handle, err := purego.Dlopen(library, flags|purego.RTLD_LOCAL)
	if err != nil {
		return nil, &Error{RuleOpen, err.Error()}
	}
	return Query(handle, l)
}

// Resident returns the handle of a library that the process has loaded already. The library then
// stays loaded.
func Resident(library string) (handle uintptr, ok bool) {
	handle, err := purego.Dlopen(library, purego.RTLD_LAZY|rtldNoLoad)
	return handle, err == nil
}

// Symbol is dlsym, with 0 for a symbol that is absent.
func Symbol(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name)
	return address
}

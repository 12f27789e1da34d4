package install

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows/registry"

	"cltap/internal/config"
)

const layersSubkey = `SOFTWARE\Khronos\OpenCL\Layers`

// LayersKey lists the layers of 64-bit programs. A value's name is a DLL, and its data a priority.
const LayersKey = `HKLM\` + layersSubkey

// registrations maps the path of each registered cltap.dll to its priority.
type registrations map[string]uint32

// readRegistrations omits a value that is no REG_DWORD, as the loader does.
func readRegistrations() (registrations, error) {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, layersSubkey, registry.QUERY_VALUE)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", LayersKey, err)
	}
	defer key.Close()
	names, err := key.ReadValueNames(0)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", LayersKey, err)
	}
	found := registrations{}
	for _, name := range names {
		priority, valueType, _ := key.GetIntegerValue(name) // It fails for other types.
		if valueType == registry.DWORD && strings.EqualFold(filepath.Base(name), config.LibraryName) {
			found[name] = uint32(priority)
		}
	}
	return found, nil
}

// replaceRegistrations deletes before it adds, so that no program loads two copies of the library.
func replaceRegistrations(old, replacement registrations) error {
	key, _, err := registry.CreateKey(registry.LOCAL_MACHINE, layersSubkey, registry.SET_VALUE)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("this user may not write to %s; use an elevated prompt", LayersKey)
	} else if err != nil {
		return fmt.Errorf("cannot write to %s: %w", LayersKey, err)
	}
	defer key.Close()
	for name := range old {
		if _, isKept := replacement[name]; !isKept {
			err = errors.Join(err, key.DeleteValue(name))
		}
	}
	for name, priority := range replacement {
		err = errors.Join(err, key.SetDWordValue(name, priority))
	}
	return err
}

package winhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/query"
	"cltap/internal/command/doctor/winanalysis"
	"cltap/internal/opencl/icd"
)

// The child works during initialization: it then has the main thread, as a driver expects. Go's runtime has already
// set an error mode in which a crash or a missing DLL shows no dialog.
func init() {
	if len(os.Args) != 2 || os.Args[0] != childName {
		return
	}
	var c child
	progressFile, err := os.OpenFile(os.Args[1], os.O_WRONLY, 0)
	if err = errors.Join(err, json.NewDecoder(os.Stdin).Decode(&c.request)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	c.progress = json.NewEncoder(progressFile)
	bypassGoContinueHandlers()
	switch {
	case c.request.Loader != "":
		c.queryLoader()
	case c.request.Layer != "":
		c.IsSelf = icd.IsSelf(c.loadLibrary(c.request.Layer))
	default:
		c.queryDrivers()
	}
	c.beginStep(lastStep)
	os.Exit(0) // ExitProcess detaches the drivers, which can crash too.
}

// bypassGoContinueHandlers lets a driver's exception take its course as in a C program. Go's handlers would end the
// process with a traceback, even for one that the driver has handled. GetCurrentProcess serves as the first handler,
// since it returns -1, which is EXCEPTION_CONTINUE_EXECUTION.
func bypassGoContinueHandlers() {
	_, _, _ = kernel32.NewProc("AddVectoredContinueHandler").Call(1, kernel32.NewProc("GetCurrentProcess").Addr())
}

type child struct {
	winanalysis.Result
	request  winanalysis.Request
	progress *json.Encoder
}

func (c *child) beginStep(name string) {
	_ = c.progress.Encode(progressRecord{name, c.Result}) // The parent sees a lost record as an early exit.
}

// loadLibrary loads a DLL as the loader does. It returns 0 and sets Error if that fails.
func (c *child) loadLibrary(path string) uintptr {
	c.beginStep("loading of " + path)
	module, err := windows.LoadLibraryEx(path, 0, windows.LOAD_WITH_ALTERED_SEARCH_PATH)
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		module, err = windows.LoadLibraryEx(path, 0, 0)
	}
	if err != nil {
		code, _ := errors.AsType[syscall.Errno](err)
		reason := fmt.Sprintf("LoadLibrary failed with error %d (%s)", uint32(code), strings.TrimSuffix(err.Error(), "."))
		c.Error = &diagnosis.LoadError{Rule: string(icd.RuleOpen), Reason: reason}
	}
	return uintptr(module)
}

// queryDrivers loads every driver before it lists any device, as the loader does.
func (c *child) queryDrivers() {
	var vendors []*icd.Vendor
	for _, path := range c.request.Drivers {
		module := c.loadLibrary(path)
		if module == 0 {
			continue
		}
		c.beginStep("clIcdGetPlatformIDsKHR")
		vendor, err := icd.Query(module, c.request.Rules)
		if ruleError, isRuleError := errors.AsType[*icd.Error](err); isRuleError {
			c.Error = &diagnosis.LoadError{Rule: string(ruleError.Rule), Reason: ruleError.Reason}
		} else if err != nil {
			c.IsSelf = true
		} else {
			vendors = append(vendors, vendor)
		}
	}
	for _, vendor := range vendors {
		for _, platform := range vendor.Platforms {
			c.addPlatform(platform, vendor.Function(platform, "clGetDeviceIDs", 2), vendor.Function(platform, "clGetDeviceInfo", 3))
		}
	}
}

func (c *child) queryLoader() {
	c.Path = c.request.Loader
	module := c.loadLibrary(c.Path)
	if module == 0 {
		return
	}
	c.MissingFunctions = slices.DeleteFunc(c.request.Functions, func(name string) bool { return icd.Symbol(module, name) != 0 })
	getPlatformIDs, getPlatformInfo := icd.Symbol(module, "clGetPlatformIDs"), icd.Symbol(module, "clGetPlatformInfo")
	if getPlatformIDs == 0 || getPlatformInfo == 0 {
		c.Error = &diagnosis.LoadError{Rule: string(icd.RulePlatformIDs), Reason: "it does not export clGetPlatformIDs and clGetPlatformInfo"}
		return
	}
	restoreImports := c.hookLoadLibrary(module)
	c.beginStep("clGetPlatformIDs")
	var ids []uintptr
	ids, c.Status = icd.PlatformIDs(getPlatformIDs)
	restoreImports()
	for _, id := range ids {
		c.beginStep("clGetPlatformInfo")
		platform := icd.Platform{ID: id}
		platform.Name, _ = icd.InfoString(getPlatformInfo, id, query.PlatformName)
		platform.Version, _ = icd.InfoString(getPlatformInfo, id, query.PlatformVersion)
		c.addPlatform(platform, icd.Symbol(module, "clGetDeviceIDs"), icd.Symbol(module, "clGetDeviceInfo"))
	}
	c.Version = query.GetLoaderVersion(module)
}

func (c *child) addPlatform(source icd.Platform, getDeviceIDs, getDeviceInfo uintptr) {
	c.Platforms = append(c.Platforms, diagnosis.Platform{Name: source.Name, Version: source.Version, Devices: []diagnosis.Device{}})
	if getDeviceIDs == 0 {
		return
	}
	platform := &c.Platforms[len(c.Platforms)-1]
	c.beginStep("clGetDeviceIDs of " + source.Name)
	var ids []uintptr
	ids, platform.Status = query.ListDeviceIDs(getDeviceIDs, source.ID)
	c.beginStep("clGetDeviceInfo of " + source.Name)
	for _, id := range ids {
		platform.Devices = append(platform.Devices, query.DescribeDevice(getDeviceInfo, id))
	}
}

// hookLoadLibrary replaces the loader's imports of LoadLibraryA and LoadLibraryExA, and returns a function that
// restores them. The hook records each name, refuses the withheld ones, and searches the program's directory first.
func (c *child) hookLoadLibrary(module uintptr) (restoreImports func()) {
	loadLibrary := func(name *byte, _ uintptr, flags uint32) uintptr {
		path := decodeANSI(name)
		c.Requested = append(c.Requested, path)
		if slices.ContainsFunc(c.request.Withheld, func(withheld string) bool { return strings.EqualFold(withheld, path) }) {
			return 0
		}
		if localPath := filepath.Join(c.request.ProgramDirectory, path); c.request.ProgramDirectory != "" && filepath.Base(path) == path {
			if _, err := os.Stat(localPath); err == nil {
				path = localPath
			}
		}
		handle, err := windows.LoadLibraryEx(path, 0, uintptr(flags))
		if errors.Is(err, windows.ERROR_INVALID_PARAMETER) { // The loader's own retry needs the last error, which Go resets.
			handle, _ = windows.LoadLibraryEx(path, 0, 0)
		}
		return uintptr(handle)
	}
	hooks := map[string]uintptr{
		"LoadLibraryExA": syscall.NewCallback(loadLibrary),
		"LoadLibraryA":   syscall.NewCallback(func(name *byte) uintptr { return loadLibrary(name, 0, 0) }),
	}
	originals := map[uintptr]uintptr{}
	if image, err := readImage(c.Path); err == nil {
		for _, entry := range image.Imports {
			if hook, slot := hooks[entry.Function], module+uintptr(entry.SlotAddress); hook != 0 {
				originals[slot] = swapSlot(slot, hook)
			}
		}
	}
	return func() {
		for slot, original := range originals {
			swapSlot(slot, original)
		}
	}
}

// swapSlot writes an entry of an import address table and returns its previous value.
func swapSlot(address, value uintptr) (previous uintptr) {
	slot := *(**uintptr)(unsafe.Pointer(&address))
	previous = *slot
	var protection uint32
	if windows.VirtualProtect(address, unsafe.Sizeof(value), windows.PAGE_READWRITE, &protection) == nil {
		*slot = value
		_ = windows.VirtualProtect(address, unsafe.Sizeof(value), protection, &protection)
	}
	return previous
}

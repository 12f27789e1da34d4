//go:build linux

package probe

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/query"
	"cltap/internal/opencl/icd"
)

// The child works during initialisation: it then has the main thread, as a driver expects, and
// does not pay for starting the rest of the program.
func init() {
	if os.Args[0] != childName {
		return
	}
	syscall.CloseOnExec(3)
	c := child{replies: json.NewEncoder(os.NewFile(3, "replies"))}
	resetSignalHandlers()
	request := parseRequest(os.Args[1:])
	if request.Directory != "" {
		_ = os.Chdir(request.Directory) // the program may have removed it
	}
	c.preloadLibraries(request.Global, purego.RTLD_GLOBAL)
	c.preloadLibraries(request.Preload, purego.RTLD_LOCAL)
	if request.Loader != "" {
		c.queryLoader(request.Loader)
	} else {
		c.queryDrivers(request.Drivers, request.Rules)
	}
	c.beginStep(lastStep)
	callLibc("exit", 0) // runs the drivers' destructors, which can crash too
}

func callLibc(function string, args ...uintptr) {
	purego.SyscallN(icd.Symbol(purego.RTLD_DEFAULT, function), args...)
}

// resetSignalHandlers lets a faulty driver end the child by its signal, with no Go traceback and no core file.
func resetSignalHandlers() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // lowering a limit cannot fail
	for _, signal := range []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGABRT, unix.SIGFPE, unix.SIGILL,
		unix.SIGTRAP, unix.SIGSYS, unix.SIGPIPE, unix.SIGALRM, unix.SIGQUIT} {
		callLibc("signal", uintptr(signal), 0)
	}
}

type child struct {
	replies *json.Encoder
	diagnosis.ProbeResult
}

func (c *child) beginStep(name string) {
	_ = c.replies.Encode(progress{name, c.ProbeResult}) // the parent sees a lost reply as an early exit
}

// preloadLibraries ignores a library that does not load, such as a plugin that needs its program's symbols.
func (c *child) preloadLibraries(libraries []string, scope int) {
	for _, library := range libraries {
		c.beginStep("dlopen of " + library)
		_, _ = purego.Dlopen(library, purego.RTLD_LAZY|scope)
	}
}

func (c *child) setError(rule icd.Rule, reason string) {
	c.Error = &diagnosis.LoadError{Rule: string(rule), Reason: reason}
}

func (c *child) queryLoader(library string) {
	c.beginStep("dlopen of " + library)
	// A program that links the loader has it in the global scope, where drivers see it.
	handle, err := purego.Dlopen(library, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	if err != nil {
		c.setError(icd.RuleOpen, err.Error())
		return
	}
	c.Path = getLibraryPath(handle)
	var functions [4]uintptr
	for i, name := range []string{"clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo"} {
		if functions[i] = icd.Symbol(handle, name); functions[i] == 0 && i == 0 {
			c.setError(icd.RulePlatformIDs, "it does not export "+name)
			return
		}
	}
	c.beginStep("clGetPlatformIDs")
	var ids []uintptr
	ids, c.Status = icd.PlatformIDs(functions[0])
	for _, id := range ids {
		c.beginStep("clGetPlatformInfo")
		var platform icd.Platform
		if platform.ID = id; functions[1] != 0 {
			platform.Name, _ = icd.InfoString(functions[1], id, platformName)
			platform.Version, _ = icd.InfoString(functions[1], id, platformVersion)
		}
		c.addPlatform(platform, functions[2], functions[3])
	}
	c.Version = query.GetLoaderVersion(handle)
}

func getLibraryPath(handle uintptr) string {
	const rtldLinkMap = 2
	var linkMap *struct {
		_    uintptr
		name *byte
	}
	purego.SyscallN(icd.Symbol(purego.RTLD_DEFAULT, "dlinfo"), handle, rtldLinkMap, uintptr(unsafe.Pointer(&linkMap)))
	return unix.BytePtrToString(linkMap.name)
}

// queryDrivers loads every library before it lists any device, as loaders do.
func (c *child) queryDrivers(libraries []string, rules icd.Loader) {
	var vendors []*icd.Vendor
	for _, library := range libraries {
		c.beginStep("loading of " + library)
		vendor, err := icd.Load(library, rules)
		if err == nil {
			vendors = append(vendors, vendor)
		} else if broken, ok := errors.AsType[*icd.Error](err); ok {
			c.setError(broken.Rule, broken.Reason)
		} else {
			c.IsSelf = true
		}
	}
	for _, vendor := range vendors {
		for _, p := range vendor.Platforms {
			c.addPlatform(p, vendor.Function(p, "clGetDeviceIDs", 2), vendor.Function(p, "clGetDeviceInfo", 3))
		}
	}
}

const (
	platformVersion = 0x0901
	platformName    = 0x0902
)

func (c *child) addPlatform(p icd.Platform, list, info uintptr) {
	c.Platforms = append(c.Platforms, diagnosis.Platform{Name: p.Name, Version: p.Version, Devices: []diagnosis.Device{}, IsICD2: p.ICD2})
	platform := &c.Platforms[len(c.Platforms)-1]
	if list == 0 {
		return
	}
	c.beginStep("clGetDeviceIDs of " + p.Name)
	var ids []uintptr
	ids, platform.Status = query.ListDeviceIDs(list, p.ID)
	c.beginStep("clGetDeviceInfo of " + p.Name)
	for _, id := range ids {
		platform.Devices = append(platform.Devices, query.DescribeDevice(info, id))
	}
}

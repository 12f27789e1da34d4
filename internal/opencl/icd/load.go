package icd

import (
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ErrSelf reports a library that is a copy of cltap. None of its functions has been called.
var ErrSelf = errors.New("it is cltap's own library")

// Rule is a demand that a loader makes of a driver.
type Rule string

// The rules, in the order in which loaders apply them.
const (
	RuleOpen         Rule = "dlopen"
	RuleAddress      Rule = "clGetExtensionFunctionAddress"
	RulePlatformIDs  Rule = "clIcdGetPlatformIDsKHR"
	RulePlatformInfo Rule = "clGetPlatformInfo"
	RulePlatforms    Rule = "platforms"
	RuleDispatch     Rule = "dispatch"
	RuleExtension    Rule = "cl_khr_icd"
	RuleUnloadable   Rule = "cl_khr_icd_unloadable"
	RuleSuffix       Rule = "suffix"
)

// Error says which rule a driver broke.
type Error struct {
	Rule   Rule   `json:"rule"`
	Reason string `json:"reason"` // for RuleOpen, the dynamic linker's own words
}

func (e *Error) Error() string { return e.Reason }

// Vendor is a loaded driver with at least one platform that the loader accepts.
type Vendor struct {
	Handle                      uintptr
	GetExtensionFunctionAddress uintptr
	// GetFunctionAddressForPlatform is clIcdGetFunctionAddressForPlatformKHR, or 0.
	GetFunctionAddressForPlatform uintptr
	Platforms                     []Platform
}

// Platform is one of a driver's platforms.
type Platform struct {
	ID                    uintptr
	Name, Version, Suffix string
	// ICD2 marks a platform of cl_khr_icd 2.0, whose dispatch table holds tags.
	ICD2 bool
}

const (
	icd2Tag = 0x4F50454E434C3331

	slotGetPlatformIDs  = 0
	slotGetPlatformInfo = 1
	slotUnloadCompiler  = 31

	platformVersion    = 0x0901
	platformName       = 0x0902
	platformExtensions = 0x0904
	platformSuffix     = 0x0920
	platformUnloadable = 0x0921

	setDispatchDataName = "clIcdSetPlatformDispatchDataKHR"
	unloadableExtension = "cl_khr_icd_unloadable"
)

// IsSelf reports whether an open library is a copy of cltap's.
func IsSelf(handle uintptr) bool { return Symbol(handle, "cltap_api_range_begin") != 0 }

// Query applies the rules of l to an open library, and asks it for its platforms.
func Query(handle uintptr, l Loader) (*Vendor, error) {
	if IsSelf(handle) {
		return nil, ErrSelf
	}
	v := &Vendor{Handle: handle, GetExtensionFunctionAddress: Symbol(handle, string(RuleAddress))}
	if v.GetExtensionFunctionAddress == 0 {
		return nil, &Error{RuleAddress, "it does not export clGetExtensionFunctionAddress"}
	}
	list := v.EntryPoint("clIcdGetPlatformIDsKHR", l)
	if list == 0 {
		return nil, &Error{RulePlatformIDs, "its clGetExtensionFunctionAddress does not give clIcdGetPlatformIDsKHR"}
	}
	var info uintptr
	if l.Kind == OCLICD {
		if info = v.EntryPoint("clGetPlatformInfo", l); info == 0 && !l.AssumeICD {
			return nil, &Error{RulePlatformInfo, "it does not give clGetPlatformInfo by name, which ocl-icd needs"}
		}
	}
	ids, status := PlatformIDs(list)
	if len(ids) == 0 {
		reason := "it has no platform (clIcdGetPlatformIDsKHR returned " + strconv.Itoa(int(status)) + ")"
		return nil, &Error{RulePlatforms, reason}
	}
	var rejected error
	for _, id := range ids {
		if platform, err := v.check(id, info, l); err != nil {
			rejected = err
		} else {
			v.Platforms = append(v.Platforms, platform)
		}
	}
	if len(v.Platforms) == 0 {
		return nil, rejected
	}
	return v, nil
}

// EntryPoint asks the driver for a function. Only ocl-icd falls back on exported symbols.
func (v *Vendor) EntryPoint(name string, l Loader) uintptr {
	address, _, _ := purego.SyscallN(v.GetExtensionFunctionAddress, uintptr(unsafe.Pointer(cString(name))))
	if address == 0 && l.Kind == OCLICD {
		return Symbol(v.Handle, name)
	}
	return address
}

func (v *Vendor) check(id, info uintptr, l Loader) (Platform, error) {
	if id == 0 || word(id, 0) == 0 {
		return Platform{}, &Error{RuleDispatch, "its platform does not start with a dispatch table"}
	}
	p := Platform{ID: id}
	if hasICD2Tag(id, slotGetPlatformIDs) {
		var err error
		if p.ICD2, err = v.checkICD2(id, l); err != nil {
			return p, err
		}
	}
	if info == 0 {
		if info = v.Function(p, "clGetPlatformInfo", slotGetPlatformInfo); info == 0 {
			return p, &Error{RulePlatformInfo, "its dispatch table has no clGetPlatformInfo"}
		}
	}
	if err := checkExtensions(id, info, l); err != nil {
		return p, err
	}
	var ok bool
	if p.Suffix, ok = InfoString(info, id, platformSuffix); !ok {
		return p, &Error{RuleSuffix, "its platform does not answer CL_PLATFORM_ICD_SUFFIX_KHR"}
	}
	p.Name, _ = InfoString(info, id, platformName)
	p.Version, _ = InfoString(info, id, platformVersion)
	return p, nil
}

func hasICD2Tag(id uintptr, slot int) bool { return uint64(word(word(id, 0), slot)) == icd2Tag }

// checkICD2 takes a platform that has the first tag of cl_khr_icd 2.0, and reports whether its functions
// can be looked up by name. A loader older than 2.0 ignores the tags and rejects nothing here.
func (v *Vendor) checkICD2(id uintptr, l Loader) (isICD2 bool, err error) {
	const lookupName = "clIcdGetFunctionAddressForPlatformKHR"
	v.GetFunctionAddressForPlatform = v.EntryPoint(lookupName, l)
	var missing string
	switch {
	case v.GetFunctionAddressForPlatform == 0:
		missing = lookupName
	case l.ICD2 && v.EntryPoint(setDispatchDataName, l) == 0:
		missing = setDispatchDataName
	case !hasICD2Tag(id, slotUnloadCompiler):
		missing = "the second tag, in the slot of clUnloadCompiler"
	default:
		return true, nil
	}
	if !l.ICD2 {
		return false, nil
	}
	return false, &Error{RuleDispatch, "its platform claims cl_khr_icd 2.0, but lacks " + missing}
}

// checkExtensions applies the loader's rules for CL_PLATFORM_EXTENSIONS. info is clGetPlatformInfo.
func checkExtensions(id, info uintptr, l Loader) error {
	requiresICD := l.Kind == OCLICD && !l.AssumeICD
	if !requiresICD && !l.ChecksUnloadable {
		return nil
	}
	extensions, ok := InfoString(info, id, platformExtensions)
	switch {
	case !ok:
		return &Error{RuleExtension, "its platform fails the query CL_PLATFORM_EXTENSIONS"}
	case requiresICD && !strings.Contains(extensions, "cl_khr_icd"):
		return &Error{RuleExtension, "its platform does not list the cl_khr_icd extension"}
	case !l.ChecksUnloadable || !strings.Contains(extensions, unloadableExtension):
		return nil
	}
	// The loader passes a cl_bool without asking for the size first.
	var isUnloadable uint32
	status, _, _ := purego.SyscallN(info, id, platformUnloadable,
		unsafe.Sizeof(isUnloadable), uintptr(unsafe.Pointer(&isUnloadable)), 0)
	if int32(status) != 0 {
		reason := "its platform lists cl_khr_icd_unloadable, but the query CL_PLATFORM_UNLOADABLE_KHR returned "
		return &Error{RuleUnloadable, reason + strconv.Itoa(int(int32(status)))}
	}
	return nil
}

// Function returns a platform's entry point, given its name and its slot in the dispatch table.
// The caller keeps the slot within the table of the platform's version.
func (v *Vendor) Function(p Platform, name string, slot int) uintptr {
	if !p.ICD2 {
		return word(word(p.ID, 0), slot)
	}
	address, _, _ := purego.SyscallN(v.GetFunctionAddressForPlatform, p.ID, uintptr(unsafe.Pointer(cString(name))))
	return address
}

// PlatformIDs calls a function of the shape of clGetPlatformIDs.
func PlatformIDs(function uintptr) (ids []uintptr, status int32) {
	var count uint32
	result, _, _ := purego.SyscallN(function, 0, 0, uintptr(unsafe.Pointer(&count)))
	if int32(result) != 0 || count == 0 {
		return nil, int32(result)
	}
	ids = make([]uintptr, min(count, 1024))
	if result, _, _ = purego.SyscallN(function, uintptr(len(ids)), uintptr(unsafe.Pointer(&ids[0])), 0); int32(result) != 0 {
		return nil, int32(result)
	}
	return ids, 0
}

// Info calls a function of the shape of clGetPlatformInfo.
func Info(function, object uintptr, query uint32) (value []byte, ok bool) {
	var size uintptr
	result, _, _ := purego.SyscallN(function, object, uintptr(query), 0, 0, uintptr(unsafe.Pointer(&size)))
	if int32(result) != 0 || size > 1<<20 {
		return nil, false
	}
	value = make([]byte, size+1)
	result, _, _ = purego.SyscallN(function, object, uintptr(query), size, uintptr(unsafe.Pointer(&value[0])), 0)
	return value[:size], int32(result) == 0
}

// InfoString is Info for text.
func InfoString(function, object uintptr, query uint32) (string, bool) {
	value, ok := Info(function, object, query)
	text, _, _ := strings.Cut(string(value), "\x00")
	return text, ok
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

// word reads the index-th pointer at an address in the driver's memory.
func word(address uintptr, index int) uintptr {
	return unsafe.Slice(*(**uintptr)(unsafe.Pointer(&address)), index+1)[index]
}

package winhost

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"cltap/internal/command/doctor/winanalysis"
)

const (
	displayClass   = "{4d36e968-e325-11ce-bfc1-08002be10318}"
	componentClass = "{5c4c3332-344d-483c-8739-259e934c9cc8}"
	classPath      = `SYSTEM\CurrentControlSet\Control\Class\`
	maxTextLength  = 1024
)

var (
	cfgmgr32 = windows.NewLazySystemDLL("cfgmgr32.dll")
	gdi32    = windows.NewLazySystemDLL("gdi32.dll")
	kernel32 = windows.NewLazySystemDLL("kernel32.dll")
)

// callSucceeds reports whether a DLL exports a function and that returns 0.
//
//go:uintptrescapes
func callSucceeds(dll *windows.LazyDLL, function string, arguments ...uintptr) bool {
	procedure := dll.NewProc(function)
	if procedure.Find() != nil {
		return false
	}
	status, _, _ := procedure.Call(arguments...)
	return uint32(status) == 0
}

func listAdapters() (adapters []winanalysis.Device) {
	const presentDevicesOfClass = 0x300
	list := make([]uint16, 64*maxTextLength)
	if !callSucceeds(cfgmgr32, "CM_Get_Device_ID_ListW", uintptr(unsafe.Pointer(windows.StringToUTF16Ptr(displayClass))),
		uintptr(unsafe.Pointer(&list[0])), uintptr(len(list)), presentDevicesOfClass) {
		return nil
	}
	for ; list[0] != 0; list = list[slices.Index(list, 0)+1:] {
		var node uint32
		if callSucceeds(cfgmgr32, "CM_Locate_DevNodeW", uintptr(unsafe.Pointer(&node)), uintptr(unsafe.Pointer(&list[0])), 0) {
			adapter := readDevice(node)
			adapter.Components = listComponents(node)
			adapters = append(adapters, adapter)
		}
	}
	return adapters
}

func listComponents(node uint32) (components []winanalysis.Device) {
	for function := "CM_Get_Child"; callSucceeds(cfgmgr32, function, uintptr(unsafe.Pointer(&node)), uintptr(node), 0); function = "CM_Get_Sibling" {
		if device := readDevice(node); strings.Contains(strings.ToLower(device.Key), componentClass) {
			components = append(components, device)
		}
	}
	return components
}

func readDeviceProperty(node uint32, property uintptr) string {
	var buffer [maxTextLength]uint16
	size := uint32(unsafe.Sizeof(buffer))
	callSucceeds(cfgmgr32, "CM_Get_DevNode_Registry_PropertyW", uintptr(node), property, 0,
		uintptr(unsafe.Pointer(&buffer)), uintptr(unsafe.Pointer(&size)), 0)
	return windows.UTF16ToString(buffer[:])
}

func readDevice(node uint32) winanalysis.Device {
	const descriptionProperty, driverProperty = 1, 10
	var id [maxTextLength]uint16
	callSucceeds(cfgmgr32, "CM_Get_Device_IDW", uintptr(node), uintptr(unsafe.Pointer(&id)), maxTextLength, 0)
	device := winanalysis.Device{ID: windows.UTF16ToString(id[:])}
	device.Description = cmp.Or(readDeviceProperty(node, descriptionProperty), device.ID)

	var status, problem uint32
	callSucceeds(cfgmgr32, "CM_Get_DevNode_Status", uintptr(unsafe.Pointer(&status)), uintptr(unsafe.Pointer(&problem)), uintptr(node), 0)
	if status&windows.DN_NEED_RESTART != 0 {
		device.Problem = winanalysis.ProblemNeedsRestart
	} else if status&windows.DN_HAS_PROBLEM != 0 {
		device.Problem = problem
	}

	subkey := readDeviceProperty(node, driverProperty)
	device.Key = `HKLM\` + classPath + subkey
	if key, err := registry.OpenKey(registry.LOCAL_MACHINE, classPath+subkey, registry.QUERY_VALUE); err == nil {
		defer key.Close()
		device.DriverName = readValue(key, winanalysis.DriverNameValue)
	}
	return device
}

// listKernelDrivers asks the graphics kernel for each adapter's OpenCLDriverName.
func listKernelDrivers() (paths []string) {
	// Registry queries came with this function, in Windows 10 version 1803.
	if gdi32.NewProc("D3DKMTSubmitPresentBltToHwQueue").Find() != nil {
		return nil
	}
	var adapters [64]struct { // D3DKMT_ADAPTERINFO
		handle uint32
		_      [4]uint32
	}
	list := struct { // D3DKMT_ENUMADAPTERS2
		count    uint32
		adapters unsafe.Pointer
	}{uint32(len(adapters)), unsafe.Pointer(&adapters)}
	if !callSucceeds(gdi32, "D3DKMTEnumAdapters2", uintptr(unsafe.Pointer(&list))) {
		return nil
	}
	for _, adapter := range adapters[:list.count] {
		if path := cmp.Or(queryKernelDriver(adapter.handle, registry.SZ), queryKernelDriver(adapter.handle, registry.MULTI_SZ)); path != "" {
			paths = append(paths, path)
		}
		callSucceeds(gdi32, "D3DKMTCloseAdapter", uintptr(unsafe.Pointer(&adapter.handle)))
	}
	return paths
}

func queryKernelDriver(adapter, valueType uint32) string {
	const queryRegistry, adapterKey, translatePath = 48, 1, 1
	value := struct { // D3DDDI_QUERYREGISTRY_INFO
		key, flags              uint32
		name                    [windows.MAX_PATH]uint16
		valueType, _, _, status uint32
		output                  [maxTextLength]uint16
	}{key: adapterKey, flags: translatePath, valueType: valueType}
	copy(value.name[:], windows.StringToUTF16(winanalysis.DriverNameValue))
	query := struct { // D3DKMT_QUERYADAPTERINFO
		adapter, queryType uint32
		data               unsafe.Pointer
		size               uint32
	}{adapter, queryRegistry, unsafe.Pointer(&value), uint32(unsafe.Sizeof(value))}
	if !callSucceeds(gdi32, "D3DKMTQueryAdapterInfo", uintptr(unsafe.Pointer(&query))) || value.status != 0 {
		return ""
	}
	return windows.UTF16ToString(value.output[:])
}

// findMappingLayers returns the directory of the package that holds OpenCLOn12.dll, or "".
func findMappingLayers() string {
	family := windows.StringToUTF16Ptr("Microsoft.D3DMappingLayers_8wekyb3d8bbwe")
	var names [16]uintptr
	nameBuffer, directory := make([]uint16, len(names)*maxTextLength), make([]uint16, maxTextLength)
	nameCount, nameBufferLength, directoryLength := uint32(len(names)), uint32(len(nameBuffer)), uint32(len(directory))
	if !callSucceeds(kernel32, "GetPackagesByPackageFamily", uintptr(unsafe.Pointer(family)), uintptr(unsafe.Pointer(&nameCount)),
		uintptr(unsafe.Pointer(&names)), uintptr(unsafe.Pointer(&nameBufferLength)), uintptr(unsafe.Pointer(&nameBuffer[0]))) || nameCount == 0 {
		return ""
	}
	firstName := &nameBuffer[(names[0]-uintptr(unsafe.Pointer(&nameBuffer[0])))/2]
	callSucceeds(kernel32, "GetPackagePathByFullName", uintptr(unsafe.Pointer(firstName)),
		uintptr(unsafe.Pointer(&directoryLength)), uintptr(unsafe.Pointer(&directory[0])))
	return windows.UTF16ToString(directory)
}

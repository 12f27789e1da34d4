package winanalysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	filenamesVariable = "OCL_ICD_FILENAMES"
	vendorsVariable   = "OCL_ICD_VENDORS"
	layersVariable    = "OPENCL_LAYERS"
)

// Source is a kind of registration.
type Source string

// The sources. The loader reads the first five, in this order.
const (
	FromVariable  Source = "variable"
	FromKernel    Source = "dxgk"
	FromDevice    Source = "adapter"
	FromPackage   Source = "package"
	FromKey       Source = "key"
	FromInstalled Source = "installed"
)

// SkipReason says why the loader does not load a registered DLL.
type SkipReason string

// The reasons.
const (
	skipDisabled     SkipReason = "disabled"
	skipWrongType    SkipReason = "wrong-type"
	skipHidden       SkipReason = "hidden"
	skipElevated     SkipReason = "elevated"
	skipRestart      SkipReason = "restart"
	skipOldLoader    SkipReason = "old-loader"
	skipUnreadSource SkipReason = "unread-source"
	skipDeviceOff    SkipReason = "device-disabled"
)

// Registration is an entry that names a driver or a layer.
type Registration struct {
	Source     Source     `json:"source"`
	Location   string     `json:"file"` // the variable, the registry key or the package's directory
	Library    string     `json:"library"`
	SkipReason SkipReason `json:"flaw,omitempty"`
	Skip       string     `json:"skip,omitempty"`
	Path       string     `json:"path,omitempty"`    // of the file that Library resolves to
	Problem    string     `json:"problem,omitempty"` // why it was not probed
	Probe      *Result    `json:"probe,omitempty"`

	value       *Value  // for FromDevice and FromKey
	adapter     *Device // for FromDevice
	replacement *string // for FromVariable: what a fix puts in place of Library
}

// skip keeps the first reason.
func (r *Registration) skip(reason SkipReason, format string, args ...any) {
	if r.SkipReason == "" {
		r.SkipReason, r.Skip = reason, fmt.Sprintf(format, args...)
	}
}

// getLoadName returns the name that the loader passes to LoadLibrary.
func (r *Registration) getLoadName() string {
	if r.value == nil {
		return r.Library
	}
	return cmp.Or(r.value.ANSIName, r.Library)
}

func (r *Registration) describe() string {
	switch r.Source {
	case FromKernel:
		return "the graphics kernel (DXGK) reports it"
	case FromDevice:
		return fmt.Sprintf("%s names it in %s of %s", r.adapter.Description, DriverNameValue, r.Location)
	case FromPackage:
		return "it is part of the mapping-layers package"
	case FromInstalled:
		return "no registration names it"
	}
	return r.Location + " names it"
}

func (a *analysis) listRegistrations() {
	a.Drivers = append(a.Drivers, a.listVariable(filenamesVariable, a.rules.ReadsFilenames)...)
	for _, library := range a.snapshot.KernelDrivers {
		a.addRegistration(&Registration{Source: FromKernel, Location: "DXGK", Library: library}, a.rules.ReadsKernel)
	}
	for index := range a.snapshot.Adapters {
		a.addAdapter(&a.snapshot.Adapters[index])
	}
	if directory := a.snapshot.MappingLayers; directory != "" {
		library := joinPath(directory, `x64\OpenCLOn12.dll`)
		a.addRegistration(&Registration{Source: FromPackage, Location: directory, Library: library}, a.rules.ReadsPackage)
	}
	a.Drivers = slices.Concat(a.Drivers, listKey(a.snapshot.Vendors, "", true),
		listKey(a.snapshot.Vendors32, "only 32-bit programs read this key", true),
		listKey(a.snapshot.UserVendors, "the loader never reads HKCU", true))

	a.Layers = slices.Concat(listKey(a.snapshot.Layers, "", false), a.listVariable(layersVariable, a.rules.ReadsLayers))
	if !a.rules.ReadsLayers {
		for _, layer := range a.Layers {
			layer.skip(skipOldLoader, "this loader has no layers")
		}
	}
}

func (a *analysis) addRegistration(registration *Registration, isSourceRead bool) {
	if !isSourceRead {
		registration.skip(skipOldLoader, "this loader does not read this source")
	}
	a.Drivers = append(a.Drivers, registration)
}

func (a *analysis) listVariable(name string, isRead bool) (registrations []*Registration) {
	for _, library := range splitList(a.snapshot.Variables[name]) {
		registration := &Registration{Source: FromVariable, Location: name, Library: library}
		if !isRead {
			registration.skip(skipUnreadSource, "this loader does not read %s", name)
		} else if a.snapshot.IsElevated && a.rules.ChecksIntegrity {
			registration.skip(skipElevated, "the loader ignores %s in an elevated process", name)
		}
		registrations = append(registrations, registration)
	}
	return registrations
}

// addAdapter adds the adapter's value and those of its software components. The loader takes the first string.
func (a *analysis) addAdapter(adapter *Device) {
	hasDriver := false
	for _, device := range append([]Device{*adapter}, adapter.Components...) {
		value := device.DriverName
		if value == nil {
			continue
		}
		registration := &Registration{Source: FromDevice, Location: device.Key, Library: value.Data, value: value, adapter: adapter}
		switch {
		case adapter.Problem == ProblemNeedsRestart || device.Problem == ProblemNeedsRestart:
			registration.skip(skipRestart, "the device needs a restart of Windows")
		case value.Type != TypeString && value.Type != TypeMultiString:
			registration.skip(skipWrongType, "its type is %s, expected REG_SZ", value.Type)
		case hasDriver:
			registration.skip(skipUnreadSource, "the loader takes one driver from each adapter")
		default:
			hasDriver = true
		}
		a.addRegistration(registration, a.rules.ReadsAdapters)
	}
}

// listKey lists a Vendors or Layers key. unreadReason is set for a key that a 64-bit loader does not read.
func listKey(key Key, unreadReason string, requiresZero bool) (registrations []*Registration) {
	var oversized *Value
	for index := range key.Values {
		value := &key.Values[index]
		if value.Name == "" && !value.IsOversized {
			continue
		}
		registration := &Registration{Source: FromKey, Location: key.Path, Library: value.Name, value: value}
		switch {
		case unreadReason != "":
			registration.skip(skipUnreadSource, "%s", unreadReason)
		case value.Type != TypeDWORD || value.IsOversized:
			registration.skip(skipWrongType, "its type is %s, expected a REG_DWORD of four bytes", value.Type)
		case requiresZero && value.Data != "0":
			registration.skip(skipDisabled, "its data is %s, and only 0 enables a driver", value.Data)
		case oversized != nil:
			registration.skip(skipHidden, "the enumeration ends at the earlier value %s", formatValueName(oversized.Name))
		}
		if value.IsOversized && oversized == nil {
			oversized = value
		}
		registrations = append(registrations, registration)
	}
	return registrations
}

func formatValueName(name string) string { return cmp.Or(name, "(Default)") }

// formatRegister returns the command that registers a DLL in the Vendors key.
func (a *analysis) formatRegister(path string) string {
	return formatSetDWORD(a.snapshot.Vendors.Path, path, "0")
}

// formatReplace returns the commands that make the registrations name path. An empty path removes them.
func (a *analysis) formatReplace(registrations []*Registration, path string) string {
	var commands []string
	for _, r := range registrations {
		switch {
		case r.Source == FromVariable:
			r.replacement = &path
			commands = append(commands, formatSetVariable(r.Location, a.getFixedVariable(r.Location)))
		case r.Source == FromDevice && path == "":
			commands = append(commands, formatDelete(r.Location, DriverNameValue))
		case r.Source == FromDevice:
			commands = append(commands, formatSetString(r.Location, DriverNameValue, path))
		case r.Source == FromKey:
			commands = append(commands, formatDelete(r.Location, r.Library))
			if path != "" {
				commands = append(commands, a.formatRegister(path))
			}
		}
	}
	return joinCommands(commands...)
}

// getFixedVariable returns the value of a variable after the fixes so far.
func (a *analysis) getFixedVariable(name string) string {
	var items []string
	for _, registration := range slices.Concat(a.Drivers, a.Layers) {
		if registration.Location != name {
			continue
		}
		if registration.replacement == nil {
			items = append(items, registration.Library)
		} else if *registration.replacement != "" {
			items = append(items, *registration.replacement)
		}
	}
	return strings.Join(items, ";")
}

// mergeVariableFixes gives every fix of OCL_ICD_FILENAMES the final value, so that none undoes another.
func (a *analysis) mergeVariableFixes() {
	for _, finding := range a.Findings {
		commands := strings.Split(finding.Fix, "\n")
		for index, command := range commands {
			if strings.HasPrefix(command, "set ") && strings.Contains(command, `"`+filenamesVariable+"=") {
				commands[index] = formatSetVariable(filenamesVariable, a.getFixedVariable(filenamesVariable))
			}
		}
		finding.Fix = joinCommands(commands...)
	}
}

// formatDisable returns the commands that keep the loader from loading a driver. A Vendors value stays, with data 1.
func (a *analysis) formatDisable(registrations []*Registration) string {
	var commands []string
	for _, registration := range registrations {
		if registration.Source == FromKey {
			commands = append(commands, formatSetDWORD(registration.Location, registration.Library, "1"))
		} else {
			commands = append(commands, a.formatReplace([]*Registration{registration}, ""))
		}
	}
	return joinCommands(commands...)
}

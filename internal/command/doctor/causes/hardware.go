//go:build linux

package causes

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/machine"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/ldso"
	"cltap/internal/text"
)

// listUnservedGPUs returns the GPUs of vendors from which the loader has no device. A family other
// than nil selects those that it supports.
func (a *Analysis) listUnservedGPUs(family *vendors.Family) []machine.GPU {
	return discovery.Filter(a.Machine.GPUs, func(gpu machine.GPU) bool {
		hasDevice := slices.ContainsFunc(a.listUsableDevices(), func(d diagnosis.Device) bool { return d.Type != "CPU" && d.VendorID == gpu.VendorID })
		hasDriver := slices.ContainsFunc(a.ListWorkingDrivers(), func(d *discovery.Driver) bool {
			return d.GetFamily() == vendors.GetVendorFamily(gpu) && d.Probe.HasDevices()
		})
		return !hasDevice && !hasDriver && (family == nil || family.Supports(gpu))
	})
}

func describeGPUs(gpus []machine.GPU) []string {
	return discovery.Map(gpus, func(gpu machine.GPU) string { return "this machine has an " + gpu.String() })
}

func (a *Analysis) listMissingNodes(family *vendors.Family) []string {
	return discovery.Filter(family.Nodes, func(pattern string) bool { return a.Machine.FindNodes(pattern) == nil })
}

// checkUnservedGPUs reports the GPUs for which no driver is installed.
func (a *Analysis) checkUnservedGPUs() {
	if a.hasUnreadEntries() || a.hasFault(diagnosis.NothingRegistered) {
		return
	}
	for _, gpu := range a.listUnservedGPUs(nil) {
		family := vendors.GetVendorFamily(gpu)
		if a.hasDriverOf(family) {
			continue
		}
		f := a.addFault(diagnosis.DriverNotInstalled, "There is an %s GPU, but %s's OpenCL driver is not installed.", gpu.Vendor, gpu.Vendor)
		isReachable := a.Machine.FindNodes(family.Nodes[0]) != nil
		f.Severity, f.isFallback = diagnosis.FaultIf(isReachable && family == vendors.NVIDIA && !hasAccelerator(a.listUsableDevices())), true
		a.offerDriverPackage(f.addEvidence("this machine has an "+gpu.String(), "no "+family.Pattern+" was found"), family)
	}
}

// reportNoDevices explains a driver that loads and offers no device. The most specific cause comes first.
func (a *Analysis) reportNoDevices(d *discovery.Driver) {
	family := d.GetFamily()
	gpus := a.listUnservedGPUs(family)
	result := fmt.Sprintf("%s gives no platform", d)
	if len(d.Probe.Platforms) > 0 {
		result = fmt.Sprintf("%s gives the platform %s, but no device that is available", d, d.Probe.Describe())
	}
	firstIndex := len(a.findings)
	switch {
	case gpus != nil && (a.checkKernelDriver(family, gpus) || a.checkVersions(d) || a.checkNodes(family)):
	case a.checkHiddenDevices(d, gpus), a.checkCompiler(d):
	case gpus != nil && a.checkKnownFaults(vendors.NoDevice, d) != nil:
	case a.checkFailedOpens(d, gpus):
	default:
		f := a.addFault(diagnosis.NoDevice, "%s.", result)
		switch {
		case gpus != nil:
			f.Advice = "The kernel module and the device nodes are in order. dmesg may say more, and this version of the driver may not support that GPU."
		case !a.hasUsableDevice() && a.Rules.Kind != icd.Direct:
			a.offerDriverPackages(f)
		}
		if gpus == nil && family.VendorIDs != nil {
			f.addEvidence("this machine has no GPU that is left for it")
		}
	}
	// Mesa is installed on many systems, and is not needed if another GPU driver works.
	isNeeded := gpus != nil && (family.KernelModule != "" || !hasAccelerator(a.listUsableDevices()))
	for _, f := range a.findings[firstIndex:] {
		f.Severity, f.isFallback = diagnosis.FaultIf(isNeeded || f.Code == diagnosis.DependencyMissing), true
		if f.addEvidence(describeGPUs(gpus)...); f.Code != diagnosis.NoDevice {
			f.addEvidence(result)
		}
		f.addEvidence(quoteOutput(d.Probe)...)
	}
}

var libraryVersion = regexp.MustCompile(`\.so\.(\d+\.[\d.]+)$`)

// getDriverVersion returns the version that a driver's first device reports, or else the one in its file name.
func getDriverVersion(d *discovery.Driver) string {
	if devices := d.Probe.ListDevices(); devices != nil {
		return devices[0].Driver
	}
	if match := libraryVersion.FindStringSubmatch(d.RealPath); match != nil {
		return match[1]
	}
	return ""
}

// checkKnownFaults reports the first of vendors.KnownFaults that matches a driver, or returns nil.
func (a *Analysis) checkKnownFaults(symptom vendors.Symptom, d *discovery.Driver) *finding {
	observation := vendors.Observation{
		Symptom: symptom, Driver: d.GetFamily(), DriverVersion: getDriverVersion(d), Loader: a.Rules.Kind, Machine: a.Machine,
		IsICD2: slices.ContainsFunc(d.Probe.Platforms, func(p diagnosis.Platform) bool { return p.IsICD2 }),
	}
	if a.Loader != nil && a.Rules.Kind != icd.Direct {
		observation.LoaderVersion = a.QueryLoaderVersion()
	}
	for _, fault := range vendors.KnownFaults {
		r := a.setVariables(fault.Variables...)
		if !fault.Matches(observation) || fault.Variables != nil && !a.isEffective(r) {
			continue
		}
		f := a.addFault(fault.Code, "%s", fault.Cause)
		f.Fix, f.Advice = fix.Join(append(discovery.Map(fault.RootCommands, fix.RunAsRoot), r.commands)...), fault.Advice
		if fault.Variables != nil {
			f.Tried = diagnosis.TrialWorks
		}
		if fault.KernelVersions != (machine.VersionRange{}) {
			f.addEvidence("the kernel is Linux " + a.Machine.Kernel)
		}
		if fault.NeedsSuspend {
			f.addEvidence("/sys/power/suspend_stats counts " + text.Plural(a.Machine.SuspendCount, "suspend"))
		}
		if fault.Loader != "" {
			f.addEvidence(a.describeLoader())
		}
		return f
	}
	return nil
}

func (a *Analysis) checkKernelDriver(family *vendors.Family, gpus []machine.GPU) bool {
	isBound := slices.ContainsFunc(gpus, func(gpu machine.GPU) bool {
		return gpu.Module != "" && gpu.Module != "vfio-pci" && (family.KernelModule == "" || gpu.Module == family.KernelModule || gpu.Module == "xe")
	})
	if isBound || a.Machine.Sandbox == machine.WSL {
		return false
	}
	module := vendors.GetVendorFamily(gpus[0]).KernelModule
	f := a.addFault(diagnosis.KernelDriver, "The kernel module %s is not bound to the %s GPU.", module, gpus[0].Vendor)
	f.Fix, f.Advice = fix.RunAsRoot("modprobe "+module), "If that fails, dmesg says why; Secure Boot refuses unsigned modules."
	if other := gpus[0].Module; other != "" {
		f.Fix = fix.WriteLine(fix.FindUnusedPath(filepath.Join(a.Root, "etc/modprobe.d"), "blacklist-"+other, ".conf"), "blacklist "+other)
		f.Advice = "Then rebuild the initramfs and restart, so that " + module + " gets the GPU in place of " + other + "."
	}
	if a.Machine.Sandbox != "" {
		f.addAdvice("Do that on the host.")
	}
	return true
}

func (a *Analysis) checkVersions(d *discovery.Driver) bool {
	userVersion, kernelVersion := getDriverVersion(d), a.Machine.NVIDIAVersion
	if d.GetFamily() != vendors.NVIDIA || userVersion == "" || kernelVersion == "" || userVersion == kernelVersion {
		return false
	}
	f := a.addFault(diagnosis.VersionMismatch, "NVIDIA's kernel module is version %s, and its OpenCL library is %s; they must be the same.", kernelVersion, userVersion)
	f.addEvidence("the library is " + d.RealPath)
	if matching := a.Search.Nearby("libnvidia-opencl.so."+kernelVersion, filepath.Dir(d.RealPath)); len(matching) > 0 && slices.Contains(a.Drivers, d) {
		a.offer(f, a.rewriteEntry(d, matching[0]))
	} else {
		f.Advice = cmp.Or(a.getSandboxAdvice(vendors.NVIDIA), "After a driver update, restart the machine. Otherwise install the libraries of version "+kernelVersion+".")
	}
	return true
}

func (a *Analysis) checkNodes(family *vendors.Family) bool {
	if missing := a.listMissingNodes(family); missing != nil {
		a.reportMissingNodes(family, missing)
		return true
	}
	var denied []machine.Node
	for _, pattern := range family.Nodes {
		// Of several GPUs, the driver may need any one.
		denied = append(denied, discovery.Filter(a.Machine.FindNodes(pattern), func(node machine.Node) bool { return node.IsDenied })...)
	}
	if denied == nil {
		return false
	}
	paths := discovery.Map(denied, func(node machine.Node) string { return node.Path })
	f := a.addFault(diagnosis.NodeInaccessible, "This user may not open %s.", strings.Join(paths, ", "))
	for _, node := range denied {
		f.addEvidence(fmt.Sprintf("%s has mode %s and group %s", node.Path, node.Mode, node.Group))
		switch {
		case node.AllowsGroup && a.Machine.Sandbox == machine.Container:
			f.addAdvice("Start the container with --group-add " + text.QuoteWord(node.Group) + ".")
		case node.AllowsGroup && node.Group != "root":
			f.Fix = fix.Join(f.Fix, fix.RunAsRoot("usermod -aG "+text.QuoteWord(node.Group)+` "$(id -un)"`))
			f.addAdvice("Then log in again.")
		default:
			f.Fix = fix.Join(f.Fix, fix.ChangeMode("a+rw", node.Path))
			f.addAdvice("A udev rule makes that permanent.")
		}
	}
	return true
}

func (a *Analysis) reportMissingNodes(family *vendors.Family, missing []string) *finding {
	if f := a.reportSandboxedNodes(family, missing); f != nil {
		return f
	}
	f := a.addFault(diagnosis.NodeMissing, "The driver needs %s, which this machine lacks.", strings.Join(missing, " and "))
	if family == vendors.NVIDIA {
		f.Fix = fix.Join(fix.RunAsRoot("nvidia-modprobe -c 0"), fix.RunAsRoot("nvidia-modprobe -u -c 0"))
	} else {
		f.Fix = fix.RunAsRoot("modprobe " + vendors.GetVendorFamily(a.listUnservedGPUs(family)[0]).KernelModule)
		f.Advice = "If the module is already loaded, dmesg says why it created no node."
	}
	return f
}

// checkHiddenDevices finds a variable that disables a driver's devices, or fails to enable them.
func (a *Analysis) checkHiddenDevices(d *discovery.Driver, gpus []machine.GPU) bool {
	family := d.GetFamily()
	for _, name := range family.Variables {
		if value, isSet := a.Env[name]; isSet && (family.VendorIDs == nil || gpus != nil || value == "" || value == "-1") {
			r := a.setVariables(name + "=")
			// The variable is not the cause if the driver has no device without it either.
			if gpus == nil || a.QueryWithoutLoader([]*discovery.Driver{d}, r.change.Env).HasDevices() {
				a.offer(a.addFault(diagnosis.DeviceHidden, "%s leaves %s no device.", a.Env.FormatAssignment(name), d.Library), r)
				return true
			}
		}
	}
	const name = "RUSTICL_ENABLE"
	expected := "llvmpipe"
	if gpus != nil {
		expected = map[uint64]string{machine.AMD: "radeonsi", machine.Intel: "iris"}[gpus[0].VendorID]
	}
	if family != vendors.Rusticl || strings.Contains(a.Env[name], expected) {
		return false
	}
	state := "that is not set"
	if a.Env[name] != "" {
		state = a.Env.FormatAssignment(name) + " names none that is here"
	}
	a.offer(a.addFault(diagnosis.DeviceHidden, "Rusticl offers only the devices that %s names, and %s.", name, state), a.setVariables(name+"="+expected))
	return true
}

var compilerName = regexp.MustCompile(`^libnvidia-(compiler|nvvm)\.so[\d.]*`)

// checkCompiler looks for the library that NVIDIA's driver opens only when it builds a kernel.
func (a *Analysis) checkCompiler(d *discovery.Driver) bool {
	if d.GetFamily() != vendors.NVIDIA {
		return false
	}
	for _, pattern := range []string{"libnvidia-nvvm*", "libnvidia-compiler*"} {
		if len(a.Search.Nearby(pattern, filepath.Dir(d.RealPath))) > 0 {
			return false
		}
	}
	image, _ := os.ReadFile(d.RealPath) // it has just been loaded
	for offset := 0; offset >= 0; offset = bytes.Index(image, []byte("libnvidia-")) {
		image = image[offset:]
		if name := compilerName.Find(image); name != nil {
			a.reportMissingDependencies(d, []ldso.Found{{Name: string(name), For: d.RealPath}}, "it opens that compiler library at run time")
			return true
		}
		image = image[min(1, len(image)):]
	}
	return false
}

// checkFailedOpens reports a library that a driver passed to dlopen and did not get. Drivers for
// absent hardware, and Mesa's, try many libraries that they do not need.
func (a *Analysis) checkFailedOpens(d *discovery.Driver, gpus []machine.GPU) bool {
	if family := d.GetFamily(); len(d.FailedOpens) == 0 || family.VendorIDs != nil && (family.KernelModule == "" || gpus == nil) {
		return false
	}
	a.reportMissingDependencies(d, d.FailedOpens, "it asked for that library at run time, and then gave no device")
	return true
}

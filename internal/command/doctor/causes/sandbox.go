//go:build linux

package causes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/discovery"
	"cltap/internal/command/doctor/fix"
	"cltap/internal/command/doctor/machine"
	"cltap/internal/command/doctor/vendors"
	"cltap/internal/opencl/icd"
	"cltap/internal/text"
)

// Host is discovery in the doctor's own setting, with which a program's is compared.
type Host struct {
	Env     discovery.Environment
	Drivers []*discovery.Driver // that work
	Machine *machine.Machine
	Result  diagnosis.ProbeResult
	// HasOtherRoot is true if the program has another mount namespace or root directory.
	HasOtherRoot bool
}

// absenceCodes are the effects of a driver or a device node that a sandbox does not provide.
var absenceCodes = []diagnosis.Code{
	diagnosis.LibraryNotFound, diagnosis.NothingRegistered, diagnosis.DriverNotInstalled, diagnosis.NoDevice, diagnosis.NodeMissing,
	diagnosis.DependencyMissing, diagnosis.DriverUnregistered, diagnosis.Sandbox,
}

// replaceEffects removes the findings of absenceCodes other than cause that are about no driver, or
// about a driver for which isAffected is true. Their causes become evidence.
func (a *Analysis) replaceEffects(cause *finding, isAffected func(*discovery.Driver) bool) {
	a.findings = slices.DeleteFunc(a.findings, func(f *finding) bool {
		isEffect := f != cause && slices.Contains(absenceCodes, f.Code) && (f.driver == nil || isAffected(f.driver))
		if isEffect && f.Cause != cause.Cause {
			cause.addEvidence(strings.TrimSuffix(f.Cause, "."))
		}
		return isEffect
	})
}

// getSandboxAdvice says where a driver comes from, if a package manager here cannot provide it.
func (a *Analysis) getSandboxAdvice(family *vendors.Family) string {
	switch sandbox := a.Machine.Sandbox; {
	case sandbox == machine.Container && family == vendors.NVIDIA:
		return "In a container, NVIDIA's libraries come from the host: start it with --gpus all and NVIDIA_DRIVER_CAPABILITIES=compute,utility."
	case sandbox == machine.Flatpak || sandbox == machine.Snap:
		return "A " + sandbox + " does not see the host's drivers, only those that it or its runtime contains. Use an unconfined build of the program, such as the distribution's."
	}
	return ""
}

// checkSandbox replaces the effects of a sandbox with that one cause.
func (a *Analysis) checkSandbox() {
	if a.checkHostDifference() || a.Rules.Kind == icd.Direct || a.hasUnreadEntries() {
		return
	}
	switch a.Machine.Sandbox {
	case machine.WSL:
		a.checkWSL()
	case machine.Container:
		a.checkContainer()
	case machine.Snap, machine.Flatpak:
		if a.hasFault(diagnosis.LibraryNotFound, diagnosis.NothingRegistered) && !slices.ContainsFunc(a.findings, isRepairable) {
			f := a.addFault(diagnosis.Sandbox, "This is %s, in which the driver is absent.", a.describeSandbox())
			f.Severity, f.Advice = diagnosis.FaultIf(!a.hasUsableDevice()), a.getSandboxAdvice(vendors.Unknown)
			a.replaceEffects(f, func(d *discovery.Driver) bool { return d.Path == "" })
		}
	}
}

// isRepairable reports whether a fault has a fix that makes the loader list more.
func isRepairable(f *finding) bool {
	return f.Severity == diagnosis.Fault && f.trial != nil && f.trial()
}

// getSandbox returns the kind of sandbox that separates the process from its drivers. A namespace
// inside the doctor's own container is not itself a container.
func (a *Analysis) getSandbox() string {
	if a.host != nil && a.host.HasOtherRoot && a.Machine.Sandbox == a.host.Machine.Sandbox && a.Machine.App == "" {
		return ""
	}
	return a.Machine.Sandbox
}

func (a *Analysis) describeSandbox() string {
	switch a.getSandbox() {
	case machine.Snap:
		return "the confined snap " + a.Machine.App
	case machine.Flatpak:
		return "the Flatpak " + a.Machine.App
	case machine.Container:
		return "a container"
	}
	return "its own mount namespace"
}

func (a *Analysis) checkWSL() {
	isNVIDIA := func(d *discovery.Driver) bool {
		return d.GetFamily() == vendors.NVIDIA && (d.Probe == nil || !d.Probe.HasDevices())
	}
	hasNVIDIAEntry := slices.ContainsFunc(a.Drivers, isNVIDIA)
	hasOtherCause := slices.ContainsFunc(a.findings, func(f *finding) bool {
		return f.Severity == diagnosis.Fault && f.Code != diagnosis.NothingRegistered && f.Code != diagnosis.Sandbox
	})
	if !hasNVIDIAEntry && (a.hasUsableDevice() || hasOtherCause) {
		return
	}
	f := a.reportWSL()
	f.Severity, f.isFallback = diagnosis.FaultIf(!a.hasUsableDevice()), true
	a.replaceEffects(f, func(d *discovery.Driver) bool { return isNVIDIA(d) || d.Path != "" && d.GetFamily().VendorIDs != nil })
	if !a.hasUsableDevice() {
		a.offerPackage(f, fix.CPUDriver)
	}
}

func (a *Analysis) reportWSL() *finding {
	if a.Machine.FindNodes("/dev/dxg") == nil {
		f := a.addFault(diagnosis.Sandbox, "This is WSL, and it has no /dev/dxg, which is its only interface to GPUs.")
		f.Advice = "In Windows, run wsl --update, and use WSL 2. PoCL runs OpenCL on the CPU."
		return f
	}
	f := a.addFault(diagnosis.Sandbox, "This is WSL, for which NVIDIA ships CUDA but no OpenCL driver.")
	f.addEvidence("GPUs are reached only through /dev/dxg")
	f.Advice = "PoCL runs OpenCL on the CPU, and on an NVIDIA GPU if it is built with CUDA. Intel's and AMD's drivers for WSL use /dev/dxg."
	return f
}

// checkContainer reports a GPU of which the container has no device node. No driver inside can use it.
func (a *Analysis) checkContainer() {
	for _, gpu := range a.listUnservedGPUs(nil) {
		family := vendors.GetVendorFamily(gpu)
		if len(a.listMissingNodes(family)) < len(family.Nodes) {
			continue
		}
		isAffected := func(d *discovery.Driver) bool { return d.GetFamily().Supports(gpu) }
		f := a.reportSandboxedNodes(family, family.Nodes).addEvidence("the host has an " + gpu.String())
		f.driver = &discovery.Driver{Library: family.Pattern} // so that the finding for another GPU does not replace it
		f.Severity = diagnosis.FaultIf(slices.ContainsFunc(a.Drivers, func(d *discovery.Driver) bool { return d.GetFamily() == family }))
		a.replaceEffects(f, isAffected)
		if f.isFallback = true; !a.hasUsableDevice() && !slices.ContainsFunc(a.findings, isRepairable) {
			a.offerPackage(f, fix.CPUDriver)
			f.addAdvice("Without the GPU, PoCL runs OpenCL on the CPU.")
		}
	}
}

// reportSandboxedNodes reports device nodes that a sandbox withholds. It returns nil outside a sandbox.
func (a *Analysis) reportSandboxedNodes(family *vendors.Family, missing []string) (f *finding) {
	switch a.Machine.Sandbox {
	case machine.WSL:
		return a.reportWSL()
	case machine.Container:
		f = a.addFault(diagnosis.NodeMissing, "This container was started without the GPU: it lacks %s.", strings.Join(missing, " and "))
	case machine.Flatpak, machine.Snap:
		f = a.addFault(diagnosis.Sandbox, "This is %s, whose sandbox lacks %s.", a.describeSandbox(), strings.Join(missing, " and "))
	default:
		return nil
	}
	a.offerNodeAccess(f, family, missing)
	return f
}

func (a *Analysis) offerNodeAccess(f *finding, family *vendors.Family, missing []string) {
	switch sandbox := a.Machine.Sandbox; {
	case sandbox == machine.Flatpak:
		f.Fix, f.Advice = "flatpak override --user --device=all "+text.QuoteWord(a.Machine.App), "Run that outside the sandbox."
	case sandbox == machine.Snap:
		f.Fix, f.Advice = fix.RunAsRoot("snap connect "+text.QuoteWord(a.Machine.App+":opengl")), "Run that outside the sandbox."
	case family == vendors.NVIDIA:
		f.Advice = "Start the container with --gpus all."
	default:
		f.Advice = "Start the container with --device " + strings.ReplaceAll(strings.Join(missing, " --device "), "/renderD*", "") + "."
	}
}

// checkHostDifference reports the drivers that work on the host, and whose files or device nodes
// are absent from the program's file system.
func (a *Analysis) checkHostDifference() bool {
	if a.host == nil || !a.host.HasOtherRoot || a.Loader == nil || a.Rules.Kind == icd.Direct {
		return false
	}
	var lost []*discovery.Driver
	var absentFiles, absentNodes []string
	for _, d := range a.host.Drivers {
		if !discovery.FindLostPlatforms(*d.Probe, *a.Result).HasDevices() {
			continue
		}
		files, nodes := a.findAbsentPaths(d)
		if files != nil || nodes != nil {
			lost, absentFiles, absentNodes = append(lost, d), append(absentFiles, files...), append(absentNodes, nodes...)
		}
	}
	if lost == nil {
		return false
	}
	hostResult := discovery.CombineResults(lost)
	f := a.addFault(diagnosis.Sandbox, "The program ran in %s, where %s is absent, so it does not see %s.",
		a.describeSandbox(), strings.Join(slices.Compact(append(absentFiles, absentNodes...)), " and "), hostResult.Describe())
	f.Severity = diagnosis.FaultIf(!a.Result.HasDevices() || hasAccelerator(hostResult.ListDevices()))
	f.addEvidence(fmt.Sprintf("on the host, %s lists %s", joinDrivers(lost), hostResult.Describe()))
	switch family := lost[0].GetFamily(); {
	case a.getSandbox() != "" && absentFiles == nil:
		a.offerNodeAccess(f, family, absentNodes)
	case a.getSandbox() != "" && a.getSandboxAdvice(family) != "":
		f.Advice = a.getSandboxAdvice(family)
	default:
		f.Advice = "Mount or install what is absent there, or run the program on the host."
	}
	a.replaceEffects(f, func(d *discovery.Driver) bool {
		return slices.ContainsFunc(lost, func(other *discovery.Driver) bool { return filepath.Base(other.Library) == filepath.Base(d.Library) })
	})
	return true
}

// findAbsentPaths returns what a driver of the host lacks here: its library, else its dependencies,
// else its .icd file; and its device nodes.
func (a *Analysis) findAbsentPaths(hostDriver *discovery.Driver) (files, nodes []string) {
	d := a.NewDriver(icd.Entry{Library: hostDriver.Library})
	if d.Path == "" {
		return []string{hostDriver.Path}, nil
	}
	for _, dependency := range a.ListDependencies(d.Path) {
		if dependency.Path == "" {
			files = append(files, dependency.Name)
		}
	}
	isRegistered := slices.ContainsFunc(a.Drivers, func(other *discovery.Driver) bool { return other.RealPath == d.RealPath })
	if files == nil && !isRegistered && !hostDriver.IsInVariable() && !discovery.HasFile(hostDriver.File) {
		files = append(files, hostDriver.File)
	}
	for _, pattern := range a.listMissingNodes(hostDriver.GetFamily()) {
		if a.host.Machine.FindNodes(pattern) != nil {
			nodes = append(nodes, pattern)
		}
	}
	return files, nodes
}

// compareWithHost adds to each fault how the program's setting differs from the doctor's own.
func (a *Analysis) compareWithHost() {
	if a.host == nil {
		return
	}
	for _, f := range a.findings {
		for _, variable := range a.Variables {
			if value, isSet := a.host.Env[variable.Name]; (!isSet || value != variable.Value) && strings.Contains(f.Fix, " "+variable.Name) {
				f.addAdvice("The program or its wrapper sets " + variable.Name + " itself, so make the change there.")
			}
		}
		if f.Severity == diagnosis.Fault && a.host.Result.HasDevices() {
			for _, name := range a.host.Env.ListRelevantNames() {
				if _, isSet := a.Env[name]; !isSet {
					f.addEvidence("the doctor has " + a.host.Env.FormatAssignment(name) + ", and the program does not")
				}
			}
		}
		if a.host.HasOtherRoot && f.Severity == diagnosis.Fault && f.Code != diagnosis.Sandbox {
			f.addEvidence(fmt.Sprintf("the program ran in %s; on the host, the loader lists %s", a.describeSandbox(), a.host.Result.Describe()))
			if f.Fix != "" {
				f.addAdvice("Apply the fix inside " + strings.Replace(a.describeSandbox(), "its own", "that", 1) + ".")
			}
		}
	}
}

package winanalysis

import (
	"fmt"
	"slices"

	"cltap/internal/command/doctor/diagnosis"
)

// checkVariables adds the notes on variables that cost no device.
func (a *analysis) checkVariables() {
	if a.snapshot.Variables[vendorsVariable] != "" {
		a.addFinding(diagnosis.Finding{
			Code: diagnosis.VariableIgnored, Severity: diagnosis.Note, Cause: vendorsVariable + " is set, and no loader reads it on Windows.",
		})
	}
	if index := slices.IndexFunc(a.Layers, func(r *Registration) bool { return r.SkipReason == skipElevated }); index >= 0 {
		a.addFinding(diagnosis.Finding{
			Code: diagnosis.VariableIgnored, Severity: diagnosis.Note, Cause: layersVariable + " has no effect: " + a.Layers[index].Skip + ".",
		})
	}
	for _, d := range a.drivers {
		active := d.listActive()
		if d.hasDevices() && len(active) == 1 && active[0].Source == FromVariable && a.rules.ChecksIntegrity {
			a.addFinding(diagnosis.Finding{
				Code: diagnosis.RegisteredByVariable, Severity: diagnosis.Note, Fix: a.formatRegister(d.path),
				Cause: fmt.Sprintf("Only %s names %s, so elevated programs miss it.", filenamesVariable, d.path),
			})
		}
	}
}

func formatEnableDevice(adapter Device) string {
	return "pnputil /enable-device " + quoteArgument(adapter.ID)
}

// checkAdapters explains each display adapter that has no driver with a device.
func (a *analysis) checkAdapters() {
	for _, adapter := range a.snapshot.Adapters {
		drivers := slices.DeleteFunc(slices.Clone(a.drivers), func(d *driver) bool { return !d.isForAdapter(adapter) })
		if slices.ContainsFunc(drivers, (*driver).hasDevices) {
			continue
		}
		finding := diagnosis.Finding{Severity: diagnosis.FaultIf(len(drivers) > 0), Evidence: []string{"its instance ID is " + adapter.ID}}
		for _, d := range drivers {
			if d.result != nil && d.result.Termination == nil {
				finding.Evidence = append(finding.Evidence, d.path+" has no device")
			}
		}
		knownIndex := slices.IndexFunc(knownDrivers, func(known knownDriver) bool { return known.isForAdapter(adapter) })
		switch {
		case adapter.Problem == ProblemDisabled:
			finding.Code, finding.Cause = diagnosis.DeviceHidden, adapter.Description+" is disabled."
			finding.Fix, finding.Advice = formatEnableDevice(adapter), adminAdvice
		case adapter.Problem == ProblemNeedsRestart:
			finding.Code, finding.Cause, finding.Advice = diagnosis.KernelDriver, adapter.Description+" needs a restart.", "Restart Windows."
		case adapter.Problem != 0:
			finding.Code, finding.Advice = diagnosis.KernelDriver, "Device Manager explains the code. Reinstalling the display driver often clears it."
			finding.Cause = fmt.Sprintf("Windows reports problem code %d for %s.", adapter.Problem, adapter.Description)
		case len(drivers) == 0 && knownIndex >= 0:
			finding.Code, finding.Cause = diagnosis.DriverNotInstalled, adapter.Description+" has no OpenCL driver."
			finding.Advice = "Install " + knownDrivers[knownIndex].name + " from the vendor's site."
		default:
			continue
		}
		if finding.Severity == diagnosis.Fault {
			a.addFinding(finding)
		} else {
			a.addFallback(finding)
		}
	}
}

// explainMissingDevices makes sure that a loader with no device is never called healthy.
func (a *analysis) explainMissingDevices() {
	if a.HasFault() || len(a.Result.listUsablePlatforms()) > 0 {
		return
	}
	for _, finding := range a.fallbacks {
		finding.Severity = diagnosis.Fault
	}
	if len(a.fallbacks) == 0 {
		a.addFinding(diagnosis.Finding{
			Code: diagnosis.NothingRegistered, Cause: "No working OpenCL driver is registered.",
			Advice: "Install the display driver from the GPU's vendor, or an OpenCL runtime for the CPU.",
		})
	}
}

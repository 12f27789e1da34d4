package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cltap/trace"
)

// appendBuildLog adds the compiler's log to a sentence, if there is one.
func (f failure) appendBuildLog(sentence string) string {
	var logs []string
	for _, fact := range f.Facts() {
		if fact.Query != "CL_PROGRAM_BUILD_LOG" {
			continue
		}
		// Devices of one model give the same log.
		if log := strings.Trim(string(fact.Value.Bytes()), " \t\r\n\x00"); log != "" && !slices.Contains(logs, log) {
			logs = append(logs, log)
		}
	}
	if logs == nil {
		return sentence
	}
	return sentence + "; the compiler said:\n" + strings.Join(logs, "\n")
}

func explainBuildLog(f failure) string {
	if program := f.findObject("program"); program.Kind != "" {
		return f.appendBuildLog(formatName(program) + " did not compile")
	}
	return f.appendBuildLog("the programs did not link")
}

func explainBuildOptions(f failure) string {
	if options := f.findArgument("options"); options.Form() == trace.Data {
		return f.appendBuildLog(fmt.Sprintf("the compiler refused the options %q", options.Bytes()))
	}
	return ""
}

func explainKernelName(f failure) string {
	const listed = 8
	program, wanted := f.findObject("program"), string(f.findArgument("kernel_name").Bytes())
	fact := f.Fact(program, "CL_PROGRAM_KERNEL_NAMES")
	names := strings.FieldsFunc(string(fact.Bytes()), func(r rune) bool { return r == ';' })
	if fact.Form() != trace.Data || slices.Contains(names, wanted) {
		return ""
	}
	if len(names) > listed {
		names = append(names[:listed-1], fmt.Sprintf("%d more", len(names)-listed+1))
	} else if len(names) == 0 {
		names = []string{"none at all"}
	}
	return fmt.Sprintf("%s has no kernel `%s`; it has %s", formatName(program), wanted, formatList(names))
}

func explainNotBuilt(f failure) string {
	program := f.findObject("program")
	switch f.Fact(program, "CL_PROGRAM_BUILD_STATUS").String() {
	case "CL_BUILD_NONE":
		sentence := formatName(program) + " was never built"
		if duplicate, exists := f.history.Model.FindBuiltDuplicate(program); exists {
			sentence += "; what was built is " + formatName(duplicate) + ", another object with the same code"
		}
		return sentence + f.describeFailedBuild(program)
	case "CL_BUILD_ERROR":
		return "the build of " + formatName(program) + " had failed" + f.describeFailedBuild(program)
	case "CL_BUILD_IN_PROGRESS":
		return formatName(program) + " was still being built"
	}
	return ""
}

// describeFailedBuild returns the end of a sentence, or "".
func (f failure) describeFailedBuild(program trace.Object) string {
	if build := f.history.Model.FindFailedBuild(program); build != nil {
		return "; this follows from " + describeFailedCall(build)
	}
	return ""
}

// explainForeignBinary covers a binary that is refused when it is loaded, or when it is built.
func explainForeignBinary(f failure) string {
	subject := "the binary"
	if program := f.findObject("program"); program.Kind != "" {
		if f.history.Model.FindProgram(program).From != "binary" {
			return ""
		}
		subject += " of " + formatName(program)
	} else if f.findArgument("binaries").Form() != trace.Record {
		return ""
	}
	driver := "the driver"
	if device := f.findRefusingDevice(); device.Kind != "" {
		driver += " of " + cmp.Or(device.Label, device.String())
		if version := strings.TrimRight(string(f.Fact(device, "CL_DRIVER_VERSION").Bytes()), "\x00"); version != "" {
			driver += ", version " + version + ","
		}
	}
	return f.appendBuildLog(fmt.Sprintf("%s refused %s, so another driver, version or device made it, or it is damaged; "+
		"clear the cache that holds it, or build from source", driver, subject))
}

// findRefusingDevice returns the device that refused a binary, or NULL if that is not known.
func (f failure) findRefusingDevice() trace.Object {
	devices := f.findArgument("device_list").Objects(nil)
	if len(devices) == 0 {
		devices = f.listDevices()
	}
	for i, status := range f.findArgument("binary_status").Uints(nil) {
		if status != 0 && i < len(devices) {
			return devices[i]
		}
	}
	if len(devices) == 1 {
		return devices[0]
	}
	return trace.Object{}
}

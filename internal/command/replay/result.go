// Package replay runs a captured launch again, compares its outputs with the captured ones, and times it.
//
// The driver runs in a worker process, so that a crash or a hang is a result like any other.
package replay

import (
	"fmt"
	"strconv"
	"strings"

	"cltap/internal/command/capture/manifest"
)

// resultFormat is the version of the JSON form of a Result.
const resultFormat = 1

// Verdict says how a launch compares with the capture.
type Verdict string

// The verdicts.
const (
	Equal      Verdict = "equal"
	Different  Verdict = "different"
	Uncompared Verdict = "uncompared" // it ran, but the capture has no outputs
	Failed     Verdict = "failed"     // it could not run
)

// GetExitStatus returns the status of cltap replay.
func (v Verdict) GetExitStatus() int {
	return map[Verdict]int{Different: 1, Failed: 2}[v]
}

// Result is the outcome of a replay. Times are nanoseconds. Text from the capture and the driver is not escaped.
type Result struct {
	Format     int      `json:"format"`
	Kernel     string   `json:"kernel"`
	GlobalSize []uint64 `json:"global_size"`
	// Trial is the launch with the captured local size, and with the edit if there is one.
	Trial
	Device         Device          `json:"device,omitzero"`
	CapturedDevice manifest.Device `json:"captured_device,omitzero"`
	Tolerance      Tolerance       `json:"tolerance"`
	// Clock is "device", or "host" where the driver's timestamps do not come from a clock.
	Clock string `json:"clock,omitzero"`
	// Original is the launch without the edit. The embedded Trial's Change is relative to it.
	Original *Trial `json:"original,omitzero"`
	// LocalSizes has the trials of --tune, those with equal outputs first and fastest first. Each Change is relative to
	// the captured local size.
	LocalSizes []*Trial `json:"local_sizes,omitempty"`
	// Output is the start of what the kernel and the driver printed, up to the end of the first launch.
	Output string   `json:"output,omitzero"`
	Notes  []string `json:"notes,omitempty"`
}

// Trial is the launches of one program with one local size.
type Trial struct {
	LocalSize   []uint64     `json:"local_size"` // empty where the driver chooses
	Verdict     Verdict      `json:"verdict"`
	Error       string       `json:"error,omitzero"` // why it Failed
	Differences []Difference `json:"differences,omitempty"`
	Timing      *Timing      `json:"timing,omitzero"`
	Change      *Change      `json:"change,omitzero"`
}

func (t *Trial) setFailure(cause string) { t.Verdict, t.Error = Failed, cause }

// Device is a device that can run a replay.
type Device struct {
	Name          string `json:"name"`
	Platform      string `json:"platform"`
	DriverVersion string `json:"driver_version"`
	Library       string `json:"library"`
	Index         int    `json:"-"` // among the library's devices
	IsGPU         bool   `json:"-"`
}

func (d Device) String() string { return fmt.Sprintf("%s (%s)", d.Name, d.Platform) }

const simulatorName = "oclgrind"

func (d Device) isSimulator() bool { return strings.EqualFold(d.Platform, simulatorName) }

// formatSize returns text such as "16×4".
func formatSize(size []uint64) string {
	if len(size) == 0 {
		return "NULL"
	}
	var lengths []string
	for _, length := range size {
		lengths = append(lengths, strconv.FormatUint(length, 10))
	}
	return strings.Join(lengths, "×")
}

// formatArgument returns text such as "argument 1 (output)".
func formatArgument(index int, name string) string {
	if name == "" {
		return fmt.Sprintf("argument %d", index)
	}
	return fmt.Sprintf("argument %d (%s)", index, name)
}

func isCapturedDevice(device Device, captured manifest.Device) bool {
	return device.Name == strings.TrimSpace(captured.Name) && device.Platform == strings.TrimSpace(captured.Platform)
}

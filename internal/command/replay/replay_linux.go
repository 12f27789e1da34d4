package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/replay/driver"
)

const (
	// AutomaticRepeatCount lets the duration of a launch decide how many are timed.
	AutomaticRepeatCount = -1

	defaultTimeout          = time.Minute
	defaultSimulatorTimeout = time.Hour
	driverLoadTimeout       = 30 * time.Second
)

// RunOptions says how to run a capture.
type RunOptions struct {
	Device      string // a number, a part of a name, or the path of a driver; "" for the closest to the captured device
	Tolerance   Tolerance
	WarmupCount int
	RepeatCount int
	ShouldTune  bool
	Timeout     time.Duration // of each build, transfer and launch; 0 for the default
}

// Run replays the capture in a directory. Whatever prevents that is in the Result, with the verdict Failed.
func Run(directory string, edit Edit, options RunOptions) *Result {
	r := &request{Directory: directory, Options: options, Result: &Result{Format: resultFormat, Tolerance: options.Tolerance}}
	if err := r.run(edit); err != nil {
		r.Result.setFailure(err.Error())
	}
	return r.Result
}

func (r *request) run(edit Edit) error {
	if err := r.loadCapture(edit); err != nil {
		return err
	}
	environment := createWorkerEnvironment(r.Options.Device, r.Result.CapturedDevice)
	finder := deviceFinder{environment: environment, timeout: cmp.Or(r.Options.Timeout, driverLoadTimeout)}
	device, err := finder.selectDevice(r.Options.Device, r.Result.CapturedDevice)
	if err != nil {
		return err
	}
	r.Result.Device, r.Library = device, device.Library
	timeout := defaultTimeout
	if device.isSimulator() {
		timeout = defaultSimulatorTimeout
		if r.Options.RepeatCount == AutomaticRepeatCount {
			r.Options.RepeatCount = 0
			r.Result.Notes = append(r.Result.Notes, "the launch is not timed, since Oclgrind is a simulator")
		}
	}
	if err := r.runWorkers(environment, cmp.Or(r.Options.Timeout, timeout)); err != nil {
		return err
	}
	if r.Result.Verdict == Failed && r.Code.hasForm(binaryForm) && !isCapturedDevice(device, r.Result.CapturedDevice) {
		r.Result.Notes = append(r.Result.Notes, "the capture has a binary for the captured device; --source gives source in its place")
	}
	r.Result.compareTrials(r.Options.ShouldTune)
	return nil
}

func (r *request) loadCapture(edit Edit) error {
	capture, err := manifest.Open(r.Directory)
	if err != nil {
		return err
	}
	defer capture.Close()
	result := r.Result
	result.Kernel, result.GlobalSize, result.LocalSize = capture.Kernel, capture.GlobalSize, capture.LocalSize
	result.CapturedDevice, result.Notes = capture.Device, append(capture.Notes, describeCapturedResult(capture.Result)...)
	hasOutputs := capture.Result.State == manifest.Complete
	if r.Options.ShouldTune && !hasOutputs {
		return errors.New("--tune needs a capture with outputs, to tell which local sizes compute them")
	}
	if r.Code, err = loadCode(capture, edit); err != nil {
		return err
	}
	if !edit.isEmpty() && hasOutputs {
		result.Original = &Trial{LocalSize: capture.LocalSize}
		if r.OriginalCode, err = loadCode(capture, Edit{}); err != nil {
			result.Original.setFailure(err.Error())
		}
	}
	return nil
}

func describeCapturedResult(captured manifest.Result) (notes []string) {
	switch captured.State {
	case manifest.Rejected:
		notes = append(notes, "the driver rejected the captured launch with "+driver.FormatStatus(captured.Status))
	case manifest.Failed:
		notes = append(notes, "the captured launch failed with "+driver.FormatStatus(captured.Status))
	case manifest.Unfinished:
		notes = append(notes, "the captured process ended before the launch's outputs were saved")
	}
	for _, finding := range captured.Findings {
		notes = append(notes, "cltap check found in the captured launch: "+finding)
	}
	return notes
}

// runWorkers starts a new worker after each that fails in a trial other than the main one.
func (r *request) runWorkers(environment []string, timeout time.Duration) error {
	for {
		outcome, err := runWorker(r, environment, timeout)
		if err != nil {
			return err
		}
		r.Result = cmp.Or(outcome.Result, r.Result)
		r.Result.Output = outcome.output
		if outcome.Error == "" {
			return nil
		}
		trial := r.Result.findTrial(outcome.Trial)
		if trial.Verdict == Failed {
			return fmt.Errorf("%s, after: %s", outcome.Error, trial.Error)
		}
		if trial.setFailure(outcome.Error); outcome.Trial == mainTrial {
			return nil
		}
	}
}

// compareTrials sets each Change, and ranks the local sizes.
func (r *Result) compareTrials(isTuned bool) {
	if r.Original != nil && r.Original.Verdict == "" {
		r.Original = nil
	}
	r.LocalSizes = slices.DeleteFunc(r.LocalSizes, func(trial *Trial) bool { return trial.Verdict == "" })
	for _, trial := range r.LocalSizes {
		trial.Change = compareTimings(r.Timing, trial.Timing)
	}
	if isTuned && (r.Verdict != Failed || len(r.LocalSizes) > 0) {
		r.LocalSizes = append(r.LocalSizes, new(r.Trial))
		rankTrials(r.LocalSizes)
	}
	if r.Original != nil {
		r.Change = compareTimings(r.Original.Timing, r.Timing)
	}
}

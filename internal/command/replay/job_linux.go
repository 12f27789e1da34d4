package replay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/replay/driver"
)

const (
	// Unless the user sets the count, timing ends after defaultRepeatCount rounds, or earlier once it has taken
	// timingBudget for each trial and has enough samples for a test.
	defaultRepeatCount = 20
	timingBudget       = 2 * time.Second
)

// job is the replay inside a worker. It skips the trials of request.Result that have failed in an earlier worker.
type job struct {
	*request
	*launcher
	worker *worker
	timed  []*timedTrial
}

type timedTrial struct {
	*Trial
	id     trialID
	kernel *driver.Kernel
	times  []driver.Times
}

func (w *worker) runJob(r *request) error {
	capture, err := manifest.Open(r.Directory)
	if err != nil {
		return err
	}
	defer capture.Close()
	w.beginStep(mainTrial, "the creation of the context and the memory")
	devices, err := driver.ListDevices(r.Library)
	if err != nil {
		return err
	}
	if r.Result.Device.Index >= len(devices) {
		return errors.New("the driver no longer lists the device")
	}
	context, err := devices[r.Result.Device.Index].CreateContext()
	if err != nil {
		return err
	}
	j := &job{request: r, worker: w}
	if j.launcher, err = createLauncher(capture, context); err != nil {
		return err
	}
	return j.runTrials()
}

func (j *job) runTrials() error {
	j.worker.beginStep(mainTrial, "the build")
	kernel, err := j.createKernel(j.Code)
	if err != nil {
		return err
	}
	// --tune goes on where the device refuses the captured local size.
	if j.checkTrial(mainTrial, kernel); j.Result.Verdict == Failed && !j.Options.ShouldTune {
		return nil
	}
	j.worker.discardOutput()
	if original := j.Result.Original; original != nil && original.Verdict != Failed {
		j.worker.beginStep(originalTrial, "the build")
		if originalKernel, err := j.createKernel(j.OriginalCode); err != nil {
			original.setFailure(err.Error())
		} else {
			j.checkTrial(originalTrial, originalKernel)
		}
	}
	if j.Options.ShouldTune && j.Result.LocalSizes == nil {
		j.addLocalSizes(kernel.QueryLimits())
		j.worker.sendResult(j.Result)
	}
	for index := range j.Result.LocalSizes {
		j.checkTrial(trialID(index), kernel)
	}
	return j.timeTrials()
}

// checkTrial launches a kernel once, and sets the trial's verdict.
func (j *job) checkTrial(id trialID, kernel *driver.Kernel) {
	trial := j.Result.findTrial(id)
	if trial.Verdict == Failed {
		return
	}
	if err := j.launchAndCompare(id, trial, kernel); err != nil {
		trial.setFailure(err.Error())
	}
	if trial.Verdict == Equal || trial.Verdict != Failed && id < 0 {
		j.timed = append(j.timed, &timedTrial{Trial: trial, id: id, kernel: kernel})
	}
	j.worker.sendResult(j.Result)
}

func (j *job) launchAndCompare(id trialID, trial *Trial, kernel *driver.Kernel) (err error) {
	j.worker.beginStep(id, "the upload of the inputs")
	if err := j.restoreInputs(true); err != nil {
		return err
	}
	j.worker.beginStep(id, "the launch")
	if _, err := j.launchKernel(kernel, trial.LocalSize); err != nil {
		return err
	}
	if j.capture.Result.State != manifest.Complete {
		trial.Verdict = Uncompared
		return nil
	}
	j.worker.beginStep(id, "the read of the outputs")
	if trial.Differences, err = j.compareOutputs(j.Options.Tolerance); err != nil {
		return err
	}
	if trial.Verdict = Equal; len(trial.Differences) > 0 {
		trial.Verdict = Different
	}
	return nil
}

// addLocalSizes adds the trials of --tune. The captured local size is that of the main trial.
func (j *job) addLocalSizes(limits driver.Limits) {
	captured, result := j.capture.LocalSize, j.Result
	if required := limits.RequiredSize[:len(j.capture.GlobalSize)]; required[0] != 0 {
		result.Notes = append(result.Notes, "reqd_work_group_size allows only the local size "+formatSize(required))
		if !slices.Equal(required, captured) {
			result.LocalSizes = []*Trial{{LocalSize: required}}
		}
		return
	}
	hasLocalArgument := slices.ContainsFunc(j.capture.Arguments, func(a manifest.Argument) bool {
		return a.Kind == manifest.LocalArgument
	})
	var unspecified [][]uint64
	if hasLocalArgument && len(captured) > 0 {
		limits.MaxGroupSize = min(limits.MaxGroupSize, countItems(captured))
		result.Notes = append(result.Notes, fmt.Sprintf(
			"no group has over %d work-items, since the arguments in local memory were sized for that", countItems(captured)))
	} else {
		unspecified = [][]uint64{nil}
	}
	valid := listLocalSizes(j.capture.GlobalSize, limits.MaxItemSizes, limits.MaxGroupSize)
	selected := selectLocalSizes(valid)
	if len(selected) < len(valid) {
		result.Notes = append(result.Notes, fmt.Sprintf(
			"%d of the %d valid local sizes were selected: powers of two first, and groups nearest to 128 work-items",
			len(selected), len(valid)))
	}
	for _, size := range append(selected, unspecified...) {
		if !slices.Equal(size, captured) {
			result.LocalSizes = append(result.LocalSizes, &Trial{LocalSize: size})
		}
	}
}

// timeTrials launches the trials in turn, so that a change in the machine's load affects all of them.
func (j *job) timeTrials() error {
	if len(j.timed) == 0 || j.Options.RepeatCount == 0 {
		return nil
	}
	repeatCount, hasBudget := j.Options.RepeatCount, j.Options.RepeatCount == AutomaticRepeatCount
	if hasBudget {
		repeatCount = defaultRepeatCount
	}
	if err := j.restoreInputs(true); err != nil {
		return err
	}
	deadline := time.Now().Add(timingBudget * time.Duration(len(j.timed)))
	for round := -j.Options.WarmupCount; round < repeatCount; round++ {
		if hasBudget && round >= minTestSampleCount && time.Now().After(deadline) {
			break
		}
		for _, trial := range j.timed {
			j.worker.beginStep(trial.id, "a timed launch")
			if err := j.restoreInputs(false); err != nil {
				return err
			}
			times, err := j.launchKernel(trial.kernel, trial.LocalSize)
			if err != nil {
				return err
			}
			if round >= 0 {
				trial.times = append(trial.times, times)
			}
		}
		slices.Reverse(j.timed) // so that no trial is always first
	}
	j.summarizeTimes()
	return nil
}

func (j *job) summarizeTimes() {
	if j.Result.Clock = "device"; j.hasNoClock {
		j.Result.Clock = "host"
	}
	for _, trial := range j.timed {
		var samples []int64
		for _, times := range trial.times {
			if j.hasNoClock {
				samples = append(samples, times.Host.Nanoseconds())
			} else {
				samples = append(samples, int64(times.End-times.Start))
			}
		}
		trial.Timing = summarizeSamples(samples)
	}
}

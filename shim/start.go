package main

import (
	"errors"

	"cltap/internal/config"
	"cltap/internal/otelenv"
	"cltap/internal/text/escape"
	"cltap/layer"
	"cltap/trace/format"
)

var (
	hasStarted bool
	settings   config.Settings
	isTracing  bool
)

// startTracing reads the settings at its first call, and turns recording on if they call for it.
func startTracing() {
	if hasStarted {
		return
	}
	hasStarted = true
	var err error
	settings, err = config.Load(getVariable)
	if settings.Disabled || !settings.Traces(getProgramName()) {
		return
	}
	if err != nil {
		layer.LogWarning("ignoring a setting", escape.Line(err.Error()))
	}
	if err := startRecorder(); err != nil {
		layer.LogWarning("not tracing", escape.Line(err.Error()))
		return
	}
	isTracing = true
}

func startRecorder() error {
	if settings.Dir == "" {
		return errors.New("neither HOME nor " + config.EnvDir + " is set, so traces have no directory")
	}
	if err := createTraceDirectory(settings.Dir); err != nil {
		return err
	}
	options := layer.Options{
		PathPrefix:       format.MakePathPrefix(settings.Dir, getProgramName()),
		Description:      describeProcess(),
		StartTime:        getProcessStartTime(),
		MayStartThreads:  hasSpareThreads(),
		UsesCycleCounter: isCycleCounterSteady(),
	}
	if settings.Export && settings.Run == "" && otelenv.Wanted(getVariable) {
		options.ExporterPath = config.Command(getLibraryPath())
	}
	if settings.DefaultDir {
		pruneDefaultDirectory()
		options.PruneDirectory = getDirectoryPruner()
	}
	return layer.Start(settings, options)
}

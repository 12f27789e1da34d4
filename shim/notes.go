package main

// This file writes the JSON of trace.Process and trace.Note. Marshaling those types by reflection would add a
// third to the library's start-up time.

import (
	"cmp"
	"encoding/json/jsontext"
	"os"
	"strconv"
	"strings"

	"cltap/internal/config"
	"cltap/layer"
)

// formatText returns a member of a JSON object. Invalid UTF-8 becomes U+FFFD.
func formatText(name, value string) string {
	quoted, _ := jsontext.AppendQuote(nil, value)
	return formatMember(name, string(quoted))
}

func formatNumber(name string, value int64) string {
	return formatMember(name, strconv.FormatInt(value, 10))
}

func formatMember(name, json string) string { return `"` + name + `":` + json }

func formatObject(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

// getFirstVariable returns the first value that is not empty.
func getFirstVariable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, getVariable(name))
	}
	return value
}

// getJobID returns what the ranks of one MPI or Slurm job have in common.
func getJobID() string {
	job := getFirstVariable("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "PBS_JOBID")
	if slurmJob := getVariable("SLURM_JOB_ID"); slurmJob != "" {
		step := slurmJob + "." + getVariable("SLURM_STEP_ID")
		return strings.Trim(getVariable("SLURM_CLUSTER_NAME")+"/"+step+"/"+job, "/.")
	}
	return job
}

// describeProcess leaves out what the file's header holds.
func describeProcess() string {
	executable, _ := os.Executable()
	host, _ := os.Hostname()
	return formatObject(
		formatText("name", getProgramName()),
		formatText("executable", executable),
		formatText("host", host),
		formatText("version", config.Version),
		formatText("run", settings.Run),
		formatText("job", getJobID()),
		formatText("rank", getFirstVariable("PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")),
		formatText("traceparent", getVariable("TRACEPARENT")),
		formatText("tracestate", getVariable("TRACESTATE")),
		formatText("service", getVariable("OTEL_SERVICE_NAME")),
		formatText("resource", getVariable("OTEL_RESOURCE_ATTRIBUTES")),
	)
}

func addNote(time int64, kind string, members ...string) {
	if isTracing {
		layer.AddNote(formatObject(formatNumber("time", time), formatMember(kind, formatObject(members...))))
	}
}

func addAttachNote(mode, loaderPath string) {
	addNote(layer.GetTime(), "attach", formatText("mode", mode), formatText("loader", loaderPath))
}

// vendorLoad is what came of one entry of a loader's list of drivers.
type vendorLoad struct {
	startTime     int64
	duration      int64 // 0 where the loader had loaded it already
	file, library string
	platformCount int
	errorText     string
}

func addVendorNote(load vendorLoad) {
	addNote(load.startTime, "vendor",
		formatText("file", load.file),
		formatText("library", load.library),
		formatNumber("duration", load.duration),
		formatNumber("platforms", int64(load.platformCount)),
		formatText("error", load.errorText),
	)
}

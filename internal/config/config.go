// Package config declares cltap's settings, each of them once: its variable, its flag and its row
// in docs/settings.md all come from All.
//
// The library links this package, so it stays small and starts nothing.
package config

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
)

//go:generate go run ./gendocs ../../docs/settings.md

// Version is cltap's version. A release sets it with -ldflags=-X.
var Version = "0.1.0"

// The environment variables.
const (
	EnvDir          = "CLTAP_DIR"
	EnvVendors      = "CLTAP_VENDORS"
	EnvFilenames    = "CLTAP_FILENAMES"
	EnvDisable      = "CLTAP_DISABLE"
	EnvPrograms     = "CLTAP_PROGRAMS"
	EnvTraceLimit   = "CLTAP_TRACE_LIMIT"
	EnvFolderLimit  = "CLTAP_FOLDER_LIMIT"
	EnvDeviceTime   = "CLTAP_DEVICE_TIME"
	EnvSync         = "CLTAP_SYNC"
	EnvSavePrograms = "CLTAP_SAVE_PROGRAMS"
	EnvStacks       = "CLTAP_STACKS"
	EnvMode         = "CLTAP_MODE"
	EnvPreload      = "CLTAP_PRELOAD"
	EnvRun          = "CLTAP_RUN"
	EnvExport       = "CLTAP_EXPORT"
	EnvExportValues = "CLTAP_EXPORT_VALUES"
	EnvSpanRate     = "CLTAP_SPAN_RATE"
)

// The values of Settings.Mode.
const (
	ModeAuto    = "auto"
	ModeProxy   = "proxy"
	ModeInPlace = "inplace"
)

// Settings holds the value of every setting.
type Settings struct {
	Dir          string // absolute, or "" when there is neither CLTAP_DIR nor a home folder
	DefaultDir   bool   // the user did not name Dir, so it may be pruned
	Vendors      string
	Filenames    string
	Disabled     bool
	Programs     []string // see Traces
	TraceLimit   int64    // in bytes; 0 is no limit
	FolderLimit  int64    // in bytes; 0 is no limit
	DeviceTime   string   // "sample", "all" or "off"
	Sync         bool
	SavePrograms bool
	Stacks       bool
	Mode         string
	Preload      bool   // cltap run sets LD_PRELOAD, for programs that use no loader
	Run          string // set in the processes of one cltap run
	Export       bool   // export while the program runs, if the OTEL_* variables name a destination
	ExportValues bool   // send the program's data over the network too
	SpanRate     int    // spans per second under a bare layer.icd; 0 is no limit
}

// Setting declares one setting.
type Setting struct {
	Variable string
	Flag     string // of cltap run, or ""
	Short    string // the flag's one-letter form, or ""
	Value    string // what the value is called in help; "" for a switch
	Default  string // parsed like any other value
	Doc      string

	// set leaves the Settings alone when it fails.
	set func(*Settings, string) error
}

// All lists the settings.
var All = []Setting{
	{
		Variable: EnvDir, Flag: "output", Short: "o", Value: "DIR",
		Doc: "Folder for traces, which is never pruned",
		set: func(s *Settings, v string) error {
			dir, err := filepath.Abs(v)
			if err == nil {
				s.Dir, s.DefaultDir = dir, false
			}
			return err
		},
	},
	{
		Variable: EnvMode, Flag: "mode", Value: "MODE", Default: ModeAuto,
		Doc: "How to attach: auto (whichever changes least), proxy or inplace",
		set: func(s *Settings, v string) error { return choice(&s.Mode, v, ModeAuto, ModeProxy, ModeInPlace) },
	},
	{
		Variable: EnvPreload, Flag: "preload", Value: "SWITCH", Default: "on",
		Doc: "With off, LD_PRELOAD stays as it is, and a Linux program that uses no ICD loader is not traced",
		set: func(s *Settings, v string) error { return toggle(&s.Preload, v) },
	},
	{
		Variable: EnvDeviceTime, Flag: "device-time", Value: "WHICH", Default: "sample",
		Doc: "Which commands are timed on the device: sample, all or off",
		set: func(s *Settings, v string) error { return choice(&s.DeviceTime, v, "sample", "all", "off") },
	},
	{
		Variable: EnvSync, Flag: "sync",
		Doc: "Wait for each command as it is enqueued, so that a fault shows at the call that caused it",
		set: func(s *Settings, v string) error { return toggle(&s.Sync, v) },
	},
	{
		Variable: EnvSavePrograms, Flag: "save-programs",
		Doc: "Keep the source, IL or binary of each OpenCL program",
		set: func(s *Settings, v string) error { return toggle(&s.SavePrograms, v) },
	},
	{
		Variable: EnvStacks, Flag: "stacks", Value: "SWITCH", Default: "on",
		Doc: "With off, no call has its call stack",
		set: func(s *Settings, v string) error { return toggle(&s.Stacks, v) },
	},
	{
		Variable: EnvPrograms, Flag: "programs", Value: "NAMES",
		Doc: "Trace only programs with these names: patterns such as 'python*', between commas; a leading ! leaves a name out",
		set: func(s *Settings, v string) error { return patterns(&s.Programs, v) },
	},
	{
		Variable: EnvTraceLimit, Flag: "trace-limit", Value: "SIZE", Default: "1GiB",
		Doc: "A process keeps the newest SIZE of its trace; 0, which is the default under cltap run, keeps all",
		set: func(s *Settings, v string) error { return size(&s.TraceLimit, v) },
	},
	{
		Variable: EnvFolderLimit, Value: "SIZE", Default: "4GiB",
		Doc: "Size above which the default folder is pruned; 0 keeps all",
		set: func(s *Settings, v string) error { return size(&s.FolderLimit, v) },
	},
	{
		Variable: EnvExport, Value: "SWITCH", Default: "on",
		Doc: "With off, cltap exports nothing while the program runs, whatever the OTEL_* variables say. The trace is still recorded",
		set: func(s *Settings, v string) error { return toggle(&s.Export, v) },
	},
	{
		Variable: EnvExportValues,
		Doc:      "Send the program's data by OTLP too: scalar kernel arguments, fill patterns, the values of -D options, and source lines in build logs",
		set:      func(s *Settings, v string) error { return toggle(&s.ExportValues, v) },
	},
	{
		Variable: EnvSpanRate, Value: "COUNT", Default: "100",
		Doc: "Under a bare layer.icd, a process exports at most COUNT spans a second after its first 25,000; 0 exports all",
		set: func(s *Settings, v string) error { return parseRate(&s.SpanRate, v) },
	},
	{
		Variable: EnvVendors, Value: "PATH",
		Doc: "Where the real drivers are when the loader sees only layer.icd: a folder, .icd file or library, as in OCL_ICD_VENDORS",
		set: func(s *Settings, v string) error { s.Vendors = v; return nil },
	},
	{
		Variable: EnvFilenames, Value: "LIST",
		Doc: "More real drivers, as in OCL_ICD_FILENAMES, for loaders that read that variable",
		set: func(s *Settings, v string) error { s.Filenames = v; return nil },
	},
	{
		Variable: EnvDisable,
		Doc:      "Trace nothing",
		set:      func(s *Settings, v string) error { return toggle(&s.Disabled, v) },
	},
	{
		Variable: EnvRun, Value: "ID",
		Doc: "Set by cltap run, to mark the processes of one run",
		set: func(s *Settings, v string) error { s.Run = v; return nil },
	},
}

// Check says what is wrong with a value for this setting.
func (s Setting) Check(value string) error { return s.set(&Settings{}, value) }

// Load reads the settings from an environment, in which empty means unset. The Settings are usable
// even with an error: it names each bad value, on one line, and those keep their defaults.
func Load(getenv func(string) string) (Settings, error) {
	settings := Settings{Dir: DefaultDir(getenv), DefaultDir: true}
	var faults []string
	for _, s := range All {
		value, fallback := getenv(s.Variable), s.Default
		if s.Variable == EnvTraceLimit && getenv(EnvRun) != "" {
			fallback = "0"
		}
		for _, v := range []string{fallback, value} {
			if v == "" {
				continue
			}
			if err := s.set(&settings, v); err != nil {
				faults = append(faults, fmt.Sprintf("%s=%q: %v", s.Variable, v, err))
			}
		}
	}
	if err := settings.avoidForeignHome(getenv); err != nil {
		faults = append(faults, err.Error())
	}
	if faults != nil {
		return settings, errors.New(strings.Join(faults, "; "))
	}
	return settings, nil
}

// Traces reports whether Programs picks a program, given its name or its path.
func (s Settings) Traces(program string) bool {
	name := getProgramName(program)
	restricted, picked := false, false
	for _, pattern := range s.Programs {
		pattern, excludes := strings.CutPrefix(pattern, "!")
		matches, _ := path.Match(pattern, name) // Load has checked the pattern.
		if excludes && matches {
			return false
		}
		restricted = restricted || !excludes
		picked = picked || matches
	}
	return picked || !restricted
}

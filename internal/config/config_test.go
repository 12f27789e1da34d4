package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

func load(pairs ...string) (Settings, error) {
	env := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return Load(func(name string) string { return env[name] })
}

func TestLoad(t *testing.T) {
	here, _ := os.Getwd()
	for _, c := range []struct {
		env    []string
		change func(*Settings)
		faults []string
	}{
		{nil, func(*Settings) {}, nil},
		{[]string{"HOME=/h", "XDG_STATE_HOME=relative"}, func(s *Settings) { s.Dir = "/h/.local/state/cltap" }, nil},
		{[]string{"HOME=/h", "XDG_STATE_HOME=/s"}, func(s *Settings) { s.Dir = "/s/cltap" }, nil},
		{[]string{"HOME=/h", "CLTAP_DIR=out"}, func(s *Settings) { s.Dir, s.DefaultDir = here+"/out", false }, nil},
		{[]string{"CLTAP_RUN=r"}, func(s *Settings) { s.Run, s.TraceLimit = "r", 0 }, nil},
		{[]string{"CLTAP_RUN=r", "CLTAP_TRACE_LIMIT=1.5 M"}, func(s *Settings) { s.Run, s.TraceLimit = "r", 3<<19 }, nil},
		{[]string{"CLTAP_FOLDER_LIMIT=2GB", "CLTAP_TRACE_LIMIT=0"}, func(s *Settings) { s.FolderLimit, s.TraceLimit = 2e9, 0 }, nil},
		{
			[]string{"CLTAP_MODE=Proxy\r", "CLTAP_SYNC=YES", "CLTAP_DISABLE=0", "CLTAP_SAVE_PROGRAMS=1", "CLTAP_VENDORS=/v/"},
			func(s *Settings) { s.Mode, s.Sync, s.SavePrograms, s.Vendors = "proxy", true, true, "/v/" }, nil,
		},
		{
			[]string{"CLTAP_EXPORT=OFF", "CLTAP_EXPORT_VALUES=1", "CLTAP_SPAN_RATE= 0"},
			func(s *Settings) { s.Export, s.ExportValues, s.SpanRate = false, true, 0 }, nil,
		},
		{[]string{"CLTAP_EXPORT=never", "CLTAP_SPAN_RATE=-5"}, func(*Settings) {}, []string{EnvExport, EnvSpanRate}},
		{
			[]string{"CLTAP_MODE=fast", "CLTAP_TRACE_LIMIT=-1", "CLTAP_FOLDER_LIMIT=99999999T", "CLTAP_PROGRAMS=a,[", "CLTAP_SYNC=2", "CLTAP_DEVICE_TIME=off"},
			func(s *Settings) { s.DeviceTime = "off" },
			[]string{`CLTAP_MODE="fast": expected auto, proxy or inplace`, EnvTraceLimit, EnvFolderLimit, EnvPrograms, EnvSync},
		},
	} {
		expected := Settings{DefaultDir: true, TraceLimit: 1 << 30, FolderLimit: 4 << 30, DeviceTime: "sample", Mode: "auto", Export: true, Preload: true, Stacks: true, SpanRate: 100}
		c.change(&expected)
		got, err := load(c.env...)
		if !reflect.DeepEqual(got, expected) || (err != nil) != (c.faults != nil) {
			t.Fatalf("%q: got %+v, %v; expected %+v", c.env, got, err, expected)
		}
		for _, fault := range c.faults {
			if !strings.Contains(err.Error(), fault) {
				t.Errorf("%v does not name %s", err, fault)
			}
		}
	}
}

func TestTraces(t *testing.T) {
	for list, expected := range map[string][3]bool{
		"":                     {true, true, true},
		"python*, clinfo":      {true, true, false},
		"!clinfo":              {true, false, true},
		"python*,!python3.11,": {false, false, false},
	} {
		s, err := load(EnvPrograms + "=" + list)
		got := [3]bool{s.Traces("/usr/bin/python3.11"), s.Traces("clinfo"), s.Traces("blender")}
		if got != expected || err != nil {
			t.Errorf("%q: got %v, %v; expected %v", list, got, err, expected)
		}
	}
}

func TestCommandFollowsLinks(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	library, link := filepath.Join(dir, "moved", "lib", LibraryName), filepath.Join(dir, "link.so")
	for _, err := range []error{os.MkdirAll(filepath.Dir(library), 0o700), os.WriteFile(library, nil, 0o600), os.Symlink(library, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, expected := Command(link), filepath.Join(dir, "moved", "bin", "cltap"); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"0", "1GiB", "0.1", "9223372036854775807", "1e3", "1 kb", ".", "k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var first, second int64
		if size(&first, value) != nil {
			return
		}
		if err := size(&second, strconv.FormatInt(first, 10)); err != nil || first < 0 || second != first {
			t.Errorf("%q gave %d, which gave %d, %v", value, first, second, err)
		}
	})
}

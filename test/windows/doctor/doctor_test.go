//go:build wine

// Package doctor stages faulty machines under Wine, runs cltap doctor, and runs its fixes in cmd.
package doctor

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
	"cltap/internal/testenv/wine"
)

const (
	systemLoader = `C:\windows\system32\opencl.dll`
	driverStore  = `C:\windows\system32\DriverStore\FileRepository`
	program      = `C:\program files\list.exe`
	localLoader  = `C:\program files\OpenCL.dll`
	goodDriver   = `C:\drivers\good.dll`
	// oddDriver has every character that cmd treats specially and a file name can hold.
	oddDriver = `C:\a b & c ^ é\%OS%\(100%)\odd.dll`
)

type values = []wine.RegistryValue

type scenario struct {
	name      string
	drivers   []string          // Windows paths of copies of the discovery driver
	files     map[string]string // other files: the host's path by Windows path, or "" to remove the file
	values    values
	env       []string
	isProgram bool // the doctor examines program
	timeout   string

	faults    string // the expected codes, between spaces
	notes     string
	tried     diagnosis.TrialResult
	platforms string // that the program lists after the fixes, sorted
	text      string // a part of the text output
}

func enable(path string) wine.RegistryValue {
	return wine.RegistryValue{Key: wine.VendorsKey, Name: path, Data: wine.FormatDWORD(0)}
}

func setVendor(path, data string) values {
	return values{{Key: wine.VendorsKey, Name: path, Data: data}}
}

func newAdapter(data string) wine.Device {
	return wine.Device{Number: 1, ID: `PCI\VEN_10DE&DEV_0001\1`, Description: "Test GPU", DriverNameData: data}
}

// editCopy returns the host's path of a changed copy of a file.
func editCopy(t *testing.T, path string, edit func([]byte) []byte) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return testenv.Write(t, filepath.Join(t.TempDir(), "copy.dll"), string(edit(content)))
}

func markAsX86(content []byte) []byte {
	binary.LittleEndian.PutUint16(content[binary.LittleEndian.Uint32(content[0x3C:])+4:], 0x14C)
	return content
}

func truncate(content []byte) []byte { return content[:2000] }

func (s scenario) stage(t *testing.T, prefix *wine.Prefix) {
	t.Helper()
	prefix.InstallLoader(t)
	files := map[string]string{}
	for _, path := range s.drivers {
		files[path] = wine.BuildDiscoveryDriver(t)
	}
	for path, source := range s.files {
		files[path] = source
	}
	for path, source := range files {
		if source == "" {
			testenv.Must(t, os.Remove(prefix.ToHostPath(path)))
		} else {
			prefix.CopyFile(t, source, path)
		}
		t.Cleanup(func() {
			names, _ := filepath.Glob(prefix.ToHostPath(path) + ".disabled")
			for _, name := range append(names, prefix.ToHostPath(path), filepath.Join(filepath.Dir(prefix.ToHostPath(path)), "OpenCL.dll"),
				filepath.Join(filepath.Dir(prefix.ToHostPath(path)), "OpenCL.dll.disabled")) {
				_ = os.Remove(name) // A fix may have renamed it.
			}
		})
	}
	prefix.ReplaceDiscoveryValues(t, s.values...)
	prefix.Env = append([]string{"OCL_ICD_VENDORS"}, s.env...) // The support for Linux sets it.
}

func (s scenario) runDoctor(t *testing.T, prefix *wine.Prefix, flags ...string) testenv.Result {
	t.Helper()
	argv := append([]string{wine.FindProduct(t, "cltap.exe"), "doctor", "--timeout=60s"}, flags...)
	if s.timeout != "" {
		argv = append(argv, "--timeout="+s.timeout)
	}
	if s.isProgram {
		argv = append(argv, "--", program)
	}
	return prefix.Run(t, argv...)
}

func (s scenario) check(t *testing.T, prefix *wine.Prefix) {
	s.stage(t, prefix)
	if s.text != "" {
		if result := s.runDoctor(t, prefix); !strings.Contains(result.Stdout, s.text) {
			t.Errorf("the output lacks %q: %v", s.text, result)
		} else {
			t.Log(result.Stdout)
		}
	}
	result := s.runDoctor(t, prefix, "--json")
	var report diagnosis.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v: %v", err, result)
	}
	codes := map[diagnosis.Severity][]string{}
	var commands []string
	for _, finding := range report.Findings {
		codes[finding.Severity] = append(codes[finding.Severity], string(finding.Code))
		if finding.Severity == diagnosis.Fault && finding.Fix != "" {
			commands = append(commands, strings.Split(finding.Fix, "\n")...)
		}
		if finding.Tried != s.tried && finding.Severity == diagnosis.Fault {
			t.Errorf("%s has tried %q, expected %q", finding.Code, finding.Tried, s.tried)
		}
	}
	if strings.Join(codes[diagnosis.Fault], " ") != s.faults || strings.Join(codes[diagnosis.Note], " ") != s.notes ||
		result.Status != min(1, len(s.faults)) {
		t.Fatalf("the findings are %v, expected faults %q and notes %q: %v", codes, s.faults, s.notes, result)
	}
	if s.platforms == "" {
		return
	}
	process := prefix.Command(t, wine.Compile(t, "testdata/run_cmd.c"))
	process.Setenv("COMMAND_LINE=" + strings.Join(append(commands, `"`+program+`"`), "&& "))
	fixed := process.Finish(t)
	var platforms []string
	for line := range strings.Lines(fixed.Stdout) {
		if name, isPlatform := strings.CutPrefix(strings.TrimSpace(line), "platform "); isPlatform {
			platforms = append(platforms, name)
		}
	}
	if slices.Sort(platforms); strings.Join(platforms, " ") != s.platforms {
		t.Errorf("after %q the platforms are %q, expected %q: %v", commands, platforms, s.platforms, fixed)
	}
}

func checkScenarios(t *testing.T, scenarios []scenario) {
	t.Parallel()
	prefix := wine.NewPrefix(t)
	prefix.InstallSystemMock(t)
	prefix.CopyFile(t, wine.BuildPlatformLister(t), program)
	prefix.CopyFile(t, wine.BuildDiscoveryDriver(t), goodDriver)
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) { scenario.check(t, prefix) })
	}
}

func TestRegistrations(t *testing.T) {
	const current, stale = driverStore + `\nv.inf_amd64_2\nvopencl64.dll`, driverStore + `\nv.inf_amd64_1\nvopencl64.dll`
	const second, cyrillic = `C:\drivers\second.dll`, `C:\драйвер\second.dll`
	kernelAdapter := newAdapter(wine.FormatMultiString(current))
	kernelAdapter.IsInKernelList = true
	staleAdapter := newAdapter(wine.FormatString(stale))
	staleAdapter.IsInKernelList = true
	checkScenarios(t, []scenario{
		{
			name: "every source", drivers: []string{current, second, `C:\package\x64\OpenCLOn12.dll`},
			env: []string{wine.MediumIntegrity, "OCL_ICD_FILENAMES=" + goodDriver},
			values: slices.Concat(kernelAdapter.ListValues(), wine.Device{Number: 2, ID: `PCI\2`, Description: "Second GPU"}.ListValues(),
				wine.Device{Number: 3, Parent: 2, ID: `SWD\3`, Description: "Runtime", DriverNameData: wine.FormatString(second)}.ListValues(),
				values{enable(goodDriver), {Key: wine.SystemMockKey, Name: "MappingLayers", Data: wine.FormatString(`C:\package`)}}),
			platforms: "OpenCLOn12 good nvopencl64 second", text: "Graphics kernel (DXGK)\n│  └─ " + current,
		},
		{name: "nothing", faults: "nothing-registered"},
		{name: "disabled", drivers: []string{oddDriver}, values: setVendor(oddDriver, wine.FormatDWORD(1)), faults: "value-disabled", platforms: "odd", text: "its data is 1"},
		{name: "wrong type", values: setVendor(goodDriver, wine.FormatString("0")), faults: "value-wrong-type", platforms: "good"},
		{
			name: "an oversized driver value is one fault", drivers: []string{second},
			values: append(setVendor(goodDriver, wine.FormatString("enabled")), enable(second)), faults: "value-wrong-type", platforms: "good second",
		},
		{name: "an oversized default value", values: append(setVendor("", wine.FormatString("comment")), enable(goodDriver)), faults: "value-hides-drivers", platforms: "good"},
		{name: "32-bit view", values: values{{Key: wine.Vendors32Key, Name: goodDriver, Data: wine.FormatDWORD(0)}}, faults: "driver-unregistered", platforms: "good"},
		{name: "unregistered", drivers: []string{current}, values: newAdapter("").ListValues(), faults: "driver-unregistered", platforms: "nvopencl64"},
		{name: "stale path", drivers: []string{current}, values: staleAdapter.ListValues(), faults: "library-not-found", platforms: "nvopencl64", text: "is a stale path"},
		{name: "superseded path", drivers: []string{current}, values: append(kernelAdapter.ListValues(), enable(stale)), notes: "library-not-found"},
		{name: "quoted name", drivers: []string{`C:\a & b\q.dll`}, values: values{enable(`"C:\a & b\q.dll"`)}, faults: "library-not-found", platforms: "q"},
		{name: "outside the code page", drivers: []string{cyrillic}, values: values{enable(cyrillic)}, faults: "library-not-found", platforms: "second"},
		{name: "adapter's type", drivers: []string{oddDriver}, values: newAdapter(wine.FormatExpandString(oddDriver)).ListValues(), faults: "value-wrong-type", platforms: "odd"},
		{name: "elevated", env: []string{"OCL_ICD_FILENAMES=" + goodDriver}, faults: "variable-ignored", platforms: "good"},
		{name: "no driver for the adapter", values: newAdapter("").ListValues(), faults: "driver-not-installed"},
	})
}

func TestDrivers(t *testing.T) {
	driver, helper := wine.BuildDiscoveryDriver(t), wine.Compile(t, "testdata/helper.c", "-shared")
	besideGood := func(name, path, faults string) scenario {
		return scenario{name: name, drivers: []string{path}, values: values{enable(goodDriver), enable(path)}, faults: faults, platforms: "good"}
	}
	const deviceless, layer = `C:\@no-device\gpu.dll`, `C:\@crash-layer\layer.dll`
	disabledAdapter, restartingAdapter := newAdapter(wine.FormatString(deviceless)), newAdapter(wine.FormatString(goodDriver))
	disabledAdapter.Problem, restartingAdapter.Problem = 22, 14
	crash := besideGood("crash", `C:\@crash\intelocl64.dll`, "driver-crash")
	crash.text = "during clIcdGetPlatformIDsKHR"
	checkScenarios(t, []scenario{
		crash,
		besideGood("exit", `C:\@exit\d.dll`, "driver-exit"),
		besideGood("DllMain fails", `C:\@fail-attach\d.dll`, "library-broken"),
		besideGood("no entry point", `C:\@no-entry\d.dll`, "not-an-icd"),
		{name: "hang", drivers: []string{`C:\@hang\d.dll`}, values: values{enable(`C:\@hang\d.dll`)}, timeout: "8s", faults: "driver-hang"},
		{
			name: "conflict", drivers: []string{`C:\a\peer.dll`, `C:\b@conflict\d.dll`}, values: values{enable(`C:\a\peer.dll`), enable(`C:\b@conflict\d.dll`)},
			faults: "driver-conflict", platforms: "peer",
		},
		{
			name: "32-bit", drivers: []string{`C:\v\icd64.dll`}, files: map[string]string{`C:\v\icd32.dll`: editCopy(t, driver, markAsX86)},
			values: values{enable(`C:\v\icd32.dll`)}, faults: "wrong-architecture", platforms: "icd64",
		},
		{name: "truncated", files: map[string]string{`C:\v\d.dll`: editCopy(t, driver, truncate)}, values: values{enable(`C:\v\d.dll`)}, faults: "library-broken", text: "truncated"},
		{
			name:   "dependency",
			files:  map[string]string{`C:\sdk\bin\d.dll`: wine.BuildDiscoveryDriver(t, "-DIMPORT=get_helper_value", helper), `C:\sdk\a & b\helper.dll`: helper},
			values: values{enable(`C:\sdk\bin\d.dll`)}, faults: "dependency-missing", tried: diagnosis.TrialWorks, platforms: "d",
		},
		{name: "disabled adapter", drivers: []string{deviceless}, values: disabledAdapter.ListValues(), faults: "device-hidden"},
		{name: "restart", values: restartingAdapter.ListValues(), faults: "kernel-driver"},
		{
			name: "registered layer", drivers: []string{layer}, faults: "layer-broken", platforms: "good",
			values: values{enable(goodDriver), {Key: wine.LayersKey, Name: layer, Data: wine.FormatDWORD(0)}},
		},
		{
			name: "layer in the variable", drivers: []string{`C:\@hide\layer.dll`}, values: values{enable(goodDriver)},
			env: []string{wine.MediumIntegrity, `OPENCL_LAYERS=C:\@hide\layer.dll`}, faults: "layer-broken", tried: diagnosis.TrialWorks, platforms: "good",
		},
	})
}

func TestLoaders(t *testing.T) {
	const storedLoader = driverStore + `\nv.inf_amd64_2\OpenCL64.dll`
	loader, vendorLibrary := wine.FindLoader(t), wine.BuildDiscoveryDriver(t, "-DVENDOR_LIBRARY")
	withoutAdapters := editCopy(t, loader, func(content []byte) []byte {
		return []byte(strings.NewReplacer("OpenCLDriverName", "XpenCLDriverName").Replace(string(content)))
	})
	registered, onAdapter := values{enable(goodDriver)}, newAdapter(wine.FormatString(goodDriver)).ListValues()
	checkScenarios(t, []scenario{
		{name: "missing", files: map[string]string{systemLoader: "", storedLoader: loader}, values: registered, faults: "no-loader", platforms: "good"},
		{
			// The vendor's driver has the same platform as its library, so the fix loses nothing.
			name: "a vendor's library", files: map[string]string{systemLoader: vendorLibrary, storedLoader: loader}, drivers: []string{`C:\v\OpenCL.icd`},
			values: append(registered, enable(`C:\v\OpenCL.icd`)), faults: "not-a-loader", platforms: "OpenCL good",
		},
		{name: "truncated", files: map[string]string{systemLoader: editCopy(t, loader, truncate)}, values: registered, faults: "loader-broken"},
		{name: "too old for adapters", files: map[string]string{systemLoader: withoutAdapters}, values: onAdapter, faults: "loader-old", platforms: "good"},
		{name: "a healthy program", isProgram: true, values: registered, text: "for " + program},
		{name: "the program's copy", isProgram: true, files: map[string]string{localLoader: withoutAdapters}, values: onAdapter, faults: "loader-shadowed", platforms: "good"},
		{
			name: "cltap's own layer", text: "cltap's own DLL",
			values: append(registered, wine.RegistryValue{Key: wine.LayersKey, Name: wine.ToWindowsPath(wine.FindProduct(t, "cltap.dll")), Data: wine.FormatDWORD(0)}),
		},
		{
			name: "a driver crashes the program", isProgram: true, drivers: []string{`C:\@crash\d.dll`},
			values: append(registered, enable(`C:\@crash\d.dll`)), faults: "driver-crash", platforms: "good",
		},
	})
}

func TestRunGivesTheVerdict(t *testing.T) {
	t.Parallel()
	prefix := wine.NewPrefix(t)
	prefix.CopyFile(t, wine.BuildPlatformLister(t), program)
	scenario{drivers: []string{goodDriver}, values: setVendor(goodDriver, wine.FormatDWORD(1))}.stage(t, prefix)
	result := prefix.Run(t, wine.FindProduct(t, "cltap.exe"), "run", "--", program)
	if result.Status != 1 || !strings.Contains(result.Stderr, "only 0 enables a driver") {
		t.Errorf("expected the program's status 1 and the cause of its -1001: %v", result)
	}
}

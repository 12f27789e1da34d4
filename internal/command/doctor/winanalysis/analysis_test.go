package winanalysis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/trace"
)

func (m *fakeMachine) addVendor(value Value) { m.Vendors.Values = append(m.Vendors.Values, value) }

func (m *fakeMachine) addAdapter(valueType, path string) {
	name := fmt.Sprint("adapter ", len(m.Adapters))
	m.Adapters = append(m.Adapters, Device{ID: name, Key: name, DriverName: &Value{Type: valueType, Data: path}})
}

func (m *fakeMachine) addFilename(path string) { m.Variables[filenamesVariable] += ";" + path }

func newEnabledValue(path string) Value { return Value{Name: path, Type: TypeDWORD, Data: "0"} }

// registerSoundly registers a driver in a source that the loader reads.
func (m *fakeMachine) registerSoundly(random *rand.Rand, path string) {
	switch source := random.IntN(3); {
	case source == 0:
		m.addAdapter(TypeString, path)
	case source == 1 && !m.IsElevated:
		m.addFilename(path)
	default:
		m.addVendor(newEnabledValue(path))
	}
}

// A fault takes the place of the sound registration of the driver at path.
type fault struct {
	code   diagnosis.Code
	inject func(m *fakeMachine, random *rand.Rand, path string)
}

var faults = []fault{
	{diagnosis.DriverUnregistered, func(*fakeMachine, *rand.Rand, string) {}},
	{diagnosis.DriverUnregistered, func(m *fakeMachine, _ *rand.Rand, path string) {
		m.Vendors32.Values = append(m.Vendors32.Values, newEnabledValue(path))
	}},
	{diagnosis.ValueDisabled, func(m *fakeMachine, _ *rand.Rand, path string) {
		m.addVendor(Value{Name: path, Type: TypeDWORD, Data: "1"})
	}},
	{diagnosis.ValueWrongType, func(m *fakeMachine, random *rand.Rand, path string) {
		m.addVendor(Value{Name: path, Type: TypeString, IsOversized: random.IntN(2) == 0})
	}},
	{diagnosis.ValueWrongType, func(m *fakeMachine, _ *rand.Rand, path string) { m.addAdapter("REG_EXPAND_SZ", path) }},
	{diagnosis.ValueHidesDrivers, func(m *fakeMachine, _ *rand.Rand, path string) {
		m.addVendor(Value{Name: "note on " + path + `\`, Type: "REG_QWORD", IsOversized: true})
		m.addVendor(newEnabledValue(path))
	}},
	{diagnosis.LibraryNotFound, func(m *fakeMachine, random *rand.Rand, path string) {
		m.registerSoundly(random, `C:\old\`+getBaseName(path))
	}},
	{diagnosis.LibraryNotFound, func(m *fakeMachine, random *rand.Rand, path string) { m.registerSoundly(random, `"`+path+`"`) }},
	{diagnosis.WrongArchitecture, func(m *fakeMachine, random *rand.Rand, path string) {
		m.files[`C:\x86\`+getBaseName(path)] = fakeFile{is32Bit: true}
		m.registerSoundly(random, `C:\x86\`+getBaseName(path))
	}},
	{diagnosis.DriverCrash, func(m *fakeMachine, random *rand.Rand, path string) {
		m.files[path+".extra.dll"] = fakeFile{crashes: true}
		m.registerSoundly(random, path+".extra.dll")
		m.registerSoundly(random, path)
	}},
}

func analyzeSystem(m *fakeMachine) *diagnosis.Report { return BuildReport(&m.Snapshot, m, nil) }

func listFaultCodes(report *diagnosis.Report) (codes []diagnosis.Code) {
	for _, finding := range report.ListFaults() {
		codes = append(codes, finding.Code)
	}
	slices.Sort(codes)
	return codes
}

func applyFixes(t *testing.T, m *fakeMachine, report *diagnosis.Report) {
	t.Helper()
	for _, finding := range report.ListFaults() {
		for command := range strings.SplitSeq(finding.Fix, "\n") {
			if !m.runCommand(command) {
				t.Fatalf("%s: invalid command %q", finding.Cause, command)
			}
		}
	}
}

func TestFixesRestoreEveryPlatform(t *testing.T) {
	directories := []string{`C:\plain`, `C:\a b & c`, `C:\é ^ (x)`, `C:\%UNSET%\100% & !`}
	for seed := range uint64(400) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newFakeMachine()
		m.IsElevated = random.IntN(2) == 0
		var expectedCodes []diagnosis.Code
		faultyIndexes := random.Perm(len(knownDrivers))[:random.IntN(3)]
		for index, known := range knownDrivers {
			path := joinPath(directories[random.IntN(len(directories))], known.fileNames[0])
			m.files[path] = fakeFile{platform: known.name}
			if slices.Contains(faultyIndexes, index) {
				injected := faults[random.IntN(len(faults))]
				injected.inject(m, random, path)
				expectedCodes = append(expectedCodes, injected.code)
			} else {
				m.registerSoundly(random, path)
			}
		}
		if random.IntN(8) == 0 {
			m.files[`C:\store\OpenCL64.dll`] = m.files[systemLoaderPath]
			delete(m.files, systemLoaderPath)
			expectedCodes = append(expectedCodes, diagnosis.NoLoader)
		}

		report := analyzeSystem(m)
		if slices.Sort(expectedCodes); !slices.Equal(listFaultCodes(report), expectedCodes) {
			t.Fatalf("seed %d: the faults are %v, expected %v, on %+v", seed, listFaultCodes(report), expectedCodes, m)
		}
		applyFixes(t, m, report)
		if names := m.Probe(Request{Loader: systemLoaderPath}).ListNames(); len(names) != len(knownDrivers) {
			t.Fatalf("seed %d: after the fixes for %v the platforms are %q, on %+v", seed, expectedCodes, names, m)
		}
		if codes := listFaultCodes(analyzeSystem(m)); codes != nil {
			t.Fatalf("seed %d: after the fixes for %v the faults are %v", seed, expectedCodes, codes)
		}
	}
}

func TestLoaderThatRejectsMultiStrings(t *testing.T) {
	m := newFakeMachine()
	m.files[systemLoaderPath] = fakeFile{isLoader: true, rejectsMultiText: true}
	m.files[`C:\amdocl64.dll`] = fakeFile{platform: "AMD"}
	m.addAdapter(TypeMultiString, `C:\amdocl64.dll`)
	report := analyzeSystem(m)
	if codes := listFaultCodes(report); !slices.Equal(codes, []diagnosis.Code{diagnosis.LoaderOld}) {
		t.Fatalf("the faults are %v, expected loader-old", codes)
	}
	if applyFixes(t, m, report); !analyzeSystem(m).Healthy {
		t.Error("the machine is not healthy after the fix")
	}
}

func TestFailedProgramIsNeverHealthy(t *testing.T) {
	m := newFakeMachine()
	m.files[`C:\driver.dll`] = fakeFile{platform: "driver"}
	m.addVendor(newEnabledValue(`C:\driver.dll`))
	for expected, process := range map[diagnosis.Code]Process{
		diagnosis.LoaderDisagrees:      {GotNoPlatform: true},
		diagnosis.CrashAfterNoPlatform: {GotNoPlatform: true, Exit: trace.MakeWindowsExit(0xC0000005)},
		diagnosis.InvalidPlatform:      {InvalidPlatform: "clGetDeviceIDs"},
		diagnosis.DependencyMissing:    {Exit: trace.MakeWindowsExit(0xC0000135)},
	} {
		process.Executable = `C:\app\app.exe`
		if codes := listFaultCodes(BuildReport(&m.Snapshot, m, []Process{process})); !slices.Contains(codes, expected) {
			t.Errorf("%+v has the faults %v, expected %s", process, codes, expected)
		}
	}
}

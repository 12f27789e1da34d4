package winanalysis

import (
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/sys/pefile"
)

const systemLoaderPath = `C:\Windows\System32\OpenCL.dll`

// fakeFile is a DLL of a fakeMachine.
type fakeFile struct {
	platform         string // of a driver
	isLoader         bool
	rejectsMultiText bool // a loader that skips REG_MULTI_SZ
	is32Bit, crashes bool
}

// fakeMachine is a Host with a loader and a command interpreter of its own.
type fakeMachine struct {
	Snapshot
	files map[string]fakeFile
}

func newFakeMachine() *fakeMachine {
	return &fakeMachine{
		Snapshot: Snapshot{
			WindowsDirectory: `C:\Windows`, Variables: map[string]string{},
			Vendors: Key{Path: `HKLM\` + VendorsPath}, Vendors32: Key{Path: "32-bit"}, UserVendors: Key{Path: "user"}, Layers: Key{Path: "layers"},
		},
		files: map[string]fakeFile{systemLoaderPath: {isLoader: true}},
	}
}

func (m *fakeMachine) ReadImage(path string) (*pefile.Image, error) {
	file, exists := m.files[path]
	if !exists {
		return nil, fs.ErrNotExist
	}
	if file.is32Bit {
		return &pefile.Image{Architecture: pefile.X86}, nil
	}
	return &pefile.Image{Architecture: pefile.X64}, nil
}

func (m *fakeMachine) ReadFile(path string) ([]byte, error) {
	if m.files[path].isLoader {
		return []byte(VendorsPath + DriverNameValue + filenamesVariable + "GetTokenInformation"), nil
	}
	return nil, nil
}

func (m *fakeMachine) FindInstalled(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.files)), func(path string) bool { return !containsPath(names, getBaseName(path)) })
}

func (*fakeMachine) FindNearby(string, string) []string { return nil }
func (*fakeMachine) GetShortPath(string) string         { return "" }

func (m *fakeMachine) listRequests(loader fakeFile) (paths []string) {
	if !m.IsElevated {
		paths = splitList(m.Variables[filenamesVariable])
	}
	for _, adapter := range m.Adapters {
		if value := adapter.DriverName; value != nil && (value.Type == TypeString || value.Type == TypeMultiString && !loader.rejectsMultiText) {
			paths = append(paths, value.Data)
		}
	}
	for _, value := range m.Vendors.Values {
		if value.IsOversized {
			break
		}
		if value.Type == TypeDWORD && value.Data == "0" {
			paths = append(paths, value.Name)
		}
	}
	return paths
}

func (m *fakeMachine) Probe(request Request) (result Result) {
	paths := request.Drivers
	if loader := m.files[request.Loader]; loader.isLoader {
		paths = m.listRequests(loader)
		result.Requested = paths
	}
	for _, path := range paths {
		switch file := m.files[path]; {
		case slices.Contains(request.Withheld, path) || file.is32Bit:
		case file.crashes:
			return Result{ProbeResult: diagnosis.ProbeResult{Termination: &diagnosis.Termination{Kind: diagnosis.Crash}}}
		case file.platform != "" && !slices.Contains(result.ListNames(), file.platform):
			result.Platforms = append(result.Platforms, diagnosis.Platform{Name: file.platform, Devices: []diagnosis.Device{{Available: true}}})
		}
	}
	return result
}

// splitCommand applies cmd's carets and then the C runtime's quoting. It returns nil if cmd would act on a character.
func splitCommand(command string) (arguments []string) {
	var line strings.Builder
	isQuoted, isEscaped := false, false
	for _, character := range command {
		switch {
		case isEscaped:
			isEscaped = false
		case character == '%' || !isQuoted && strings.ContainsRune("&|<>", character):
			return nil
		case character == '"':
			isQuoted = !isQuoted
		case character == '^' && !isQuoted:
			isEscaped = true
			continue
		}
		line.WriteRune(character)
	}
	if assignment, isSet := strings.CutPrefix(line.String(), "set "); isSet {
		return []string{"set", assignment[1 : len(assignment)-1]}
	}
	for _, word := range regexp.MustCompile(`"(\\.|[^"\\])*"|\S+`).FindAllString(line.String(), -1) {
		arguments = append(arguments, regexp.MustCompile(`\\*"`).ReplaceAllStringFunc(word, func(run string) string {
			backslashCount := len(run) - 1
			return strings.Repeat(`\`, backslashCount/2) + strings.Repeat(`"`, backslashCount%2)
		}))
	}
	return arguments
}

// runCommand reports whether it understood the command.
func (m *fakeMachine) runCommand(command string) bool {
	arguments := splitCommand(command)
	switch {
	case arguments == nil:
		return false
	case arguments[0] == "set":
		name, value, _ := strings.Cut(arguments[1], "=")
		m.Variables[name] = value
		return true
	case arguments[0] == "copy":
		m.files[arguments[3]] = m.files[arguments[2]]
		return true
	case arguments[0] != "reg":
		return false
	}
	var value *Value
	if arguments[1] == "add" {
		value = &Value{Name: arguments[4], Type: arguments[6], Data: arguments[8]}
	}
	if index := slices.IndexFunc(m.Adapters, func(adapter Device) bool { return adapter.Key == arguments[2] }); index >= 0 {
		m.Adapters[index].DriverName = value
		return true
	}
	m.Vendors.Values = slices.DeleteFunc(m.Vendors.Values, func(old Value) bool { return old.Name == arguments[4] })
	if value != nil {
		m.Vendors.Values = append(m.Vendors.Values, *value)
	}
	return arguments[2] == m.Vendors.Path
}

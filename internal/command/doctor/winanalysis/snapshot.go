// Package winanalysis explains a missing OpenCL platform on Windows. It calls no Windows API: it takes a Snapshot of
// the registrations, and a Host that reads files and runs probes.
//
// Analyze selects the loader (loader.go), applies its rules to each registration (registrations.go), probes each DLL
// alone (drivers.go), explains the drivers that the loader never loads (unloaded.go), and compares the result with
// what the real loader lists (conflicts.go). A finding is a fault if it costs a device.
package winanalysis

import (
	"strings"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/opencl/icd"
	"cltap/internal/sys/pefile"
)

// The registry keys and values that the loader reads.
const (
	VendorsPath     = `SOFTWARE\Khronos\OpenCL\Vendors`
	LayersPath      = `SOFTWARE\Khronos\OpenCL\Layers`
	DriverNameValue = "OpenCLDriverName"
)

// The types of registry values that the loader accepts.
const (
	TypeString      = "REG_SZ"
	TypeMultiString = "REG_MULTI_SZ"
	TypeDWORD       = "REG_DWORD"
)

// The CM_PROB_ codes that have a rule of their own.
const (
	ProblemNeedsRestart = 14
	ProblemDisabled     = 22
)

// Snapshot is the state of the machine and of the examining process.
type Snapshot struct {
	IsElevated       bool              `json:"elevated"` // above medium integrity
	Variables        map[string]string `json:"-"`        // by upper-case name
	WindowsDirectory string            `json:"windows_directory"`
	CurrentDirectory string            `json:"-"`

	KernelDrivers []string `json:"dxgk_drivers,omitempty"` // OpenCLDriverName of each adapter of the graphics kernel
	Adapters      []Device `json:"adapters,omitempty"`
	MappingLayers string   `json:"mapping_layers,omitempty"` // the package's directory
	Vendors       Key      `json:"vendors"`
	Vendors32     Key      `json:"vendors_32_bit"`
	UserVendors   Key      `json:"user_vendors"`
	Layers        Key      `json:"layers"`
}

// Key is a registry key. One that does not exist has no values.
type Key struct {
	Path   string  `json:"path"`
	Error  string  `json:"error,omitempty"` // why it cannot be read
	Values []Value `json:"values,omitempty"`
}

// Value is a registry value.
type Value struct {
	Name     string `json:"name"`
	ANSIName string `json:"ansi_name,omitempty"` // what the loader reads, if the ANSI code page cannot represent Name
	Type     string `json:"type"`
	Data     string `json:"data"` // a decimal number, the first string, or hexadecimal bytes
	// IsOversized marks a value that does not fit the loader's buffers, whose data buffer has four bytes.
	IsOversized bool `json:"oversized,omitempty"`
}

// Device is a display adapter, or one of its software components.
type Device struct {
	ID          string   `json:"id"`
	Description string   `json:"description"`
	Key         string   `json:"key"`               // the software key
	Problem     uint32   `json:"problem,omitempty"` // a CM_PROB_ code
	DriverName  *Value   `json:"driver_name,omitempty"`
	Components  []Device `json:"components,omitempty"`
}

// Request says what a probe's child loads: a loader, a layer, or drivers by the rules of a loader.
type Request struct {
	Loader    string
	Withheld  []string // the names that the loader is kept from loading
	Functions []string // the loader's exports to check
	Drivers   []string
	Rules     icd.Loader
	Layer     string // only loaded

	ProgramDirectory string            // searched first for a name without a directory
	Variables        map[string]string // changes to the environment
}

// Result is what a probe found.
type Result struct {
	diagnosis.ProbeResult
	// Requested lists the names that the loader passed to LoadLibrary.
	Requested        []string `json:"requested,omitempty"`
	MissingFunctions []string `json:"missing_functions,omitempty"`
}

// Host gives access to the machine. Its methods are safe for concurrent use.
type Host interface {
	// ReadImage returns fs.ErrNotExist for a missing file.
	ReadImage(path string) (*pefile.Image, error)
	ReadFile(path string) ([]byte, error)
	// FindInstalled returns the files with one of the names in the directories where drivers are installed, newest first.
	FindInstalled(names []string) []string
	// FindNearby returns the files with the name in the parent and sibling directories and subdirectories of directory.
	FindNearby(directory, name string) []string
	// GetShortPath returns the 8.3 form of a path, or "".
	GetShortPath(path string) string
	Probe(request Request) Result
}

func joinPath(directory, name string) string { return strings.TrimRight(directory, `\/`) + `\` + name }

func getBaseName(path string) string { return path[strings.LastIndexAny(path, `\/`)+1:] }

// getDirectory returns "" for a name without a directory.
func getDirectory(path string) string { return path[:max(0, strings.LastIndexAny(path, `\/`))] }

func isSamePath(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "/", `\`), strings.ReplaceAll(b, "/", `\`))
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ';' })
}

func (s *Snapshot) getSystemDirectory() string { return joinPath(s.WindowsDirectory, "System32") }

// listSearchDirectories returns the standard DLL search order. firstDirectory is the program's or a DLL's, or "".
func (s *Snapshot) listSearchDirectories(firstDirectory string) (directories []string) {
	standard := []string{
		firstDirectory, s.getSystemDirectory(), joinPath(s.WindowsDirectory, "System"), s.WindowsDirectory, s.CurrentDirectory,
	}
	isListed := map[string]bool{"": true}
	for _, directory := range append(standard, splitList(s.Variables["PATH"])...) {
		if key := strings.ToLower(strings.TrimRight(directory, `\`)); !isListed[key] {
			isListed[key] = true
			directories = append(directories, directory)
		}
	}
	return directories
}

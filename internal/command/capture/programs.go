//go:build linux

package capture

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unique"

	"cltap/internal/command/capture/manifest"
)

type codeForm int

const (
	sourceForm codeForm = iota
	ilForm
	binaryForm
	linkedForm
)

// program is how a program was made for one device. It does not change once it is in the table.
type program struct {
	form    codeForm
	code    unique.Handle[string] // processes that build the same code share it
	options string
	inputs  []*program
	headers headerSet
	// isRecovered is set if the process made the program from a binary of this one.
	isRecovered bool
}

type programKey struct {
	pid    int
	handle uint64
}

type programTable struct {
	mutex    sync.Mutex
	programs map[programKey]map[uint64]*program // by device; 0 has the latest state on any device
	byBinary map[[sha256.Size]byte]*program
}

func newProgramTable() *programTable {
	return &programTable{programs: map[programKey]map[uint64]*program{}, byBinary: map[[sha256.Size]byte]*program{}}
}

func (t *programTable) find(key programKey, device uint64) *program {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return cmp.Or(t.programs[key][device], t.programs[key][0])
}

// store with isNew forgets an earlier program that had the same handle.
func (t *programTable) store(key programKey, device uint64, p *program, isNew bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if isNew || t.programs[key] == nil {
		t.programs[key] = map[uint64]*program{}
	}
	t.programs[key][device], t.programs[key][0] = p, p
}

// applyEvent records a call that creates, builds or exports a program. It reports whether to refuse the call's binary.
func (t *programTable) applyEvent(a *agent, event message, refusesBinaries bool) bool {
	v := event.Values
	key := programKey{a.pid, v[0]}
	switch event.Code {
	case getFunctionCode("clCreateProgramWithSource"):
		t.store(key, 0, &program{form: sourceForm, code: unique.Make(readSource(a, v[1], v[2], v[3]))}, true)
	case getFunctionCode("clCreateProgramWithIL"):
		t.store(key, 0, &program{form: ilForm, code: unique.Make(string(a.readBytes(v[1], v[2])))}, true)
	case getFunctionCode("clCreateProgramWithBinary"):
		hasSource := t.addBinaries(a, key, a.readWords(v[2], v[1]), a.readWords(v[3], v[1]), a.readWords(v[4], v[1]))
		return !hasSource && (refusesBinaries || fallsBackOnSource(a.pid))
	case getFunctionCode("clGetProgramInfo"):
		t.addExportedBinaries(a, key, v[1])
	case getFunctionCode("clBuildProgram"), getFunctionCode("clCompileProgram"):
		t.addBuild(a, key, listDevices(a, v), a.readString(v[3]), t.readEmbeddedHeaders(a, v[4], v[5], v[6]))
	case getFunctionCode("clLinkProgram"):
		t.addLink(a, key, listDevices(a, v), a.readString(v[3]), a.readWords(v[5], v[4]))
	}
	return false
}

func getExecutableName(pid int) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return path[strings.LastIndexByte(path, '/')+1:]
}

// fallsBackOnSource reports whether a process is known to build the source when its cached binary is refused, and has
// no variable that disables its cache.
func fallsBackOnSource(pid int) bool { return strings.HasPrefix(getExecutableName(pid), "darktable") }

func readSource(a *agent, count, stringsAddress, lengthsAddress uint64) string {
	var source strings.Builder
	lengths := a.readWords(lengthsAddress, count)
	for index, address := range a.readWords(stringsAddress, count) {
		if lengths != nil && lengths[index] > 0 {
			// Programs count the terminator, at which drivers stop.
			part, _, _ := strings.Cut(string(a.readBytes(address, lengths[index])), "\x00")
			source.WriteString(part)
		} else {
			source.WriteString(a.readString(address))
		}
	}
	return source.String()
}

// listDevices takes the values of a build's event, which start with the program and the device list.
func listDevices(a *agent, values [12]uint64) []uint64 {
	if values[1] > 0 {
		return a.readWords(values[2], values[1])
	}
	return a.queryWords("clGetProgramInfo", "CL_PROGRAM_DEVICES", values[0])
}

// addBinaries reports whether the run has built all of the binaries from source.
func (t *programTable) addBinaries(a *agent, key programKey, devices, sizes, addresses []uint64) (hasSource bool) {
	hasSource = true
	for index, device := range devices {
		binary := a.readBytes(addresses[index], sizes[index])
		hash := sha256.Sum256(binary)
		t.mutex.Lock()
		p := t.byBinary[hash]
		t.mutex.Unlock()
		if p == nil {
			p, hasSource = &program{form: binaryForm, code: unique.Make(string(binary))}, false
		}
		t.store(key, device, p, index == 0)
	}
	return hasSource
}

func (t *programTable) addExportedBinaries(a *agent, key programKey, binariesAddress uint64) {
	devices := a.queryWords("clGetProgramInfo", "CL_PROGRAM_DEVICES", key.handle)
	sizes := a.queryWords("clGetProgramInfo", "CL_PROGRAM_BINARY_SIZES", key.handle)
	for index, address := range a.readWords(binariesAddress, uint64(min(len(devices), len(sizes)))) {
		p := t.find(key, devices[index])
		if p == nil || p.form == binaryForm || address == 0 || sizes[index] == 0 {
			continue
		}
		recovered := *p
		recovered.isRecovered = true
		hash := sha256.Sum256(a.readBytes(address, sizes[index]))
		t.mutex.Lock()
		t.byBinary[hash] = &recovered
		t.mutex.Unlock()
	}
}

// readEmbeddedHeaders returns the sources of clCompileProgram's headers, by name.
func (t *programTable) readEmbeddedHeaders(a *agent, count, handlesAddress, namesAddress uint64) map[string]string {
	headers, names := map[string]string{}, a.readWords(namesAddress, count)
	for index, handle := range slices.Backward(a.readWords(handlesAddress, uint64(len(names)))) {
		if header := t.find(programKey{a.pid, handle}, 0); header != nil && header.form == sourceForm {
			headers[filepath.Clean(a.readString(names[index]))] = header.code.Value()
		}
	}
	return headers
}

func (t *programTable) addBuild(a *agent, key programKey, devices []uint64, options string, embedded map[string]string) {
	for _, device := range devices {
		p := t.find(key, device)
		if p == nil || p.isRecovered {
			continue
		}
		built := *p
		built.applyOptions(a.pid, options, embedded)
		t.store(key, device, &built, false)
	}
}

func (p *program) applyOptions(pid int, options string, embeddedHeaders map[string]string) {
	p.options = options
	if p.form == sourceForm {
		workingDirectory, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		p.headers = collectHeaders(p.code.Value(), options, workingDirectory, embeddedHeaders)
	}
}

func (t *programTable) addLink(a *agent, key programKey, devices []uint64, options string, inputHandles []uint64) {
	for index, device := range devices {
		linked := &program{form: linkedForm, options: options}
		for _, handle := range inputHandles {
			linked.inputs = append(linked.inputs, t.find(programKey{a.pid, handle}, device))
		}
		if slices.Contains(linked.inputs, nil) {
			linked = nil
		}
		t.store(key, device, linked, index == 0)
	}
}

// describe returns a program from the table, or else from the driver's queries. The table lacks a program that the
// process inherited through fork, or made with an extension's function.
func (t *programTable) describe(a *agent, handle, device uint64) (*program, error) {
	if p := t.find(programKey{a.pid, handle}, device); p != nil {
		return p, nil
	}
	p := new(program)
	if source := a.queryString("clGetProgramInfo", "CL_PROGRAM_SOURCE", handle); source != "" {
		p.form, p.code = sourceForm, unique.Make(source)
	} else if il, _ := a.query("clGetProgramInfo", "CL_PROGRAM_IL", handle); len(il) > 1 {
		p.form, p.code = ilForm, unique.Make(string(il))
	} else {
		return nil, errors.New("its program was not made from source, IL or a binary, and the driver gives none")
	}
	p.applyOptions(a.pid, a.queryString("clGetProgramBuildInfo", "CL_PROGRAM_BUILD_OPTIONS", handle, device), nil)
	return p, nil
}

// export adds the program's files, whose names start with prefix, to files.
func (p *program) export(prefix string, files map[string]string) (exported manifest.Program, notes []string) {
	exported.Options = p.options
	switch p.form {
	case sourceForm:
		exported.Source = prefix + ".cl"
		files[exported.Source] = p.code.Value()
		exported.Includes, notes = p.headers.export(prefix+"-headers", files)
	case ilForm:
		exported.IL = prefix + ".spv"
		files[exported.IL] = p.code.Value()
	case binaryForm:
		exported.Binary = prefix + ".bin"
		files[exported.Binary] = p.code.Value()
		notes = append(notes, exported.Binary+" is a binary, which only the same driver can run. If the program caches "+
			"binaries, capture with --refuse-binaries to get the source")
	}
	for index, input := range p.inputs {
		exportedInput, inputNotes := input.export(fmt.Sprintf("%s-%d", prefix, index), files)
		exported.Inputs, notes = append(exported.Inputs, exportedInput), append(notes, inputNotes...)
	}
	return exported, notes
}

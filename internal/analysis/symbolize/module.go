package symbolize

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	"cltap/internal/text"
	"cltap/trace"
)

// maxCachedModules bounds the memory of a reader that outlives many programs, such as the exporter.
const maxCachedModules = 256

var moduleCache = struct {
	sync.Mutex
	readers map[trace.Module]*moduleReader
}{readers: map[trace.Module]*moduleReader{}}

func getModuleReader(module *trace.Module) *moduleReader {
	moduleCache.Lock()
	defer moduleCache.Unlock()
	reader := moduleCache.readers[*module]
	if reader == nil {
		for evicted := range moduleCache.readers {
			if len(moduleCache.readers) < maxCachedModules {
				break
			}
			delete(moduleCache.readers, evicted)
		}
		reader = &moduleReader{module: *module, framesByAddress: map[uint64][]Frame{}}
		reader.getOrigin = sync.OnceValue(reader.classify)
		moduleCache.readers[*module] = reader
	}
	return reader
}

// moduleReader symbolizes the addresses of one recorded module.
type moduleReader struct {
	module    trace.Module
	getOrigin func() origin
	isLoaded  atomic.Bool // an address has been resolved, so the debug information is in memory

	mutex           sync.Mutex
	files           *moduleFiles // nil until first needed
	framesByAddress map[uint64][]Frame
}

// moduleFiles holds what has been read of a module's files.
type moduleFiles struct {
	binary, debugFile *elfFile // nil if missing, or not of the recorded build
	note              string   // set if both are nil
	getSymbols        func() symbolTable
	getDebugInfo      func() *debugInfo // returns nil without DWARF
}

// runGuarded contains what a damaged file can cause: a panic in a parser, or a fault in a truncated mapping.
func runGuarded(function func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("%v", recovered)
		}
	}()
	function()
	return nil
}

// getFiles needs the mutex. It checks the files again if one has been overwritten, since a mapping shows that.
func (m *moduleReader) getFiles() *moduleFiles {
	if m.files == nil || m.files.binary.isOverwritten() || m.files.debugFile.isOverwritten() {
		m.files = openModuleFiles(m.module)
	}
	return m.files
}

func openModuleFiles(module trace.Module) *moduleFiles {
	files := new(moduleFiles)
	switch {
	case text.IsWindowsPath(module.Path):
		files.note = "Windows modules are shown with offsets, and have no functions or lines."
	case !canReadModules:
		files.note = "Linux modules have functions and lines only when the trace is read on Linux."
	default:
		files.binary, files.note = openBinary(module)
		if files.debugFile = findDebugFile(module, files.binary); files.debugFile != nil {
			files.note = ""
		}
	}
	files.getSymbols = sync.OnceValue(func() symbolTable { return readSymbolTable(files.binary, files.debugFile) })
	files.getDebugInfo = sync.OnceValue(func() *debugInfo { return readDebugInfo(files.debugFile) })
	return files
}

// openBinary returns the module's file if it is the one that ran, and otherwise a sentence that says why not.
func openBinary(module trace.Module) (*elfFile, string) {
	const consequence = ", so its frames have no functions or lines."
	file, err := openELF(module.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, module.Path + " does not exist here" + consequence
	case err != nil:
		return nil, fmt.Sprintf("%s cannot be read (%v)%s", module.Path, err, consequence)
	case module.BuildID != file.buildID:
		return nil, module.Path + " has changed since the run (its build id differs)" + consequence
	case module.BuildID != "":
	case module.FileSize == 0:
		return nil, module.Path + " has no build id, and was deleted or replaced during the run" + consequence
	case module.FileSize != file.info.Size() || module.ModificationTime != file.info.ModTime().UnixNano():
		return nil, module.Path + " has changed since the run (its size or modification time differs)" + consequence
	}
	return file, ""
}

// classify counts an installed executable as the user's if it has DWARF inside, which packages strip.
func (m *moduleReader) classify() origin {
	pathOrigin := classifyModulePath(m.module.Path)
	if pathOrigin != originInstalled || strings.Contains(path.Base(m.module.Path), ".so") {
		return pathOrigin
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.getFiles().binary.hasDWARF() {
		return originProgram
	}
	return originInstalled
}

// findSymbol returns the name that the symbol tables give an address, or "". It reads no DWARF.
func (m *moduleReader) findSymbol(address uint64) (name string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	_ = runGuarded(func() { name = m.getFiles().getSymbols().findName(address) })
	return name
}

// resolveAddress returns at least one frame, innermost first.
func (m *moduleReader) resolveAddress(address uint64) []Frame {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	frames, isCached := m.framesByAddress[address]
	if !isCached {
		frames = m.getFiles().readFrames(address)
		for index := range frames {
			frames[index].Module, frames[index].Address = m.module.Path, address
			frames[index].IsInlined = index < len(frames)-1
		}
		m.framesByAddress[address] = frames
		m.isLoaded.Store(true)
	}
	return frames
}

// readFrames falls back on the symbol table where the DWARF is missing or damaged.
func (f *moduleFiles) readFrames(address uint64) []Frame {
	var frames []Frame
	_ = runGuarded(func() {
		if info := f.getDebugInfo(); info != nil {
			frames = info.findFrames(address)
		}
	})
	if len(frames) == 0 {
		frames = []Frame{{Note: f.note}}
	}
	// DWARF has no qualified name for a C++ function with internal linkage, but the symbol table has.
	if outermost := &frames[len(frames)-1]; !isMangled(outermost.Function) {
		_ = runGuarded(func() {
			if symbol := f.getSymbols().findName(address); outermost.Function == "" || isMangled(symbol) {
				outermost.Function = symbol
			}
		})
	}
	for index := range frames {
		frames[index].Function = formatFunctionName(frames[index].Function)
	}
	return frames
}

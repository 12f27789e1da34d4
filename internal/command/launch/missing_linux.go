package launch

import (
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"cltap/internal/config"
	"cltap/internal/opencl/icd"
)

// explainMissingTrace says why a run that the settings select has no trace. It names only what it has evidence of.
func (r *Run) explainMissingTrace() string {
	if path, err := exec.LookPath(r.command[0]); err == nil {
		if obstacle := findObstacle(path); obstacle != "" {
			return path + " " + obstacle + ", so it cannot be traced"
		}
	}
	const noLoaderCall = "no call went through an ICD loader, and programs without one were not traced: "
	switch l := r.attachment.loader; {
	case l != nil && l.Kind != icd.Direct && l.IgnoresVendors && !l.Layers && !l.Filenames:
		return l.Path + " reads no variable; cltap install adds layer.icd to " + l.DefaultDir
	case !r.Settings.Preload:
		return noLoaderCall + config.EnvPreload + " is off"
	case r.attachment.preloadError != nil:
		return fmt.Sprint(noLoaderCall, r.attachment.preloadError)
	}
	return "no process that kept cltap's environment was seen to call an ICD loader or a vendor's OpenCL library"
}

// findObstacle returns the property of an executable that keeps the library out of it, or "".
func findObstacle(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	symbols, _ := file.Symbols()
	hasOwnOpenCL := slices.ContainsFunc(symbols, func(symbol elf.Symbol) bool {
		return symbol.Name == "clGetPlatformIDs" && symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC
	})
	switch info, err := os.Stat(path); {
	case file.Class == elf.ELFCLASS32:
		return "is a 32-bit program"
	case err == nil && changesIdentity(info):
		return "is setuid or setgid"
	case hasOwnOpenCL && !importsFunction(file, "dlopen"):
		return "has its OpenCL implementation linked statically"
	}
	return ""
}

func changesIdentity(info fs.FileInfo) bool {
	status := info.Sys().(*syscall.Stat_t)
	return info.Mode()&fs.ModeSetuid != 0 && int(status.Uid) != os.Getuid() ||
		info.Mode()&fs.ModeSetgid != 0 && int(status.Gid) != os.Getgid()
}

func importsFunction(file *elf.File, name string) bool {
	symbols, _ := file.ImportedSymbols()
	return slices.ContainsFunc(symbols, func(symbol elf.ImportedSymbol) bool { return symbol.Name == name })
}

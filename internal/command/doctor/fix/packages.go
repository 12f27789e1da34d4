//go:build linux

package fix

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"cltap/internal/command/doctor/machine"
	"cltap/internal/text"
)

// Package is software that distributions package under different names.
type Package struct {
	Description string
	// sources is searched in order. A distribution without a row lacks the package.
	sources []source
}

type source struct {
	distribution string // an ID or ID_LIKE of os-release
	releases     machine.VersionRange
	name         string // empty if these releases lack the package; BRANCH is NVIDIA's driver branch
	repository   string // set if the package is in a repository that is not enabled by default
}

var installCommands = map[string]string{
	"debian": "apt install", "ubuntu": "apt install", "fedora": "dnf install", "rhel": "dnf install", "arch": "pacman -S",
	"suse": "zypper install", "alpine": "apk add", "gentoo": "emerge",
}

// The packages.
var (
	Loader = Package{"an ICD loader (ocl-icd)", []source{
		{distribution: "debian", name: "ocl-icd-libopencl1"}, {distribution: "rhel", name: "ocl-icd"},
		{distribution: "fedora", name: "ocl-icd"}, {distribution: "arch", name: "ocl-icd"}, {distribution: "suse", name: "libOpenCL1"},
		{distribution: "alpine", name: "opencl-icd-loader"}, {distribution: "gentoo", name: "dev-libs/opencl-icd-loader"},
	}}
	LoaderLink = Package{"the loader's development files", []source{
		{distribution: "debian", name: "ocl-icd-opencl-dev"}, {distribution: "rhel", name: "ocl-icd-devel", repository: "CRB"},
		{distribution: "fedora", name: "ocl-icd-devel"}, {distribution: "arch", name: "ocl-icd"}, {distribution: "suse", name: "ocl-icd-devel"},
	}}
	CPUDriver = Package{"PoCL, which runs OpenCL on the CPU", []source{
		{distribution: "debian", name: "pocl-opencl-icd"}, {distribution: "rhel"}, {distribution: "amzn"},
		{distribution: "fedora", name: "pocl"}, {distribution: "arch", name: "pocl"}, {distribution: "suse", name: "pocl"},
	}}
	NVIDIADriver = Package{"NVIDIA's OpenCL driver, in the version of the kernel module", []source{
		{distribution: "ubuntu", name: "libnvidia-compute-BRANCH"}, {distribution: "debian", name: "nvidia-opencl-icd", repository: "non-free"},
		{distribution: "fedora", name: "xorg-x11-drv-nvidia-cuda", repository: "RPM Fusion"}, {distribution: "arch", name: "opencl-nvidia"},
		{distribution: "suse", name: "nvidia-compute-G06", repository: "NVIDIA"},
	}}
	AMDDriver = Package{"an OpenCL driver for AMD GPUs (ROCm or Mesa)", []source{
		{distribution: "debian", name: "mesa-opencl-icd"}, {distribution: "rhel"}, {distribution: "amzn"},
		{distribution: "fedora", name: "rocm-opencl"}, {distribution: "arch", name: "rocm-opencl-runtime"},
	}}
	IntelDriver = Package{"Intel's compute runtime", []source{
		{distribution: "ubuntu", name: "intel-opencl-icd"},
		{distribution: "debian", releases: machine.VersionRange{From: "13", Before: "14"}}, {distribution: "debian", name: "intel-opencl-icd"},
		{distribution: "rhel"}, {distribution: "amzn"}, {distribution: "fedora", name: "intel-compute-runtime"},
		{distribution: "arch", name: "intel-compute-runtime"}, {distribution: "suse", name: "intel-opencl"},
	}}
)

func isDistribution(m *machine.Machine, id string) bool {
	return slices.Contains(m.Distribution, id) || id == "debian" && slices.Contains(m.Distribution, "ubuntu")
}

// Install returns the command that installs a package. Where the distribution's default
// repositories lack it, it returns advice instead.
func Install(m *machine.Machine, p Package) (command, advice string) {
	if isDistribution(m, "nixos") {
		return "", "Add " + p.Description + " to the NixOS configuration; drivers belong in hardware.graphics.extraPackages."
	}
	index := slices.IndexFunc(p.sources, func(s source) bool { return isDistribution(m, s.distribution) && s.releases.Contains(m.Release) })
	branch, _, _ := strings.Cut(m.NVIDIAVersion, ".")
	if index < 0 || p.sources[index].name == "" || branch == "" && strings.Contains(p.sources[index].name, "BRANCH") {
		return "", "Install " + p.Description + "."
	}
	s := p.sources[index]
	if s.repository != "" {
		return "", "Install " + p.Description + ": the package " + s.name + " is in the " + s.repository + " repository."
	}
	return RunAsRoot(installCommands[s.distribution] + " " + text.QuoteWord(strings.ReplaceAll(s.name, "BRANCH", branch))), ""
}

// debianLibraries names the packages, in every current release of Debian and Ubuntu, of libraries that drivers need.
var debianLibraries = map[string]string{
	"libEGL.so.1": "libegl1", "libGL.so.1": "libgl1", "libGLESv1_CM.so.1": "libgles1", "libGLESv2.so.2": "libgles2",
	"libGLX.so.0": "libglx0", "libOpenGL.so.0": "libopengl0", "libX11.so.6": "libx11-6", "libatomic.so.1": "libatomic1",
	"libdrm.so.2": "libdrm2", "libdrm_amdgpu.so.1": "libdrm-amdgpu1", "libexpat.so.1": "libexpat1", "libgbm.so.1": "libgbm1",
	"libgcc_s.so.1": "libgcc-s1", "libgomp.so.1": "libgomp1", "libltdl.so.7": "libltdl7", "libnuma.so.1": "libnuma1",
	"libstdc++.so.6": "libstdc++6", "libtinfo.so.6": "libtinfo6", "libz.so.1": "zlib1g", "libzstd.so.1": "libzstd1",
}

var sonameParts = regexp.MustCompile(`^([\w+.-]*?)(\d?)\.so\.(\d+)`)

// InstallLibrary is Install for the package that has the library soname.
func InstallLibrary(m *machine.Machine, soname string) (command, advice string) {
	quoted := text.QuoteWord(filepath.Base(soname))
	advice = "Install a package that has " + soname
	switch {
	case isDistribution(m, "nixos"):
		return "", "Add the package that has " + soname + " to the driver's RUNPATH, or its lib directory to LD_LIBRARY_PATH."
	case isDistribution(m, "debian"):
		if name := findDebianPackage(m, soname); name != "" {
			return RunAsRoot("apt install " + name), ""
		}
		advice += "; apt-file search " + quoted + " shows whether the distribution has one"
	case isDistribution(m, "fedora"), isDistribution(m, "rhel"):
		advice += "; dnf provides " + quoted + " shows whether the distribution has one"
	case isDistribution(m, "suse"):
		advice += "; zypper search --provides " + quoted + " shows whether the distribution has one"
	case isDistribution(m, "arch"):
		advice += "; pacman -F " + quoted + " shows whether the distribution has one"
	}
	return "", advice + "."
}

// findDebianPackage returns a name that is in debianLibraries or in apt's package lists, or "".
func findDebianPackage(m *machine.Machine, soname string) string {
	if name, isKnown := debianLibraries[soname]; isKnown {
		return name
	}
	parts := sonameParts.FindStringSubmatch(soname)
	if parts == nil || m.Root != "/" {
		return ""
	}
	// Debian's policy derives the name from the soname: libtinfo5, libpcre2-8-0.
	name := strings.ToLower(strings.ReplaceAll(parts[1], "_", "-"))
	if parts[2] != "" {
		name += parts[2] + "-"
	}
	name += parts[3]
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "apt-cache", "pkgnames", "--no-all-names", "--", name).Output()
	if slices.Contains(strings.Fields(string(output)), name) {
		return name
	}
	return ""
}

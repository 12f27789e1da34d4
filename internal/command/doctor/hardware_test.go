//go:build linux

package doctor_test

import (
	"fmt"
	"os"
	"testing"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/testenv"
)

// addGPU puts a card on the PCI bus, held by a kernel module unless that is empty.
func (s *testMachine) addGPU(vendor, module string) {
	device := "sys/bus/pci/devices/0000:" + vendor[2:4] + ":00.0/"
	s.writeFile(device+"vendor", vendor+"\n")
	s.writeFile(device+"device", "0x2330\n")
	s.writeFile(device+"class", "0x030200\n")
	os.Remove(s.getPath(device + "driver"))
	if module != "" {
		s.createLink(device+"driver", "../../drivers/"+module)
	}
}

// addNodes makes files that stand for device nodes. The stub has a device only if it can open them all.
func (s *testMachine) addNodes(names ...string) {
	list := ""
	for _, name := range names {
		s.writeFile("dev/"+name, "")
		list += ":dev/" + name
	}
	s.addVariables("NODES=" + list)
}

// addNVIDIA gives the machine an NVIDIA GPU and its driver, and returns the library.
func (s *testMachine) addNVIDIA(fault string) string {
	s.addGPU("0x10de", "nvidia")
	s.addNodes("nvidiactl", "nvidia0", "nvidia-uvm")
	s.writeFile("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 2024\n")
	return s.createLink("usr/lib/libnvidia-opencl.so.1", s.copyFile("usr/lib/libnvidia-opencl.so.550.54.15", s.buildDriver(fault, "-DVENDOR=0x10de")))
}

func (s *testMachine) addAMD() {
	s.addGPU("0x1002", "amdgpu")
	s.addNodes("kfd", "dri/renderD128")
	s.registerDriver("amdocl64.icd", s.copyFile("opt/rocm/lib/libamdocl64.so", s.buildDriver("", "-DVENDOR=0x1002")))
}

func TestHardwareFaults(t *testing.T) {
	removePath := func(s *testMachine, name string) { testenv.Must(s, os.RemoveAll(s.getPath(name))) }
	sandbox := func(prepare func(*testMachine), words ...string) func(*testMachine) {
		return func(s *testMachine) {
			s.addAMD()
			removePath(s, "dev")
			prepare(s)
			s.assertOnlyFault(diagnosis.Sandbox, words...)
		}
	}
	runCases(t, map[string]func(*testMachine){
		"no nvidia-uvm": func(s *testMachine) {
			s.registerDriver("nvidia.icd", s.addNVIDIA(""))
			s.assertHealthy("")
			removePath(s, "dev/nvidia-uvm")
			s.assertOnlyFault(diagnosis.NodeMissing, "/dev/nvidia-uvm", "nvidia-modprobe -u")
		},
		"no kfd in a container": func(s *testMachine) {
			s.addAMD()
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.writeFile(".dockerenv", "")
			removePath(s, "dev/kfd")
			s.assertOnlyFault(diagnosis.NodeMissing, "--device /dev/kfd")
		},
		"unreadable to all": func(s *testMachine) {
			s.addAMD()
			testenv.Must(s, os.Chmod(s.getPath("dev/kfd"), 0))
			s.assertFixWorks(s.assertOnlyFault(diagnosis.NodeInaccessible, "dev/kfd", "mode 0000"))
		},
		"open to a group": func(s *testMachine) {
			s.addAMD()
			s.writeFile("etc/group", fmt.Sprintf("render:x:%d:\n", os.Getegid()))
			testenv.Must(s, os.Chmod(s.getPath("dev/dri/renderD128"), 0o060))
			s.assertOnlyFault(diagnosis.NodeInaccessible, "renderD128", "usermod -aG render")
		},
		"versions differ": func(s *testMachine) {
			s.registerDriver("nvidia.icd", s.addNVIDIA("no-device"))
			s.writeFile("sys/module/nvidia/version", "535.183.01\n")
			s.assertOnlyFault(diagnosis.VersionMismatch, "535.183.01", "550.54.15", "restart")
			s.copyFile("usr/lib/libnvidia-opencl.so.535.183.01", s.buildDriver("", "-DVENDOR=0x10de"))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.VersionMismatch))
		},
		"nouveau": func(s *testMachine) {
			s.registerDriver("nvidia.icd", s.addNVIDIA("no-device"))
			s.addGPU("0x10de", "nouveau")
			s.assertOnlyFault(diagnosis.KernelDriver, "blacklist nouveau")
			s.addGPU("0x10de", "")
			s.assertOnlyFault(diagnosis.KernelDriver, "modprobe nvidia")
		},
		"no driver for the GPU": func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.writeFile("etc/os-release", "ID=ubuntu\nID_LIKE=debian\n")
			s.writeFile("dev/nvidiactl", "")
			s.writeFile("sys/module/nvidia/version", "550.54.15\n")
			s.assertOnlyFault(diagnosis.DriverNotInstalled, "NVIDIA", "libnvidia-compute-550")
		},
		"rusticl switched off": func(s *testMachine) {
			s.registerDriver("rusticl.icd", testenv.Rusticl.Path(s))
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DeviceHidden, "RUSTICL_ENABLE=llvmpipe"))
		},
		"rusticl for an AMD card": func(s *testMachine) {
			s.addGPU("0x1002", "amdgpu")
			s.addNodes("dri/renderD128")
			s.registerDriver("rusticl.icd", s.copyFile("usr/lib/libRusticlOpenCL.so.1", s.buildDriver("no-device")))
			s.assertOnlyFault(diagnosis.DeviceHidden, "RUSTICL_ENABLE=radeonsi")
		},
		"POCL_DEVICES": func(s *testMachine) {
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.addVariables("POCL_DEVICES=cuda")
			s.assertTriedFixWorks(s.assertOnlyFault(diagnosis.DeviceHidden, "POCL_DEVICES=cuda"))
		},
		"Clover on a server": func(s *testMachine) {
			s.registerDriver("mesa.icd", s.copyFile("usr/lib/libMesaOpenCL.so.1", s.buildDriver("no-device")))
			s.assertOnlyFault(diagnosis.NoDevice, "libMesaOpenCL", "pocl-opencl-icd")
			s.registerDriver("pocl.icd", testenv.PoCL.Path(s))
			s.assertFinding(s.assertHealthy(""), diagnosis.NoDevice)
		},
		"WSL":     sandbox(func(s *testMachine) { s.writeFile("proc/sys/kernel/osrelease", "5.15.153.1-microsoft-standard-WSL2\n") }, "WSL", "/dev/dxg"),
		"Flatpak": sandbox(func(s *testMachine) { s.writeFile(".flatpak-info", "[Application]\nname=org.example.App\n") }, "--device=all org.example.App"),
		"Snap":    sandbox(func(s *testMachine) { s.addVariables("SNAP_NAME=app") }, "snap connect app:opengl"),
	})
}

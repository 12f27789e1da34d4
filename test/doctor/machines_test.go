//go:build linux

package doctor

import (
	"testing"

	"cltap/internal/command/doctor/diagnosis"
)

const (
	noPlatform = ` '-DON_DISCOVERY=return -1001'`
	cpuDriver  = "\ninstall_driver cpu /opt/cpu/libcpu.so CPU -DDEVICE_TYPE=CL_DEVICE_TYPE_CPU\n"
	gpuDriver  = "\ninstall_driver gpu /opt/gpu/libgpu.so GPU\n"
	intelGPU   = "add_gpu 0x8086 0x46a6 i915; add_nodes dri/renderD128\n"
)

func TestVendorFaults(t *testing.T) {
	const intelDriver = intelGPU + `install_driver intel /opt/intel/libigdrcl.so Intel '-DON_DISCOVERY=if (!getenv("OverrideGpuAddressSpace")) return -1001'` + "\n"
	const defectiveLoader = `sed 's/\([^_]\)2\.3\.4/\12.3.3/g' "$CONDA_LOADER" >/stage/loader; install -D /stage/loader /opt/old/libOpenCL.so.1
		export LD_LIBRARY_PATH=/opt/old OCL_ICD_VENDORS=$vendors
		install_driver new /opt/new/libnew.so New '-DFAULT="icd2-setter-crash"'` + gpuDriver
	runScenarios(t, map[string]scenario{
		"NVIDIA after a suspend": {
			setup:  "add_nvidia" + noPlatform + "; write_file /sys/power/suspend_stats/success 3",
			faults: expectOnly(diagnosis.VendorFault), required: []string{"modprobe -r nvidia_uvm", "restart", "3 suspends"},
		},
		"NVIDIA without a suspend": {
			setup: "add_nvidia" + noPlatform, faults: expectOnly(diagnosis.NoDevice), forbidden: []string{"suspend"},
		},
		"NVIDIA after a suspend, without a node": {
			setup:  "add_nvidia" + noPlatform + "; write_file /sys/power/suspend_stats/success 1; rm /dev/nvidia-uvm",
			faults: expectOnly(diagnosis.NodeMissing),
		},
		"Intel on Linux 6.11": {
			setup:  intelDriver + "set_kernel 6.11.0-9-generic" + cpuDriver,
			faults: expectOnly(diagnosis.VendorFault), required: []string{"NEOReadDebugKeys=1", "newer driver"}, isTried: true,
		},
		"Intel on Linux 6.5": {setup: intelDriver + "set_kernel 6.5.0", faults: expectOnly(diagnosis.NoDevice)},
		"Intel, where the workaround does not help": {
			setup:  intelGPU + "set_kernel 6.8.0; install_driver intel /opt/intel/libigdrcl.so Intel" + noPlatform,
			faults: expectOnly(diagnosis.NoDevice),
		},
		"Polaris": {
			setup: `add_gpu 0x1002 0x67df amdgpu; add_nodes kfd dri/renderD128
				install_driver amd /opt/rocm/lib/libamdocl64.so AMD '-DON_DISCOVERY=if (!getenv("ROC_ENABLE_PRE_VEGA")) return -1001'`,
			faults: expectOnly(diagnosis.VendorFault), isTried: true,
		},
		"ocl-icd 2.3.3": {
			setup:  defectiveLoader + "remove_system_loader",
			faults: expectOnly(diagnosis.LoaderDefect), required: []string{"2.3.4"}, forbidden: []string{".disabled"},
		},
		"ocl-icd 2.3.3 beside another loader": {
			setup: defectiveLoader, faults: expectOnly(diagnosis.LoaderDefect), forbidden: []string{".disabled"}, isTried: true,
		},
	})
}

func TestSandboxedMachines(t *testing.T) {
	const wsl = "set_kernel 6.6.36.3-microsoft-standard-WSL2; add_nodes dxg\n"
	const nvidiaEntry = "write_file $vendors/nvidia.icd libnvidia-opencl.so.1\n"
	const container = "touch /.dockerenv; add_gpu 0x10de 0x2684 nvidia\n"
	runScenarios(t, map[string]scenario{
		"WSL": {
			setup:  wsl + nvidiaEntry,
			faults: expectOnly(diagnosis.Sandbox), required: []string{"WSL", "apt install pocl-opencl-icd"}, forbidden: []string{".disabled"},
		},
		"WSL without an entry":  {setup: wsl, faults: expectOnly(diagnosis.Sandbox), required: []string{"pocl-opencl-icd"}},
		"WSL with a CPU driver": {setup: wsl + nvidiaEntry + cpuDriver, required: []string{"WSL"}},
		"WSL with a CRLF entry": {
			setup: wsl + cpuDriver + `sed -i 's/$/\r/' $vendors/cpu.icd`, faults: expectOnly(diagnosis.FileSkipped), isTried: true,
		},
		"container without the GPU": {
			setup:  container,
			faults: expectOnly(diagnosis.NodeMissing), required: []string{"--gpus all", "pocl-opencl-icd"}, forbidden: []string{"nvidia-opencl-icd"},
		},
		"container without the GPU, with an entry": {
			setup: container + nvidiaEntry, faults: expectOnly(diagnosis.NodeMissing), required: []string{"--gpus all"},
		},
		"container with a CPU driver": {
			setup: container + cpuDriver, required: []string{"--gpus all"}, forbidden: []string{"nvidia-opencl-icd"},
		},
		"container without an AMD GPU": {
			setup:  "touch /run/.containerenv; add_gpu 0x1002 0x744c amdgpu",
			faults: expectOnly(diagnosis.NodeMissing), required: []string{"--device /dev/kfd --device /dev/dri"},
		},
		"container with the nodes only": {
			setup:  container + nvidiaEntry + "add_nodes nvidiactl nvidia0 nvidia-uvm",
			faults: expectOnly(diagnosis.LibraryNotFound), required: []string{"NVIDIA_DRIVER_CAPABILITIES"}, forbidden: []string{"apt install"},
		},
	})
}

func TestDependencies(t *testing.T) {
	needs := func(soname string) string {
		return "build_library /stage/absent/" + soname + " ''; install_driver a /opt/a/liba.so A /stage/absent/" + soname + `
			rm -f /stage/absent/* "$system_libraries"/` + soname + "*; ldconfig\n"
	}
	runScenarios(t, map[string]scenario{
		"a package with another name": {
			setup: needs("libGLESv2.so.2"), faults: expectOnly(diagnosis.DependencyMissing), required: []string{"libGLESv2.so.2", "apt install libgles2\n"},
		},
		"no package": {setup: needs("libGAL.so.6"), faults: expectOnly(diagnosis.DependencyMissing), forbidden: []string{"apt install"}},
		"another distribution": {
			setup:  needs("libGLESv2.so.2") + "write_file /etc/os-release ID=void",
			faults: expectOnly(diagnosis.DependencyMissing), forbidden: []string{"apt", "dnf"},
		},
		"a truncated driver": {
			setup:  cpuDriver + gpuDriver + "truncate -s 5000 /opt/gpu/libgpu.so",
			faults: expectOnly(diagnosis.LibraryBroken), required: []string{"libgpu.so is truncated"}, isTried: true,
		},
		"a truncated dependency": {
			setup:  "build_library /opt/a/libb.so ''; install_driver a /opt/a/liba.so A /opt/a/libb.so -Wl,-rpath,/opt/a; truncate -s 300 /opt/a/libb.so",
			faults: expectOnly(diagnosis.LibraryBroken), required: []string{"libb.so is truncated"},
		},
		"a truncated loader": {
			setup:  gpuDriver + "copy_loader /opt/l/libOpenCL.so.1 $vendors; truncate -s 20000 /opt/l/*; export LD_LIBRARY_PATH=/opt/l",
			faults: expectOnly(diagnosis.LoaderBroken), required: []string{"truncated"}, isTried: true,
		},
	})
}

func TestRegistration(t *testing.T) {
	const elsewhere = gpuDriver + "mkdir /opt/vendors; mv $vendors/gpu.icd /opt/vendors\n"
	runScenarios(t, map[string]scenario{
		"a list whose second directory has the files": {
			setup:  elsewhere + "export OCL_ICD_VENDORS=$vendors:/opt/vendors",
			faults: expectOnly(diagnosis.VariableMisused), required: []string{"export OCL_ICD_VENDORS=/opt/vendors/\n"}, isTried: true,
		},
		"a list whose directories both have files": {
			setup:  elsewhere + cpuDriver + "export OCL_ICD_VENDORS=$vendors:/opt/vendors",
			faults: expectOnly(diagnosis.VariableMisused), required: []string{"cpu.icd /opt/vendors/gpu.icd"}, isTried: true,
		},
		"an entry that only root may read": {
			setup: "add_nvidia; chmod 600 $vendors/nvidia.icd", wrapper: "run_unprivileged",
			faults: expectOnly(diagnosis.FileSkipped), required: []string{"sudo chmod a+rX"},
		},
		"a directory that only root may list": {
			setup: "add_nvidia; chmod 700 $vendors", wrapper: "run_unprivileged", faults: expectOnly(diagnosis.DirectoryUnreadable),
		},
		"an unregistered driver, without root": {
			setup: "add_nvidia; rm $vendors/nvidia.icd" + cpuDriver, wrapper: "run_unprivileged",
			faults: expectOnly(diagnosis.DriverUnregistered), forbidden: []string{"sudo"}, isTried: true,
		},
		"a crashing driver, without root": {
			setup: cpuDriver + `install_driver bad /opt/libbad.so Bad '-DFAULT="crash-in-devices"'`, wrapper: "run_unprivileged",
			faults: expectOnly(diagnosis.DriverCrash), forbidden: []string{"sudo"}, isTried: true,
		},
	})
}

func TestLoaderBisection(t *testing.T) {
	const reentrant = cpuDriver + `install -D "$LAYERLESS_LOADER" /opt/sdk/libOpenCL.so.1; export LD_LIBRARY_PATH=/opt/sdk
		install_driver sdk /opt/sdk/libsdk.so SDK /opt/sdk/libOpenCL.so.1 \
			'-DON_DISCOVERY=static int depth; if (depth++ == 0) clGetPlatformIDs(0, NULL, &(cl_uint){0})'
	`
	runScenarios(t, map[string]scenario{
		"a driver that re-enters the loader": {
			setup: reentrant, arguments: "--timeout 5s",
			faults: expectOnly(diagnosis.DriverHang), required: []string{"libsdk.so", "re-enter", "LD_PRELOAD"}, forbidden: []string{"libcpu.so"}, isTried: true,
		},
		"the same in a program": {
			setup: reentrant + "build_program app /opt/sdk/libOpenCL.so.1", arguments: "--timeout 5s -- ./app",
			faults: expectOnly(diagnosis.DriverHang), required: []string{"libsdk.so"},
		},
	})
}

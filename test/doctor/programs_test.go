//go:build linux

package doctor

import (
	"testing"

	"cltap/internal/command/doctor/diagnosis"
)

const program = "build_program app -lOpenCL\n"

func TestProgramLoaders(t *testing.T) {
	const packages = "/stage/env/lib/python3.13/site-packages"
	runScenarios(t, map[string]scenario{
		"a driver named like a loader": {
			setup: program + "install_driver a $system_libraries/libOpenCL_acme.so Acme -DDIRECT", arguments: "-- ./app", forbidden: []string{"Fix", "Note"},
		},
		"a loader with another default directory": {
			setup: gpuDriver + `copy_loader /opt/cluster/libOpenCL.so.1 /opt/OpenCL/vendors; build_program app -lOpenCL -Wl,-rpath,/opt/cluster
				remove_system_loader`,
			wrapper: "run_unprivileged", arguments: "-- ./app",
			faults: expectOnly(diagnosis.DriverUnregistered), required: []string{"export OCL_ICD_VENDORS=/etc/OpenCL/vendors/"}, isTried: true,
		},
		"an RPATH to a loader that lists nothing": {
			setup: gpuDriver + `build_library /opt/sdk/libOpenCL.so.1 'char *names[] = {"/etc/OpenCL/vendors", "OCL_ICD_VENDORS"};
					int clGetPlatformIDs(void) { return -1001; }'
				build_program app /opt/sdk/libOpenCL.so.1 -Wl,--disable-new-dtags,-rpath,/opt/sdk`,
			arguments: "-- ./app", faults: expectOnly(diagnosis.LoaderShadowed), required: []string{"RPATH", "LD_PRELOAD"}, isTried: true,
		},
		"a wheel's loader and driver": {
			setup: `libraries=` + packages + `/compute.libs; mkdir -p $libraries
				sed 's/libOpenCL\.so\.1/libCL-1f2e.so./' "$SYSTEM_LOADER" >$libraries/libCL-1f2e.so.
				build_driver ` + packages + `/compute/.libs/libcpu.so CPU; write_file ` + packages + `/compute/.libs/cpu.icd ` + packages + `/compute/.libs/libcpu.so
				build_program app $libraries/libCL-1f2e.so. -Wl,-rpath,$libraries; remove_system_loader`,
			arguments: "-- ./app", faults: expectOnly(diagnosis.DriverUnregistered), required: []string{"compute/.libs/cpu.icd", "OCL_ICD_VENDORS"}, isTried: true,
		},
		"no loader": {setup: program + gpuDriver + "remove_system_loader", arguments: "-- ./app", faults: expectOnly(diagnosis.NoLoader)},
		"a cleared environment": {
			setup:     program + gpuDriver + "mkdir /opt/vendors; mv $vendors/gpu.icd /opt/vendors; export OCL_ICD_VENDORS=/opt/vendors",
			arguments: "-- env -i ./app", faults: expectOnly(diagnosis.NothingRegistered), required: []string{"OCL_ICD_VENDORS=/opt/vendors"},
		},
	})
}

func TestDirectLinking(t *testing.T) {
	const build = "build_program app /opt/libmali.so -Wl,-rpath,/opt\n"
	wrongCauses := []string{"install", "LD_PRELOAD", ".icd"}
	runScenarios(t, map[string]scenario{
		"working": {
			setup:     "build_driver /opt/libmali.so Mali -DDIRECT; " + build + "remove_system_loader",
			arguments: "-- ./app", required: []string{"libmali.so directly"}, forbidden: wrongCauses,
		},
		"beside a faulty entry": {
			setup:     "build_driver /opt/libmali.so Mali -DDIRECT; " + build + gpuDriver + "write_file $vendors/old.icd /absent.so",
			arguments: "-- ./app", forbidden: wrongCauses,
		},
		"without a platform": {
			setup:     "build_driver /opt/libmali.so Mali -DDIRECT" + noPlatform + "; " + build + gpuDriver,
			arguments: "-- ./app", faults: expectOnly(diagnosis.NoDevice), required: []string{"libmali.so"}, forbidden: wrongCauses,
		},
		"preloaded": {
			setup:     "build_driver /opt/libsimulator.so Simulator -DDIRECT; " + program,
			arguments: "-- env LD_PRELOAD=/opt/libsimulator.so ./app", required: []string{"libsimulator.so directly"},
		},
	})
}

func TestProgramLibraries(t *testing.T) {
	const store = `write_file /etc/os-release ID=nixos; build_library /nix/store/1-runtime/lib/libruntime.so.6 ''
		install_driver a /nix/store/2-driver/lib/liba.so A /nix/store/1-runtime/lib/libruntime.so.6
		build_program own -lOpenCL /nix/store/1-runtime/lib/libruntime.so.6 -Wl,-rpath,/nix/store/1-runtime/lib
	` + program
	const copies = `build_library /opt/new/libruntime.so.6 'int get_new(void) { return 0; }'
		install_driver a /opt/new/liba.so A /opt/new/libruntime.so.6 -Wl,-rpath,/opt/new '-DON_DISCOVERY=int get_new(void); get_new()'
		build_library /opt/old/libruntime.so.6 'int get_old(void) { return 0; }'
	`
	failsInProgram := func(statement string) string {
		return cpuDriver + program + `install_driver a /opt/liba.so A -D_GNU_SOURCE -include errno.h \
			'-DON_DISCOVERY=if (strcmp(program_invocation_short_name, "app") == 0) ` + statement + "'"
	}
	runScenarios(t, map[string]scenario{
		"NixOS": {
			setup: store, arguments: "-- ./app",
			faults: expectOnly(diagnosis.DependencyMissing), required: []string{"libruntime.so.6", "already loaded"}, forbidden: []string{"apt"}, isTried: true,
		},
		"NixOS, with a program that has the library": {setup: store, arguments: "-- ./own", required: []string{"works here only because"}},
		"an old copy of a library": {
			setup: copies + "build_program app -lOpenCL /opt/old/libruntime.so.6 -Wl,-rpath,/opt/old", arguments: "-- ./app",
			faults:   expectOnly(diagnosis.LibraryIncompatible),
			required: []string{"/opt/old/libruntime.so.6", "/opt/new/libruntime.so.6", "get_new"}, isTried: true,
		},
		"an old copy that the program needs": {
			setup: copies + `echo 'int get_old(void), (*function)(void) = get_old;' >use.c
				build_program app use.c -lOpenCL /opt/old/libruntime.so.6 -Wl,-rpath,/opt/old`,
			arguments: "-- ./app", faults: expectOnly(diagnosis.LibraryIncompatible), forbidden: []string{"LD_PRELOAD"},
		},
		"a crash with a plugin": {
			setup: cpuDriver + `install_driver a /opt/liba.so A '-DON_DISCOVERY=if (dlopen("libplugin.so", RTLD_NOW | RTLD_NOLOAD)) abort()'
				build_library /opt/libplugin.so ''; build_program app -lOpenCL /opt/libplugin.so -Wl,-rpath,/opt`,
			arguments: "-- ./app", faults: expectOnly(diagnosis.DriverCrash),
			required:  []string{"SIGABRT during clGetPlatformIDs, in the driver /opt/liba.so", "first loads the program's /opt/libplugin.so"},
			forbidden: []string{".disabled"},
		},
		"an exit in one program": {
			setup: failsInProgram("exit(0)"), arguments: "-- ./app", faults: expectOnly(diagnosis.DriverExit), required: []string{"liba.so", "not known"},
		},
		"a hang in one program": {
			setup: failsInProgram("pause()"), arguments: "--timeout 5s -- ./app", faults: expectOnly(diagnosis.DriverHang), required: []string{"liba.so"},
		},
		"-1001 in one program": {
			setup: failsInProgram("return -1001") + "; rm $vendors/cpu.icd", arguments: "-- ./app", faults: expectOnly(diagnosis.LoaderDisagrees),
		},
	})
}

func TestProgramNamespaces(t *testing.T) {
	confine := func(options, commands string) string {
		return "-- unshare --mount " + options + " sh -c '" + commands + "; exec ./app'"
	}
	const hideDriver = "mount -t tmpfs empty /opt/gpu"
	runScenarios(t, map[string]scenario{
		"a snap": {
			setup: program + gpuDriver, arguments: confine("", hideDriver+"; export SNAP_NAME=viewer"),
			faults: expectOnly(diagnosis.Sandbox), required: []string{"snap viewer", "libgpu.so is absent", "unconfined"}, forbidden: []string{".disabled", "apt"},
		},
		"a Flatpak with its own /tmp, /etc/OpenCL and PID namespace": {
			setup: program + gpuDriver,
			arguments: confine("--pid --fork", "mount -t proc proc /proc; mount -t tmpfs empty /tmp; mount -t tmpfs empty /etc/OpenCL; "+
				"echo name=org.example.Viewer >/.flatpak-info"),
			faults: expectOnly(diagnosis.Sandbox), required: []string{"Flatpak org.example.Viewer", "gpu.icd is absent"},
		},
		"no device nodes": {
			setup:     program + `add_nvidia '-DON_DISCOVERY=if (access("/dev/nvidia-uvm", R_OK)) return -1001'`,
			arguments: confine("", "mount -t tmpfs empty /dev; touch /dev/null"),
			faults:    expectOnly(diagnosis.Sandbox), required: []string{"/dev/nvidia-uvm"}, forbidden: []string{"modprobe"},
		},
		"a namespace that hides nothing": {setup: program + gpuDriver, arguments: confine("", "true"), forbidden: []string{"Note"}},
		"a driver only in the namespace": {
			setup: program + "build_driver /opt/liba.so A", arguments: confine("", "mount -t tmpfs empty /etc/OpenCL/vendors; echo /opt/liba.so >/etc/OpenCL/vendors/a.icd"),
		},
		"another user": {
			setup: program + gpuDriver + "chmod 600 $vendors/gpu.icd", arguments: "-- setpriv --reuid 65534 --regid 65534 --clear-groups ./app",
			faults: expectOnly(diagnosis.FileSkipped), required: []string{"user 65534"},
		},
	})
}

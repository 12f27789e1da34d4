//go:build linux

package doctor_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

// installedDriver is one of the drivers of a healthy machine.
type installedDriver struct{ name, entry, library string }

// faultInjectors each add a fault that can be repaired without installing anything.
var faultInjectors = map[string]func(*testMachine, installedDriver){
	"CRLF":            func(s *testMachine, d installedDriver) { testenv.Write(s, d.entry, d.library+"\r\n") },
	"byte order mark": func(s *testMachine, d installedDriver) { testenv.Write(s, d.entry, "\ufeff"+d.library+"\n") },
	"quotes":          func(s *testMachine, d installedDriver) { testenv.Write(s, d.entry, `"`+d.library+`"`) },
	"extension":       func(s *testMachine, d installedDriver) { testenv.Must(s, os.Rename(d.entry, d.entry+".txt")) },
	"entry mode":      func(s *testMachine, d installedDriver) { testenv.Must(s, os.Chmod(d.entry, 0)) },
	"library mode":    func(s *testMachine, d installedDriver) { testenv.Must(s, os.Chmod(d.library, 0)) },
	"upgraded library": func(s *testMachine, d installedDriver) {
		testenv.Must(s, os.Rename(d.library, strings.TrimSuffix(d.library, "1")+"2"))
	},
	"duplicate entry": func(s *testMachine, d installedDriver) { s.registerDriver("copy-"+d.name+".icd", d.library) },
	"stale entry":     func(s *testMachine, d installedDriver) { s.registerDriver("old-"+d.name+".icd", "/absent/libold.so") },
	"crashing driver": func(s *testMachine, _ installedDriver) { s.registerDriver("crash.icd", s.buildDriver("crash")) },
	"exiting driver":  func(s *testMachine, _ installedDriver) { s.registerDriver("exit.icd", s.buildDriver("exit")) },
	"truncated driver": func(s *testMachine, _ installedDriver) {
		library := s.copyFile("opt/libtruncated.so", s.buildDriver(""))
		testenv.Must(s, os.Truncate(library, 5000))
		s.registerDriver("truncated.icd", library)
	},
	"crashing layer": func(s *testMachine, _ installedDriver) {
		s.addVariables("OPENCL_LAYERS=" + s.buildDriver("", "-DLAYER"))
	},
	"absent directory": func(s *testMachine, _ installedDriver) { s.addVariables("OCL_ICD_VENDORS=/absent") },
	"directory list": func(s *testMachine, _ installedDriver) {
		s.addVariables("OCL_ICD_VENDORS=" + s.getPath("usr") + ":" + s.vendors)
	},
	"shadowing loader": func(s *testMachine, _ installedDriver) {
		s.addVariables("LD_LIBRARY_PATH=" + filepath.Dir(s.createWheelLoader("app/libOpenCL.so.1")))
	},
}

func TestOfferedFixesRestorePlatforms(t *testing.T) {
	const seedCount, maxRoundCount = 40, 4
	tests := map[string]func(*testMachine){}
	for seed := range uint64(seedCount) {
		tests[fmt.Sprint("seed ", seed)] = func(s *testMachine) {
			random := rand.New(rand.NewPCG(seed, 0))
			if random.IntN(3) == 0 {
				s.useLoader(testenv.Layerless)
			}
			var drivers []installedDriver
			for _, name := range []string{"first", "second"} {
				library := s.copyFile("opt/lib"+name+".so.1", s.buildDriver(name))
				drivers = append(drivers, installedDriver{name, s.registerDriver(name+".icd", library), library})
			}
			names := slices.Sorted(maps.Keys(faultInjectors))
			for index := range 1 + random.IntN(2) {
				name := names[random.IntN(len(names))]
				s.Log("injected:", name)
				faultInjectors[name](s, drivers[index])
			}

			// One fault can hide another, so the fixes are applied in rounds. Each round's variables stay set.
			var variableCommands string
			report := s.runDoctor("")
			for round := 0; !report.Healthy && round < maxRoundCount; round++ {
				script := variableCommands
				for _, fault := range report.ListFaults() {
					for command := range strings.Lines(fault.Fix + "\n") {
						if script += command; strings.HasPrefix(command, "export ") || strings.HasPrefix(command, "unset ") {
							variableCommands += command
						}
					}
				}
				report = s.runDoctor(script)
			}
			actual, expected := slices.Sorted(slices.Values(report.System.Result.ListNames())), []string{"Stub first", "Stub second"}
			if !report.Healthy || !slices.Equal(actual, expected) {
				s.Errorf("healthy is %t and the platforms are %q, expected %q", report.Healthy, actual, expected)
			}
		}
	}
	runCases(t, tests)
}

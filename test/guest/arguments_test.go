package guest

import (
	"strings"
	"testing"

	"cltap/internal/testenv"
)

func TestContextCallbacksGetTheirArguments(t *testing.T) {
	stub := testenv.StubDriver(t, "ARM")
	for name, c := range map[string]struct {
		driver   testenv.Driver
		scenario string
		output   string // shows that the callback ran with the program's user_data
		function string
	}{
		"Oclgrind":      {testenv.Oclgrind, "notices", "=program_data", "clCreateBuffer"},
		"private_info":  {stub, "notices", "private_info=other size=13 user_data=program_data", "clCreateBuffer"},
		"cl_arm_printf": {stub, "kernel-printf", "complete=1 user_data=program_data", "clEnqueueNDRangeKernel"},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDriver(t, c.driver, func(t *testing.T, setup testenv.Setup) {
				const contextCount = 4
				result := unharmed(t, setup, buildScenario(t, "arguments", c.scenario)...).Succeeded(t)
				if !strings.Contains(result.Stdout, c.output) {
					t.Errorf("the output lacks %q: %v", c.output, result)
				}
				wantCalls(t, result, c.function, contextCount)
			})
		})
	}
}

// test/mock has the same check for every function, on a mock driver.
func TestRefusedArgumentsAreNotRead(t *testing.T) {
	for scenario, function := range map[string]string{
		"empty-binary":        "clCreateProgramWithBinary",
		"unreadable-pointers": "clEnqueueFillBuffer",
	} {
		t.Run(scenario, func(t *testing.T) {
			runOnDriver(t, testenv.PoCL, func(t *testing.T, setup testenv.Setup) {
				result := unharmed(t, setup, buildScenario(t, "arguments", scenario)...).Succeeded(t)
				refusalCount := strings.Count(result.Stdout, function+" -")
				if refusalCount == 0 {
					t.Fatalf("the driver refused no call of %s: %v", function, result)
				}
				wantCalls(t, result, function, refusalCount)
			})
		})
	}
}

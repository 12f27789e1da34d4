package testenv

import (
	"fmt"
	"path/filepath"
	"testing"
)

// StubDeviceName is the CL_DEVICE_NAME of the stub driver's device.
const StubDeviceName = "stub device"

// StubDriver builds testdata/stub_driver.c, a driver that starts no thread and compiles nothing.
// suffix is its platform's CL_PLATFORM_ICD_SUFFIX_KHR.
func StubDriver(t testing.TB, suffix string) Driver {
	t.Helper()
	source := filepath.Join(Root(t), "internal", "testenv", "testdata", "stub_driver.c")
	return DriverAt(Compile(t, source, "-shared", "-Wno-unused-parameter", fmt.Sprintf("-DSTUB_SUFFIX=%q", suffix)))
}

package trace

import "testing"

func TestExitKindsOfBothSystems(t *testing.T) {
	for exit, expected := range map[Exit]ExitKind{
		{Status: 1}:                      ExitNormal,
		{Status: 139, Signal: "SIGSEGV"}: ExitFault,
		{Status: 134, Signal: "SIGABRT"}: ExitAbort,
		{Status: 130, Signal: "SIGINT"}:  ExitRequested,
		{Status: 137, Signal: "SIGKILL"}: ExitOtherSignal,
		MakeWindowsExit(300):             ExitNormal,
		MakeWindowsExit(0xFFFFFFFF):      ExitNormal,
		MakeWindowsExit(0xC0000005):      ExitFault,
		MakeWindowsExit(0xC0000409):      ExitAbort,
		MakeWindowsExit(0xC000013A):      ExitRequested,
		MakeWindowsExit(0xC0000420):      ExitOtherSignal,
	} {
		if kind := exit.GetKind(); kind != expected {
			t.Errorf("%+v has kind %d, expected %d", exit, kind, expected)
		}
	}
	if exit := MakeWindowsExit(0xFFFFFFFF); exit.Status != -1 {
		t.Errorf("exit(-1) has status %d", exit.Status)
	}
}

package install

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func TestDescriptorsOfTypicalDirectories(t *testing.T) {
	const (
		// Authenticated users may add a directory to the system drive's root, and then change what lies below it.
		systemRoot   = "O:SYD:(A;OICI;FA;;;BA)(A;OICI;FA;;;SY)(A;OICI;0x1200a9;;;BU)(A;OICIIO;0x1301bf;;;AU)(A;;0x4;;;AU)"
		belowRoot    = "O:BAD:(A;OICIID;FA;;;BA)(A;OICIID;0x1200a9;;;BU)(A;ID;0x1301bf;;;AU)"
		programFiles = "O:BAD:(A;;FA;;;SY)(A;;FA;;;BA)(A;;0x1200a9;;;BU)(A;OICIIO;GA;;;CO)"
		addsFiles    = "O:SYD:(A;;FA;;;SY)(A;CI;0x116;;;BU)"
	)
	for _, test := range []struct {
		descriptor string
		rights     windows.ACCESS_MASK
		expected   string
	}{
		{systemRoot, ancestorRights, "<nil>"},
		{programFiles, contentRights, "<nil>"},
		{addsFiles, ancestorRights, "<nil>"},
		{addsFiles, contentRights, "can be changed by "},
		{belowRoot, ancestorRights, "can be changed by "},
		{"O:BUD:(A;;FA;;;SY)", ancestorRights, "belongs to "},
		{"O:SY", ancestorRights, "has no access control"},
	} {
		descriptor, err := windows.SecurityDescriptorFromString(test.descriptor)
		if err != nil {
			t.Fatal(err)
		}
		if actual := fmt.Sprint(checkDescriptor(descriptor, test.rights, systemAccounts)); !strings.HasPrefix(actual, test.expected) {
			t.Errorf("%s with rights %#x: %s, expected %s", test.descriptor, test.rights, actual, test.expected)
		}
	}
}

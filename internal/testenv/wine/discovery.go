package wine

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"cltap/internal/testenv"
)

// The registry keys that take part in discovery.
const (
	VendorsKey      = `HKEY_LOCAL_MACHINE\SOFTWARE\Khronos\OpenCL\Vendors`
	Vendors32Key    = `HKEY_LOCAL_MACHINE\SOFTWARE\WOW6432Node\Khronos\OpenCL\Vendors`
	UserVendorsKey  = `HKEY_CURRENT_USER\SOFTWARE\Khronos\OpenCL\Vendors`
	LayersKey       = `HKEY_LOCAL_MACHINE\SOFTWARE\Khronos\OpenCL\Layers`
	ClassKey        = `HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet\Control\Class`
	SystemMockKey   = `HKEY_LOCAL_MACHINE\SOFTWARE\SystemMock`
	displayClass    = "{4d36e968-e325-11ce-bfc1-08002be10318}"
	componentClass  = "{5c4c3332-344d-483c-8739-259e934c9cc8}"
	maxDeviceNumber = 8
)

func findTestData(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), "internal", "testenv", "wine", "testdata", name)
}

// BuildDiscoveryDriver returns the host's path of a DLL that is both a driver and a layer. The path of a copy selects
// its platform's name and its faults, as testdata/discovery_driver.c describes.
func BuildDiscoveryDriver(t testing.TB, flags ...string) string {
	t.Helper()
	return Compile(t, findTestData(t, "discovery_driver.c"), append([]string{"-shared", "-Wno-unused-parameter"}, flags...)...)
}

// BuildPlatformLister returns the host's path of a program that imports OpenCL.dll and prints "platform NAME" for
// each platform, or else "status N".
func BuildPlatformLister(t testing.TB) string {
	t.Helper()
	return Compile(t, findTestData(t, "list_platforms.c"), BuildTestLoader(t))
}

// A RegistryValue is a value to import. Data is in the syntax of a .reg file.
type RegistryValue struct{ Key, Name, Data string }

// FormatDWORD returns the Data of a REG_DWORD.
func FormatDWORD(number uint32) string { return fmt.Sprintf("dword:%08x", number) }

// FormatString returns the Data of a REG_SZ.
func FormatString(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// FormatMultiString returns the Data of a REG_MULTI_SZ.
func FormatMultiString(texts ...string) string {
	return formatHex(7, strings.Join(texts, "\x00")+"\x00\x00")
}

// FormatExpandString returns the Data of a REG_EXPAND_SZ.
func FormatExpandString(text string) string { return formatHex(2, text+"\x00") }

func formatHex(valueType int, text string) string {
	return fmt.Sprintf("hex(%d):", valueType) + strings.ReplaceAll(fmt.Sprintf("% x", encodeUTF16(text)), " ", ",")
}

func encodeUTF16(text string) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}
	return encoded
}

// A Device is a display adapter of the system mock, or with a Parent a software component.
type Device struct {
	Number           int // from 1, without gaps
	Parent           int
	ID, Description  string
	Problem          uint32 // a CM_PROB_ code
	IsInKernelList   bool   // the graphics kernel lists it too
	DriverNameData   string // of OpenCLDriverName, if not empty
	DriverName32Data string // of OpenCLDriverNameWow
}

func (d Device) getSubkey() string {
	class := displayClass
	if d.Parent != 0 {
		class = componentClass
	}
	return fmt.Sprintf(`%s\%04d`, class, 100+d.Number)
}

// GetSoftwareKey returns the key that holds the device's OpenCLDriverName.
func (d Device) GetSoftwareKey() string { return ClassKey + `\` + d.getSubkey() }

// ListValues returns the registry values that describe the device.
func (d Device) ListValues() []RegistryValue {
	key := fmt.Sprintf(`%s\%d`, SystemMockKey, d.Number)
	values := []RegistryValue{
		{key, "Id", FormatString(d.ID)},
		{key, "Description", FormatString(d.Description)},
		{key, "Driver", FormatString(d.getSubkey())},
		{key, "Parent", FormatDWORD(uint32(d.Parent))},
		{key, "Problem", FormatDWORD(d.Problem)},
		{d.GetSoftwareKey(), "DriverDesc", FormatString(d.Description)},
	}
	if d.IsInKernelList {
		values = append(values, RegistryValue{key, "KernelKey", FormatString(d.getSubkey())})
	}
	if d.DriverNameData != "" {
		values = append(values, RegistryValue{d.GetSoftwareKey(), "OpenCLDriverName", d.DriverNameData})
	}
	if d.DriverName32Data != "" {
		values = append(values, RegistryValue{d.GetSoftwareKey(), "OpenCLDriverNameWow", d.DriverName32Data})
	}
	return values
}

// ReplaceDiscoveryValues deletes every registration of a driver, layer or mock device, and then sets the values.
func (p *Prefix) ReplaceDiscoveryValues(t testing.TB, values ...RegistryValue) {
	t.Helper()
	staleKeys := []string{VendorsKey, Vendors32Key, UserVendorsKey, LayersKey, SystemMockKey}
	for number := 1; number <= maxDeviceNumber; number++ {
		staleKeys = append(staleKeys, Device{Number: number}.GetSoftwareKey(), Device{Number: number, Parent: 1}.GetSoftwareKey())
	}
	content := "\uFEFFWindows Registry Editor Version 5.00\r\n"
	for _, key := range staleKeys {
		content += "[-" + key + "]\r\n"
	}
	for _, value := range values {
		content += fmt.Sprintf("[%s]\r\n%s=%s\r\n", value.Key, FormatString(value.Name), value.Data)
	}
	file := testenv.Write(t, filepath.Join(t.TempDir(), "values.reg"), string(encodeUTF16(content)))
	p.Run(t, "reg", "import", ToWindowsPath(file)).Succeeded(t)
}

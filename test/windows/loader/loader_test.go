//go:build wine

// Package loader checks that the test loader follows the discovery rules. With CLTAP_TEST_WINDOWS_LOADER it checks
// that another loader follows the same rules.
package loader

import (
	"os"
	"slices"
	"strings"
	"testing"

	"cltap/internal/testenv/wine"
)

func formatPath(name string) string { return `C:\drivers\` + name + ".dll" }

func registerVendor(name, data string) wine.RegistryValue {
	return wine.RegistryValue{Key: wine.VendorsKey, Name: formatPath(name), Data: data}
}

func registerLayer(name string, priority uint32) wine.RegistryValue {
	return wine.RegistryValue{Key: wine.LayersKey, Name: formatPath(name), Data: wine.FormatDWORD(priority)}
}

func TestDiscovery(t *testing.T) {
	prefix := wine.NewPrefix(t)
	prefix.InstallLoader(t)
	prefix.InstallSystemMock(t)
	for _, name := range []string{"a", "b", "c", "d@icd2", "e@no-suffix", "f@no-platform"} {
		prefix.CopyFile(t, wine.BuildDiscoveryDriver(t), formatPath(name))
	}
	prefix.CopyFile(t, wine.BuildDiscoveryDriver(t), `C:\package\x64\OpenCLOn12.dll`)
	program := wine.BuildPlatformLister(t)

	enabled := wine.FormatDWORD(0)
	formatName := func(name string) string { return wine.FormatString(formatPath(name)) }
	type values = []wine.RegistryValue
	type scenario struct {
		name     string
		values   values
		env      []string
		expected string
	}
	layers := values{registerVendor("a", enabled), registerLayer("b", 2), registerLayer("c", 1)}
	layerEvents := "initialize c, initialize b, initialize a, call a, call b, call c, platform a"
	scenarios := []scenario{
		{name: "no driver", expected: "status -1001"},
		{
			name: "Vendors key",
			values: values{
				registerVendor("a", wine.FormatDWORD(1)), registerVendor("b", wine.FormatString("0")),
				registerVendor("c", enabled), registerVendor("e@no-suffix", enabled),
				registerVendor("f@no-platform", enabled), registerVendor("missing", enabled),
				{Key: wine.Vendors32Key, Name: formatPath("a"), Data: enabled},
				{Key: wine.UserVendorsKey, Name: formatPath("b"), Data: enabled},
			},
			expected: "platform c",
		},
		{
			name:     "data over four bytes ends the enumeration",
			values:   values{registerVendor("a", enabled), registerVendor("b", wine.FormatString("enabled")), registerVendor("c", enabled)},
			expected: "platform a",
		},
		{
			name:     "variables are ignored at high integrity",
			values:   values{registerVendor("a", enabled)},
			env:      []string{"OCL_ICD_FILENAMES=" + formatPath("b"), "OPENCL_LAYERS=" + formatPath("c")},
			expected: "platform a",
		},
		{
			name: "order of the sources, without duplicates",
			values: slices.Concat(
				values{registerVendor("a", enabled), registerVendor("c", enabled)},
				values{{Key: wine.SystemMockKey, Name: "MappingLayers", Data: wine.FormatString(`C:\package`)}},
				wine.Device{Number: 1, ID: `PCI\1`, DriverNameData: formatName("b")}.ListValues()),
			env:      []string{wine.MediumIntegrity, "OCL_ICD_FILENAMES=" + formatPath("c")},
			expected: "platform c, platform b, platform OpenCLOn12, platform a",
		},
		{
			name: "the graphics kernel comes first and ignores a pending restart",
			values: slices.Concat(
				wine.Device{Number: 1, ID: `PCI\1`, DriverNameData: formatName("a")}.ListValues(),
				wine.Device{Number: 2, ID: `PCI\2`, DriverNameData: formatName("b"), Problem: 14}.ListValues(),
				wine.Device{
					Number: 3, ID: `PCI\3`, DriverNameData: wine.FormatMultiString(formatPath("c")), Problem: 14, IsInKernelList: true,
				}.ListValues()),
			expected: "platform c, platform a",
		},
		{
			name: "the first software component with a string",
			values: slices.Concat(
				wine.Device{Number: 1, ID: `PCI\1`, DriverNameData: wine.FormatExpandString(formatPath("a"))}.ListValues(),
				wine.Device{Number: 2, Parent: 1, ID: `SWD\2`}.ListValues(),
				wine.Device{Number: 3, Parent: 1, ID: `SWD\3`, DriverNameData: wine.FormatMultiString(formatPath("b"), formatPath("a"))}.ListValues(),
				wine.Device{Number: 4, Parent: 1, ID: `SWD\4`, DriverNameData: formatName("c")}.ListValues()),
			expected: "platform b",
		},
		{
			name: "clInitLayer", values: layers, expected: layerEvents,
			env: []string{wine.MediumIntegrity, "OPENCL_LAYERS=" + formatPath("a"), "OCL_ICD_FORCE_LEGACY_TERMINATION=1"},
		},
	}
	content, err := os.ReadFile(wine.FindLoader(t))
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(content), "clDeinitLayer") {
		scenarios = append(scenarios, scenario{
			name: "clInitLayerWithProperties and clDeinitLayer", values: layers,
			env:      []string{wine.MediumIntegrity, "OPENCL_LAYERS=" + formatPath("a")},
			expected: layerEvents + ", deinitialize a, deinitialize b, deinitialize c",
		}, scenario{name: "cl_khr_icd 2.0", values: values{registerVendor("d@icd2", enabled)}, expected: "platform d@icd2"})
	}

	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			prefix.ReplaceDiscoveryValues(t, scenario.values...)
			prefix.Env = scenario.env
			result := prefix.Run(t, program)
			if actual := strings.ReplaceAll(strings.TrimSpace(result.Stdout), "\r\n", ", "); actual != scenario.expected {
				t.Errorf("the output is %q, expected %q: %v", actual, scenario.expected, result)
			}
		})
	}
}

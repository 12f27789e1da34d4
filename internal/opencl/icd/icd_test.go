//go:build linux

package icd

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestIdentifyImages(t *testing.T) {
	for image, want := range map[string]Loader{
		"clGetPlatformIDs\x00": {Kind: Direct, IgnoresVendors: true},
		"\x00/my env/etc/OpenCL/vendors\x00\x00OCL_ICD_VENDORS\x00OPENCL_LAYERS\x00OCL Icd free software": {
			Kind: OCLICD, Layers: true, DefaultDir: "/my env/etc/OpenCL/vendors"},
		"\x00/etc/OpenCL/vendors\x00OCL_ICD_VENDORS\x00OCL_ICD_FILENAMES\x00OPENCL_LAYERS\x00": {
			Kind: Khronos, Layers: true, Filenames: true, DefaultDir: SystemDir},
		"\x00/etc/OpenCL/vendors/\x00OCL_ICD_VENDORS\x00OCL_ICD_FILENAMES\x00": {
			Kind: CUDA, Filenames: true, NeedsSlash: true, DefaultDir: SystemDir + "/"},
		"\x00OCL_ICD_VENDORS\x00clIcdSetPlatformDispatchDataKHR\x00cl_khr_icd_unloadable\x00": {
			Kind: Khronos, ICD2: true, ChecksUnloadable: true, DefaultDir: SystemDir},
		"\x00OCL_ICD_VENDORS\x00clIcdSetPlatformDispatchDataKHR\x00cl_khr_icd_unloadable\x00OCL Icd free software": {
			Kind: OCLICD, ICD2: true, DefaultDir: SystemDir},
	} {
		if got := identify("", []byte(image)); got != want {
			t.Errorf("%q: got %+v, want %+v", image, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for content, want := range map[string][2]Flaw{ // under ocl-icd, and under Khronos
		"libx.so":             {"", ""},
		"libx.so\n":           {"", ""},
		"libx.so\x00\n":       {"", ""},
		"libx.so\n\n":         {"", ExtraLines},
		"libx.so\nliby.so\n":  {"", ExtraLines},
		"\nlibx.so\n":         {ExtraLines, ExtraLines},
		"# mine\nlibx.so\n":   {ExtraLines, ExtraLines},
		"libx.so\r\n":         {CRLF, CRLF},
		"\xef\xbb\xbflibx.so": {BOM, BOM},
		"libx.so \n":          {Space, Space},
		"\tlibx.so\n":         {Space, Space},
		"\"libx.so\"\n":       {Quotes, Quotes},
		"\xff\xfel\x00i\x00b\x00x\x00.\x00s\x00o\x00": {UTF16, UTF16},
	} {
		for i, kind := range []Kind{OCLICD, Khronos} {
			if got := (Loader{Kind: kind}).parse(content); got.Flaw != want[i] || got.Library != "libx.so" {
				t.Errorf("%s reads %q as %+v, want flaw %q", kind, content, got, want[i])
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\xef\xbb\xbf 'libx.so'\r\n\r\n")
	f.Add("\x7fELF\x02\x01\x01\x00")
	f.Fuzz(func(t *testing.T, content string) {
		identify("", []byte(content))
		entry := Loader{Kind: Khronos}.parse(content)
		if entry.Skip == "" && (entry.Library == "" || !strings.HasPrefix(content, entry.Library)) {
			t.Errorf("%q is accepted as %q", content, entry.Library)
		}
	})
}

func TestVariables(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a.icd": "liba.so\n", "README": "Drivers register here.\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	ocl := Loader{Kind: OCLICD, DefaultDir: dir}
	khronos := Loader{Kind: Khronos, Filenames: true, DefaultDir: dir}
	cuda := Loader{Kind: CUDA, Filenames: true, NeedsSlash: true, DefaultDir: dir + "/"}
	for _, c := range []struct {
		loader            Loader
		name, value, want string
	}{
		{ocl, EnvVendors, "", "liba.so"},
		{ocl, EnvVendors, "a.icd", "liba.so"},
		{ocl, EnvVendors, dir + "/a.icd", "liba.so"},
		{ocl, EnvVendors, "b.icd", "missing"},
		{ocl, EnvVendors, "libb.so", "libb.so"},
		{ocl, EnvVendorPath, dir + "/none", ""},
		{ocl, EnvFilenames, "libb.so", "liba.so"},
		{khronos, EnvVendors, "", ""},
		{khronos, EnvVendors, dir + "/a.icd", ""},
		{khronos, EnvFilenames, "libb.so:liba.so:", "libb.so liba.so duplicate"},
		{cuda, EnvVendors, dir, "no-slash"},
		{cuda, EnvVendors, dir + "/", "liba.so"},
	} {
		var got []string
		for _, entry := range c.loader.List(func(name string) (string, bool) {
			if name == c.name {
				return c.value, true
			}
			return "", false
		}).Entries {
			if entry.Skip != "" {
				entry.Library = string(entry.Flaw)
			}
			got = append(got, entry.Library)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s with %s=%s: got %q, want %q", c.loader.Kind, c.name, c.value, got, c.want)
		}
	}
}

func TestLoadPoCL(t *testing.T) {
	runtime.LockOSThread()
	library := Loader{Kind: OCLICD}.ReadFile(SystemDir + "/pocl.icd").Library
	for _, kind := range []Kind{OCLICD, Khronos} {
		vendor, err := Load(library, Loader{Kind: kind})
		if err != nil {
			t.Fatal(err)
		}
		if p := vendor.Platforms[0]; p.Suffix != "POCL" || p.Name != "Portable Computing Language" {
			t.Errorf("got %+v", p)
		}
		if handle, ok := Resident(library); !ok || handle != vendor.Handle {
			t.Errorf("Resident gives %#x, and Load %#x", handle, vendor.Handle)
		}
	}
	for library, rule := range map[string]Rule{"libabsent.so": RuleOpen, "libm.so.6": RuleAddress} {
		var broken *Error
		if _, err := Load(library, Loader{Kind: OCLICD}); !errors.As(err, &broken) || broken.Rule != rule {
			t.Errorf("%s: got %v, want rule %s", library, err, rule)
		}
	}
}

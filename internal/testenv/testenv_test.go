package testenv

import (
	"strings"
	"testing"

	"cltap/internal/opencl/icd"
)

func TestLayerlessLoader(t *testing.T) {
	loader, err := icd.Identify(Layerless.Path(t))
	if err != nil || loader.Layers || !loader.Filenames || !loader.NeedsSlash {
		t.Errorf("got %+v, %v", loader, err)
	}
	storm := Example(t, "callstorm")
	Setup{Loader: Layerless}.Run(t, storm, "launch", "3").Succeeded(t)
	Setup{Loader: Layerless, Drivers: []Driver{}, Env: []string{"OCL_ICD_FILENAMES=" + PoCL.Path(t)}}.Run(t, storm, "info", "1").Succeeded(t)

	p := Setup{Loader: Layerless}.Command(t, storm, "info", "1")
	p.Setenv("OCL_ICD_VENDORS=" + strings.TrimSuffix(p.Vendors, "/"))
	if result := p.Finish(t); !strings.Contains(result.Stderr, "-1001") {
		t.Errorf("without the slash: %v", result)
	}
}

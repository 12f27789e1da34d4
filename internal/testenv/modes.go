package testenv

import "testing"

// AttachMode is a Setup in which the library records, with a name for a subtest.
type AttachMode struct {
	Name string
	Setup
}

// AttachModes lists each configuration in which the library can record.
func AttachModes() []AttachMode {
	return []AttachMode{
		{"proxy", Setup{Attach: Proxy, Loader: SystemLoader}},
		{"beside", Setup{Attach: Beside, Loader: SystemLoader}},
		{"layer", Setup{Attach: Layer, Loader: SystemLoader}},
		{"table", Setup{Attach: Beside, Loader: Layerless}},
	}
}

// RunInAttachModes runs test as a parallel subtest for each of AttachModes.
func RunInAttachModes(t *testing.T, test func(*testing.T, Setup)) {
	for _, mode := range AttachModes() {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			test(t, mode.Setup)
		})
	}
}

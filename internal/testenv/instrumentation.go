package testenv

import (
	"testing"

	"cltap/internal/config"
	"cltap/internal/tools/buildlib"
)

// InstrumentedCltap is the path of cltap, with the library and the instrumentation in their places.
func InstrumentedCltap(t testing.TB) string {
	t.Helper()
	product(t, "lib/"+config.InstrumentationName, func(next string) error {
		return buildlib.BuildInstrumentation(buildlib.Options{Out: next})
	})
	return Cltap(t)
}

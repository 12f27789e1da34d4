package launch

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"cltap/internal/config"
	"cltap/trace"
)

// PrepareInstrumented is Prepare for a run that loads the instrumentation, with features such as config.FeatureGuards.
func PrepareInstrumented(command []string, env Environ, features []string) (*Run, error) {
	env, err := EnableInstrumentation(env, features)
	if err != nil {
		return nil, err
	}
	// Device times would include the instrumentation's commands.
	env = env.With(config.EnvDeviceTime, "off")
	if slices.Contains(features, config.FeatureSources) {
		env = env.With(config.EnvTraceLimit, "0") // A size limit would retire evidence.
	}
	return Prepare(command, DisableBinaryCaches(env))
}

// EnableInstrumentation returns an environment in which the library loads the instrumentation.
func EnableInstrumentation(env Environ, features []string) (Environ, error) {
	library, err := config.Library()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(config.GetInstrumentationPath(library)); err != nil {
		return nil, fmt.Errorf("cannot find the instrumentation, which belongs beside %s: %w", config.LibraryName, err)
	}
	return env.With(config.EnvInstrument, strings.Join(features, ",")), nil
}

// DisableBinaryCaches makes pyopencl and OpenCV give the driver source. From their caches they give it binaries.
func DisableBinaryCaches(env Environ) Environ {
	return env.With("PYOPENCL_NO_CACHE", "1").With("OPENCV_OPENCL_CACHE_ENABLE", "false")
}

// ListTraces returns the traces that the run's processes have begun. It may be called during Execute.
func (r *Run) ListTraces() []string {
	paths, _ := trace.Find(r.Dir)
	return slices.DeleteFunc(paths, func(path string) bool {
		reader, err := trace.Open(path)
		if err != nil {
			return true
		}
		defer reader.Close()
		return reader.Process.Run != r.ID
	})
}

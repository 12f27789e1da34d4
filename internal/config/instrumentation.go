package config

// InstrumentationName is the file name of the library that libcltap.so loads for cltap check and cltap capture.
const InstrumentationName = "libcltap-instrument.so"

// EnvInstrument is set by cltap check and cltap capture, to a list of features between commas. It is no setting of the user's.
const EnvInstrument = "CLTAP_INSTRUMENT"

// EnvCaptureSession is set by cltap capture, to the directory of its socket. It is no setting of the user's.
const EnvCaptureSession = "CLTAP_CAPTURE_SESSION"

// The features of the instrumentation.
const (
	FeatureGuards     = "guards"      // guard bytes around buffers and SVM allocations
	FeatureContents   = "contents"    // snapshots of each launch's memory
	FeatureHostMemory = "host-memory" // copies of the sources of non-blocking transfers
	FeatureSources    = "sources"     // the source of each program, which the features above need
	FeatureCapture    = "capture"     // reports to cltap capture
)

// GetInstrumentationPath returns the path of the instrumentation that belongs to a libcltap.so.
func GetInstrumentationPath(library string) string {
	return sibling(library, "lib", InstrumentationName)
}

// ParseSize parses a flag's size in bytes, in the units of the settings.
func ParseSize(value string) (byteCount int64, err error) {
	err = size(&byteCount, value)
	return byteCount, err
}

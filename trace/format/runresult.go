package format

// ExtensionRunResult is the type of an OpExtension record that cltap run appends. It holds a trace.RunResult as JSON.
const ExtensionRunResult = 64

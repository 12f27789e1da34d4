package config

// PreloadDirectory is the directory beside libcltap.so that holds the library for LD_PRELOAD. Only Linux has it.
const PreloadDirectory = "cltap"

// GetPreloadName returns the file name of the preloaded library for a value of the dynamic linker's $PLATFORM.
func GetPreloadName(platform string) string { return "preload-" + platform + ".so" }

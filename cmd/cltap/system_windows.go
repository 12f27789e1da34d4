package main

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// moveCommand is the shell's command that moves a directory.
const moveCommand = "move"

// isBrokenPipe reports whether the reader of standard output has exited, which deserves no message.
func isBrokenPipe(err error) bool {
	pathError, isPathError := errors.AsType[*fs.PathError](err)
	return isPathError && pathError.Path == os.Stdout.Name() && (errors.Is(err, windows.ERROR_BROKEN_PIPE) ||
		errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED))
}

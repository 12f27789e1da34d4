package progress

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapeSequences reports whether the console now interprets them. One that does not would print them as text.
func enableEscapeSequences(console *os.File) bool {
	handle := windows.Handle(console.Fd())
	var mode uint32
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

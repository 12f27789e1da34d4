package trace

import (
	"fmt"

	"cltap/internal/sys/sharedfile"
)

// linuxErrorMessages has the errors with which the growth of a format 1 file fails in practice.
var linuxErrorMessages = map[uint32]string{
	2: "no such file or directory", 5: "input/output error", 12: "cannot allocate memory", 13: "permission denied",
	24: "too many open files", 27: "file too large", 28: "no space left on device", 30: "read-only file system",
	122: "disk quota exceeded",
}

// describeLinuxErrno returns the message for an errno of format 1.
func describeLinuxErrno(errno uint32) string {
	if message, isKnown := linuxErrorMessages[errno]; isKnown {
		return message
	}
	return fmt.Sprintf("Linux errno %d", errno)
}

// isBeingWritten reports whether the traced process still holds its lock on the file.
func (f *file) isBeingWritten() bool { return sharedfile.IsLocked(f.File) }

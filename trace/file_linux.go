package trace

import (
	"bytes"
	"encoding/hex"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"cltap/internal/sys/sharedfile"
)

// describeLinuxErrno returns the message for an errno of format 1.
func describeLinuxErrno(errno uint32) string { return unix.Errno(errno).Error() }

// isBeingWritten reports whether the traced process still has the file. Its mapping keeps a lock
// alive, which shows from any container. On overlayfs a mapping keeps none, but shows in /proc.
func (f *file) isBeingWritten() bool {
	if sharedfile.IsLocked(f.File) || f.hasWindowsLock() {
		return true
	}
	maps, _ := os.ReadFile("/proc/" + strconv.Itoa(int(f.header.PID)) + "/maps")
	return bytes.Contains(maps, []byte(hex.EncodeToString(f.header.ID[:4])+Extension))
}

// hasWindowsLock reports whether a Windows process has the file, through Wine or a network share.
func (f *file) hasWindowsLock() bool {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: sharedfile.LockOffset, Len: 1}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

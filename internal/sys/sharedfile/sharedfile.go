// Package sharedfile opens and locks files that several processes use at once. On every system an open file may be
// renamed or removed, a lock restricts no read or write, and closing the file releases its lock.
package sharedfile

import "os"

// LockOffset is the position of the one byte that a lock covers on Windows.
const LockOffset = 1 << 62

// TryLock takes an exclusive lock without waiting. It reports false only if another open file holds a lock:
// on a file system without locks, as on some clusters, it succeeds.
func TryLock(file *os.File) bool { return !hasConflict(file, true) }

// IsLocked reports whether another open file holds an exclusive lock. It briefly takes a shared one.
func IsLocked(file *os.File) bool {
	if hasConflict(file, false) {
		return true
	}
	unlock(file)
	return false
}

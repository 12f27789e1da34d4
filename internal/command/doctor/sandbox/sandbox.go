//go:build linux

// Package sandbox runs the current executable with the file system and the user of another process.
//
// The child is confined with chroot to the other process's root directory. Path lookups from that
// directory follow the mounts of its namespace, so setns and its privileges are not needed: a user
// other than root gets the right to chroot from a new user namespace.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Root is a process's root directory. It keeps the mount namespace alive after the process exits.
type Root struct {
	directory, namespace *os.File
}

// GetRootID returns a value that is equal for two processes with the same root directory and
// mounts. procDirectory is /proc/PID.
func GetRootID(procDirectory string) string {
	namespace, _ := os.Readlink(procDirectory + "/ns/mnt")
	var stat unix.Stat_t
	_ = unix.Stat(procDirectory+"/root/", &stat) // OpenRoot reports the error
	return fmt.Sprint(namespace, stat.Dev, stat.Ino)
}

// OpenRoot opens the root directory of the process whose directory in /proc is procDirectory.
func OpenRoot(procDirectory string) (*Root, error) {
	namespace, err := os.Open(procDirectory + "/ns/mnt")
	if err != nil {
		return nil, err
	}
	directory, err := os.OpenFile(procDirectory+"/root", unix.O_PATH, 0)
	if err != nil {
		namespace.Close()
		return nil, err
	}
	return &Root{directory, namespace}, nil
}

// Close releases the namespace.
func (r *Root) Close() error { return errors.Join(r.directory.Close(), r.namespace.Close()) }

// hostProc is the host's /proc in a process that Run started, and nil in any other. A sandbox may
// have no /proc, or one for another PID namespace, so the executable is reached through this one.
var hostProc *os.File

const relativeExecutable = "self/exe"

// Run runs the current executable with the arguments and streams of command. root and credential
// are nil to keep this process's own. The child must call Enter.
func Run(command *exec.Cmd, root *Root, credential *syscall.Credential) error {
	proc, err := os.Open("/proc")
	if err != nil {
		return err
	}
	defer proc.Close()
	attributes := &syscall.SysProcAttr{Credential: credential, Pdeathsig: syscall.SIGKILL}
	if root != nil {
		attributes.Chroot = fmt.Sprint("/proc/self/fd/", root.directory.Fd())
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	}
	command.Path, command.SysProcAttr = relativeExecutable, attributes
	return runInDirectory(command, proc)
}

// Enter changes to a working directory inside the sandbox, in a process that Run started.
func Enter(directory string) (err error) {
	if hostProc, err = os.Open("."); err != nil {
		return err
	}
	if os.Chdir(directory) != nil {
		return os.Chdir("/")
	}
	return nil
}

// GetExecutable returns the path of the current executable for a command that RunSelf runs.
func GetExecutable() string {
	if hostProc != nil {
		return relativeExecutable
	}
	return "/proc/self/exe"
}

// RunSelf runs a command whose path is GetExecutable. The child must set its own working directory.
func RunSelf(command *exec.Cmd) error {
	if hostProc == nil {
		return command.Run()
	}
	return runInDirectory(command, hostProc)
}

// runInDirectory runs command from a thread that has its own working directory.
func runInDirectory(command *exec.Cmd, directory *os.File) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			err = unix.Fchdir(int(directory.Fd()))
		}
		if err == nil {
			err = command.Run()
		}
		result <- err
	}()
	return <-result
}

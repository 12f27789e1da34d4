//go:build linux

// Package fix writes the shell commands that the doctor offers, for this user and this distribution.
package fix

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cltap/internal/text"
)

// RunAsRoot returns command, with sudo for a user other than root.
func RunAsRoot(command string) string {
	if os.Geteuid() == 0 {
		return command
	}
	return "sudo " + command
}

func findExistingAncestor(path string) string {
	for unix.Access(path, unix.F_OK) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

// checkWritable returns why this user may not write path, or create it.
func checkWritable(path string) error {
	return unix.Access(findExistingAncestor(path), unix.W_OK)
}

// isReadOnly reports whether path is on a file system that not even root can change.
func isReadOnly(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(findExistingAncestor(path), &stat) == nil && stat.Flags&unix.ST_RDONLY != 0
}

// CanWrite reports whether this user may write path, directly or as a member of an administrators' group.
func CanWrite(path string) bool {
	if isReadOnly(path) {
		return false
	}
	if checkWritable(path) == nil || os.Geteuid() == 0 {
		return true
	}
	groups, _ := os.Getgroups()
	_, err := exec.LookPath("sudo")
	return err == nil && slices.ContainsFunc(groups, func(id int) bool {
		group, err := user.LookupGroupId(strconv.Itoa(id))
		return err == nil && slices.Contains([]string{"sudo", "wheel", "admin"}, group.Name)
	})
}

func runWithAccess(path, command string) string {
	if checkWritable(path) != nil {
		return RunAsRoot(command)
	}
	return command
}

// ChangeMode returns a chmod command.
func ChangeMode(mode, path string) string {
	command := "chmod " + mode + " " + text.QuotePath(path)
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return RunAsRoot(command)
	}
	return command
}

// MakeReadable returns the command that lets everyone read path, or search the directory that blocks it.
func MakeReadable(path string) string {
	for directory := filepath.Dir(path); directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if unix.Access(directory, unix.F_OK) == nil && unix.Access(directory, unix.X_OK) != nil {
			return ChangeMode("a+rx", directory)
		}
	}
	return ChangeMode("a+rX", path)
}

// MoveFile returns an mv command.
func MoveFile(source, destination string) string {
	return runWithAccess(filepath.Dir(source), "mv "+text.QuotePath(source)+" "+text.QuotePath(destination))
}

// ReplaceWithLink returns the command that replaces path with a link to target, and keeps a backup.
func ReplaceWithLink(path, target string) string {
	return runWithAccess(filepath.Dir(path), "ln -sfb "+text.QuotePath(target)+" "+text.QuotePath(path))
}

// WriteLine returns the commands that make line the content of a file.
func WriteLine(path, line string) string {
	command := "printf '%s\\n' " + text.QuoteWord(line)
	if checkWritable(path) != nil && os.Geteuid() != 0 {
		command += " | sudo tee " + text.QuotePath(path)
	} else {
		command += " > " + text.QuotePath(path)
	}
	directory := filepath.Dir(path)
	if _, err := os.Stat(directory); errors.Is(err, os.ErrNotExist) {
		return Join(runWithAccess(directory, "mkdir -p "+text.QuotePath(directory)), command)
	}
	return command
}

// CopyFiles returns a command that creates directory with copies of files. It does nothing if the
// directory exists, so several fixes can start with it.
func CopyFiles(files []string, directory string) string {
	quoted := text.QuotePath(directory)
	if len(files) == 0 {
		return "mkdir -p " + quoted
	}
	command := "test -d " + quoted + " || install -D -m 644 -t " + quoted
	for _, file := range files {
		command += " " + text.QuotePath(file)
	}
	return command
}

// FindUnusedPath returns a path for a new file, so that no fix overwrites an existing one.
func FindUnusedPath(directory, stem, extension string) string {
	path := filepath.Join(directory, stem+extension)
	for number := 2; ; number++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = filepath.Join(directory, fmt.Sprint(stem, number, extension))
	}
}

// SetVariable returns an export command, or an unset command for an empty value.
func SetVariable(name, value string) string {
	if value == "" {
		return "unset " + name
	}
	return "export " + name + "=" + text.QuoteWord(value)
}

// Join returns the commands that are not empty, one per line and without repetitions.
func Join(commands ...string) string {
	var lines []string
	for _, command := range commands {
		for line := range strings.SplitSeq(command, "\n") {
			if line != "" && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// RemoveFile returns the command that removes a file which an earlier command has created for this user.
func RemoveFile(path string) string { return "rm -f " + text.QuotePath(path) }

// WriteUserFile is WriteLine in a directory that an earlier command has created for this user.
func WriteUserFile(path, line string) string {
	return "printf '%s\\n' " + text.QuoteWord(line) + " > " + text.QuotePath(path)
}

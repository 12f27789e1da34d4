package install

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"

	"cltap/internal/config"
)

// The rights with which a user could substitute another file.
const (
	fileDeleteChild = 0x40
	controlRights   = windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_ALL
	ancestorRights  = controlRights | fileDeleteChild | windows.DELETE
	// On a directory, FILE_WRITE_DATA is the right to add a file, such as a DLL that cltap.exe would load.
	contentRights = ancestorRights | windows.FILE_WRITE_DATA | windows.GENERIC_WRITE
)

// systemAccounts has SYSTEM, Administrators, TrustedInstaller, and OWNER RIGHTS, which stands for the checked owner.
var systemAccounts = []string{
	"S-1-5-18", "S-1-5-32-544", "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464", "S-1-3-4",
}

// checkPermissions refuses a library or exporter that another user can replace, since that user could then run code
// as everyone who uses OpenCL. library has no link in its path. This user is trusted, as one who can edit the registry.
func checkPermissions(library string) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	trustedAccounts := append(slices.Clone(systemAccounts), user.User.Sid.String())
	directory := filepath.Dir(library)
	err = errors.Join(
		checkFile(library, contentRights, trustedAccounts),
		checkFile(config.Command(library), contentRights, trustedAccounts))
	for rights := windows.ACCESS_MASK(contentRights); err == nil; rights = ancestorRights {
		parent := filepath.Dir(directory)
		if parent == directory {
			err = checkFile(directory, rights&^windows.DELETE, trustedAccounts) // Nobody can delete a root.
			break
		}
		err, directory = checkFile(directory, rights, trustedAccounts), parent
	}
	if err != nil {
		return fmt.Errorf("not installed, because another user could replace %s: %w\n"+
			"Put cltap where only administrators can write, such as under Program Files", library, err)
	}
	return nil
}

// checkFile fails if an untrusted account owns a file or directory, or is granted one of the rights.
func checkFile(path string, rights windows.ACCESS_MASK, trustedAccounts []string) error {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return &fs.PathError{Op: "read the permissions of", Path: path, Err: err}
	}
	if err := checkDescriptor(descriptor, rights, trustedAccounts); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}

// checkDescriptor ignores entries that deny access, and so errs toward refusal. Its error is a predicate.
func checkDescriptor(descriptor *windows.SECURITY_DESCRIPTOR, rights windows.ACCESS_MASK, trustedAccounts []string) error {
	owner, _, ownerError := descriptor.Owner()
	entries, _, entriesError := descriptor.DACL()
	if ownerError != nil || entriesError != nil || owner == nil || entries == nil {
		return errors.New("has no access control")
	}
	if !slices.Contains(trustedAccounts, owner.String()) {
		return errors.New("belongs to " + describeAccount(owner))
	}
	for index := range uint32(entries.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(entries, index, &entry); err != nil {
			return fmt.Errorf("has an unreadable access control entry: %w", err)
		}
		if entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 {
			continue
		}
		account := (*windows.SID)(unsafe.Pointer(&entry.SidStart))
		if entry.Mask&rights != 0 && !slices.Contains(trustedAccounts, account.String()) {
			return errors.New("can be changed by " + describeAccount(account))
		}
	}
	return nil
}

func describeAccount(account *windows.SID) string {
	if name, _, _, err := account.LookupAccount(""); err == nil {
		return name
	}
	return account.String()
}

package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cltap/internal/opencl/icd"
	"cltap/layer"
)

// platform is a vendor's platform.
type platform struct {
	icd.Platform
	vendor          *icd.Vendor
	isAheadOfLoader bool         // the library loaded its vendor before the loader did
	route           *layer.Route // behind its proxy, if it has one
}

// vendorSet is what came of loading lists of drivers.
type vendorSet struct {
	platforms      []*platform
	libraryHandles []uintptr
	hasOtherDriver bool // a driver other than this library is listed, whether or not it works
	hasOtherFile   bool // the vendors directory has another .icd file
	hasOwnFile     bool // this library is listed there
}

// loaderProgress says how far the loader has come through a list of drivers.
type loaderProgress int

const (
	loaderUnaware loaderProgress = iota // the list is not the loader's
	loaderAtThisLibrary
	loaderFinished
)

// loadEntries loads drivers as the loader would, and adds a note for each. Those that the loader has been through
// already are inspected as they are.
func (s *vendorSet) loadEntries(loader icd.Loader, entries []icd.Entry, progress loaderProgress) {
	isAheadOfLoader := progress == loaderUnaware
	for _, entry := range entries {
		load := vendorLoad{startTime: layer.GetTime(), file: entry.File, library: entry.Library}
		isFile := entry.File != icd.EnvFilenames
		vendor, err := loadEntry(loader, entry, isAheadOfLoader)
		if errors.Is(err, icd.ErrSelf) {
			isAheadOfLoader = progress != loaderFinished
			s.hasOwnFile = s.hasOwnFile || isFile
			continue
		}
		if err == nil && loader.Kind != icd.OCLICD && slices.Contains(s.libraryHandles, vendor.Handle) {
			continue // Only ocl-icd lists a library twice.
		}
		if isAheadOfLoader {
			load.duration = layer.GetTime() - load.startTime
		}
		isDriver := entry.Skip == ""
		s.hasOtherDriver = s.hasOtherDriver || isDriver
		s.hasOtherFile = s.hasOtherFile || isFile && (isDriver || strings.EqualFold(filepath.Ext(entry.File), ".icd"))
		if err != nil {
			load.errorText = err.Error()
		} else {
			load.platformCount = len(vendor.Platforms)
			s.addVendor(vendor, isAheadOfLoader)
		}
		addVendorNote(load)
	}
}

func (s *vendorSet) addVendor(vendor *icd.Vendor, isAheadOfLoader bool) {
	s.libraryHandles = append(s.libraryHandles, vendor.Handle)
	for _, p := range vendor.Platforms {
		s.platforms = append(s.platforms, &platform{Platform: p, vendor: vendor, isAheadOfLoader: isAheadOfLoader})
	}
}

func loadEntry(loader icd.Loader, entry icd.Entry, isAheadOfLoader bool) (*icd.Vendor, error) {
	if entry.Flaw == icd.Duplicate { // cltap run names this library too, and layer.icd still counts.
		if handle, isResident := icd.Resident(entry.Library); isResident && icd.IsSelf(handle) {
			return nil, icd.ErrSelf
		}
	}
	if entry.Skip != "" {
		return nil, errors.New(entry.Skip)
	}
	// Loaders other than ocl-icd close a driver that they have no use for. Few survive a second load.
	if !isAheadOfLoader && loader.Kind != icd.OCLICD {
		if _, isResident := icd.Resident(entry.Library); !isResident {
			return nil, errors.New("the loader could not load it, or found no platform in it")
		}
	}
	return icd.Load(entry.Library, loader)
}

// listHiddenEntries lists the drivers that the library stands in for: those of CLTAP_VENDORS, or of the loader's
// default directory.
func listHiddenEntries(loader icd.Loader) []icd.Entry {
	source := settings.Vendors
	if source == "" {
		return listEntriesAt(loader, "")
	}
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return listEntriesAt(loader, strings.TrimSuffix(source, "/")+"/")
	}
	// Only ocl-icd's rules let the variable name a file or a library.
	asOCLICD := loader
	asOCLICD.Kind = icd.OCLICD
	named := slices.DeleteFunc(listEntriesAt(loader, ""), func(e icd.Entry) bool { return e.File != icd.EnvFilenames })
	return append(named, listEntriesAt(asOCLICD, source)...)
}

// listEntriesAt lists what the loader would read with source as its OCL_ICD_VENDORS, and CLTAP_FILENAMES as its
// OCL_ICD_FILENAMES.
func listEntriesAt(loader icd.Loader, source string) []icd.Entry {
	loader.IgnoresVendors = false
	return loader.Entries(func(name string) string {
		switch {
		case name == icd.EnvVendors:
			return source
		case name == icd.EnvFilenames:
			return settings.Filenames
		case name == icd.EnvVendorPath && getVariable(icd.EnvVendors) == "":
			return "" // It is what led the loader to this library.
		}
		return getVariable(name)
	})
}

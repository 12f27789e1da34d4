package main

import (
	"cmp"
	"slices"

	"github.com/ebitengine/purego"

	"cltap/internal/config"
	"cltap/internal/opencl/icd"
	"cltap/internal/text/escape"
	"cltap/layer"
)

// attachment is the library's relation to one loader. A process can hold several loaders.
type attachment struct {
	loader     icd.Loader
	loaderBase uintptr

	offeredHandles []uintptr // the platforms that the loader gets from this library
	tracedLister   uintptr   // the intercepted function that lists them, if they are proxies
	hasProxies     bool      // so a layer would record each call a second time
	hasPlaceholder bool      // as the loader's only platform
}

var (
	attachments      = map[uintptr]*attachment{} // by loaderBase
	offeredPlatforms = map[uintptr]*platform{}   // by the handle that the loader has
	// proxyRoutes is keyed by the driver's platform, so that two loaders get the same proxy for it.
	proxyRoutes = map[uintptr]*layer.Route{}
)

func getAttachment(loaderPath string, loaderBase uintptr) (a *attachment, isKnown bool) {
	startTracing()
	if a, isKnown = attachments[loaderBase]; isKnown {
		return a, true
	}
	icd.Resident(loaderPath)              // keeps it loaded: routes lead into it, and its address identifies it
	loader, _ := icd.Identify(loaderPath) // What cannot be read is treated as no loader.
	loader.AssumeICD = getVariable(icd.EnvAssumeICD) != ""
	a = &attachment{loader: loader, loaderBase: loaderBase}
	attachments[loaderBase] = a
	return a, false
}

// attachAsDriver answers a loader that has found layer.icd. As its only driver, the library offers proxies for the
// real ones. Beside others it offers nothing, and records on their own handles.
func (a *attachment) attachAsDriver() {
	if a.loader.Kind == "" || a.loader.Kind == icd.Direct {
		return
	}
	var vendors vendorSet
	vendors.loadEntries(a.loader, a.listEntries(), loaderAtThisLibrary)
	restoreListItem(icd.EnvFilenames)
	hasOtherDrivers, listedCount := vendors.hasOtherDriver, len(vendors.platforms)
	if vendors.hasOwnFile && !vendors.hasOtherFile && a.mayHideVendors() {
		vendors.loadEntries(a.loader, listHiddenEntries(a.loader), loaderUnaware)
	}
	hidden := vendors.platforms[listedCount:]
	prefersLayer := len(hidden) == 0 && a.loader.Layers // which sees the program's own -1001
	if isTracing && !hasOtherDrivers && settings.Mode != config.ModeInPlace && !prefersLayer {
		a.offerProxies(hidden)
		return
	}
	for _, p := range hidden {
		a.offerPlatform(p.ID, p, p.vendor.GetExtensionFunctionAddress)
	}
	a.attachInPlace(vendors.platforms)
}

// attachInPlace asks to be loaded as a layer, and otherwise patches the platforms' dispatch tables.
func (a *attachment) attachInPlace(platforms []*platform) {
	isOCLICD := a.loader.Kind == icd.OCLICD
	needsPlaceholder := isOCLICD && len(platforms) == 0
	// Untraced, ocl-icd still needs the layer's replace_extension_lookup.
	needsLayer := isTracing || isOCLICD && !needsPlaceholder
	switch {
	case needsLayer && a.loader.Layers && requestLayer(a.loaderBase):
		if needsPlaceholder {
			a.offeredHandles, a.hasPlaceholder = []uintptr{getPlaceholderPlatform()}, true
		}
	case isTracing:
		a.patchTables(platforms)
	}
}

// attachAsLayer returns the route that the loader's calls are to take, or nil if they are not to be intercepted.
func (a *attachment) attachAsLayer(next *[layer.SlotCount]uintptr, wasDriver bool) *layer.Route {
	restoreListItem(icd.EnvLayers)
	if !isTracing || a.hasProxies {
		return nil
	}
	if !wasDriver {
		new(vendorSet).loadEntries(a.loader, a.listEntries(), loaderFinished)
	}
	if a.hasPlaceholder {
		next[layer.SlotGetPlatformIDs] = getEmptyPlatformLister()
	}
	addAttachNote("layer", a.loader.Path)
	return a.addRoute(layer.AttachLayer, next[:], a.loader.Path)
}

// addRoute warns, and returns nil, if no route is left for the platform or the loader of that name.
func (a *attachment) addRoute(mode layer.AttachMode, next []uintptr, name string) *layer.Route {
	route := layer.NewRoute(mode, a.loaderBase, addInstrumentation(mode, next))
	if route == nil {
		layer.LogWarning("not tracing "+escape.Line(name), "the process has too many platforms and loaders")
	}
	return route
}

// listEntries lists the drivers that the loader has been told of.
func (a *attachment) listEntries() []icd.Entry {
	return a.loader.List(func(name string) (string, bool) {
		value, isSet := lookUpVariable(name)
		if isSet && name == icd.EnvFilenames && !a.loader.Layers {
			value = getUncutList(name)
		}
		return value, isSet
	}).Entries
}

// mayHideVendors reports whether there can be drivers that the loader has not been told of.
func (a *attachment) mayHideVendors() bool {
	return settings.Vendors != "" || getVariable(icd.EnvVendors) != "" ||
		a.loader.Kind == icd.OCLICD && getVariable(icd.EnvVendorPath) != ""
}

// sortsPlatforms reports whether the loader will count the devices of that many platforms.
func (a *attachment) sortsPlatforms(platformCount int) bool {
	return a.loader.Kind == icd.OCLICD && platformCount > 1 && getVariable("OCL_ICD_PLATFORM_SORT") != "none"
}

func (a *attachment) offerPlatform(handle uintptr, p *platform, getAddress uintptr) {
	a.offeredHandles = append(a.offeredHandles, handle)
	offeredPlatforms[handle] = p
	if p.Suffix != "" || a.loader.Kind == icd.OCLICD { // Only ocl-icd lets an empty suffix match every name.
		addSuffix(p.Suffix, getAddress)
	}
}

func (a *attachment) offerProxies(platforms []*platform) {
	a.hasProxies = true
	addAttachNote("proxy", a.loader.Path)
	listingRoute := layer.NewRoute(layer.AttachProxy, a.loaderBase, nil)
	var realHandles []uintptr
	for _, p := range platforms {
		realHandles = append(realHandles, p.ID)
		a.offerProxy(p, a.sortsPlatforms(len(platforms)))
	}
	if listingRoute == nil || slices.ContainsFunc(platforms, func(p *platform) bool { return p.route == nil }) {
		return
	}
	listRealPlatforms := purego.NewCallback(func(capacity uint32, list *uintptr, count *uint32) int32 {
		return listPlatforms(realHandles, capacity, list, count)
	})
	listingRoute.SetDiscovering(true)
	a.tracedLister = listingRoute.SetNext(layer.SlotGetPlatformIDs, listRealPlatforms)
}

// offerProxy offers the driver's own platform if no route is left for a proxy.
func (a *attachment) offerProxy(p *platform, isSorted bool) {
	if proxyRoutes[p.ID] == nil {
		proxyRoutes[p.ID] = a.addRoute(layer.AttachProxy, p.listFunctions(), p.Name)
	}
	if p.route = proxyRoutes[p.ID]; p.route == nil {
		a.offerPlatform(p.ID, p, p.vendor.GetExtensionFunctionAddress)
		return
	}
	getAddress := p.route.SetNext(layer.SlotGetExtensionFunctionAddress, p.vendor.GetExtensionFunctionAddress)
	a.offerPlatform(p.route.RegisterPlatform(p.ID), p, getAddress)
	p.route.SetDiscovering(a.loader.Kind != icd.OCLICD)
	if isSorted {
		p.route.ExpectSorting()
	}
}

// queryForLoader passes on a clGetPlatformInfo that the loader makes for itself.
func (p *platform) queryForLoader(arguments ...uintptr) uintptr {
	route := cmp.Or(p.route, tableRoutes[p.getTable()])
	if route == nil {
		return callFunction(p.vendor.Function(p.Platform, "clGetPlatformInfo", layer.SlotGetPlatformInfo), arguments...)
	}
	route.SetDiscovering(true)
	defer route.SetDiscovering(false)
	return callFunction(route.GetTable()[layer.SlotGetPlatformInfo], arguments...)
}

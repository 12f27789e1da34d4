package diagnosis

// Code names a kind of finding. Codes are stable, and the manual explains each.
type Code string

// The codes.
const (
	NoLoader             Code = "no-loader"
	LoaderBroken         Code = "loader-broken"
	NotALoader           Code = "not-a-loader"
	LoaderDefect         Code = "loader-defect"
	LoaderOld            Code = "loader-old"
	LoaderShadowed       Code = "loader-shadowed"
	VariableMisused      Code = "variable-misused"
	VariableIgnored      Code = "variable-ignored"
	DirectoryUnreadable  Code = "folder-unreadable"
	DriverCrash          Code = "driver-crash"
	DriverHang           Code = "driver-hang"
	DriverExit           Code = "driver-exit"
	DriverConflict       Code = "driver-conflict"
	LayerBroken          Code = "layer-broken"
	FileSkipped          Code = "file-skipped"
	ValueHidesDrivers    Code = "value-hides-drivers"
	ValueDisabled        Code = "value-disabled"
	ValueWrongType       Code = "value-wrong-type"
	LibraryNotFound      Code = "library-not-found"
	DependencyMissing    Code = "dependency-missing"
	LibraryIncompatible  Code = "library-incompatible"
	LibraryBroken        Code = "library-broken"
	WrongArchitecture    Code = "wrong-architecture"
	NotAnICD             Code = "not-an-icd"
	DriverUnregistered   Code = "driver-unregistered"
	NothingRegistered    Code = "nothing-registered"
	Sandbox              Code = "sandbox"
	KernelDriver         Code = "kernel-driver"
	VersionMismatch      Code = "version-mismatch"
	NodeMissing          Code = "node-missing"
	NodeInaccessible     Code = "node-closed"
	DeviceHidden         Code = "device-hidden"
	DriverNotInstalled   Code = "driver-not-installed"
	NoDevice             Code = "no-device"
	ListedTwice          Code = "listed-twice"
	VendorFault          Code = "vendor-fault"
	LoaderDisagrees      Code = "loader-disagrees"
	InvalidPlatform      Code = "invalid-platform"
	CrashAfterNoPlatform Code = "crash-after-no-platform"
	DriversHidden        Code = "drivers-hidden"
	RegisteredByVariable Code = "registered-by-variable"
	ProgramUnexamined    Code = "program-unexamined"
)

// Codes lists every code, causes before their effects. A report sorts its findings in this order.
var Codes = []Code{
	NoLoader, LoaderBroken, NotALoader, LoaderDefect, LoaderOld, LoaderShadowed,
	VariableMisused, VariableIgnored, DirectoryUnreadable,
	DriverCrash, DriverHang, DriverExit, DriverConflict, LayerBroken,
	FileSkipped, ValueHidesDrivers, ValueDisabled, ValueWrongType,
	LibraryNotFound, DependencyMissing, LibraryIncompatible, LibraryBroken, WrongArchitecture, NotAnICD,
	DriverUnregistered, NothingRegistered,
	Sandbox, KernelDriver, VersionMismatch, NodeMissing, NodeInaccessible, DeviceHidden, VendorFault,
	DriverNotInstalled, NoDevice, ListedTwice,
	LoaderDisagrees, InvalidPlatform, CrashAfterNoPlatform,
	DriversHidden, RegisteredByVariable, ProgramUnexamined,
}

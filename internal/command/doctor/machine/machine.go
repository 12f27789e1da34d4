//go:build linux

// Package machine reads what the kernel and the system files say of GPUs, below any root directory.
package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cltap/internal/sys/ldso"
)

// The PCI vendors whose GPUs have OpenCL drivers.
const (
	NVIDIA = 0x10de
	AMD    = 0x1002
	Intel  = 0x8086
)

// The values of Machine.Sandbox.
const (
	WSL       = "WSL"
	Flatpak   = "Flatpak"
	Snap      = "Snap"
	Container = "container"
)

var vendorNames = map[uint64]string{NVIDIA: "NVIDIA", AMD: "AMD", Intel: "Intel"}

// GPU is a graphics or compute card.
type GPU struct {
	Vendor   string `json:"vendor"`
	VendorID uint64 `json:"vendor_id"`
	DeviceID uint64 `json:"device_id,omitempty"`
	Source   string `json:"seen"`             // its PCI address and ids, or the file that shows it
	Module   string `json:"module,omitempty"` // the kernel driver that holds it
}

func (g GPU) String() string {
	module := "no kernel driver"
	if g.Module != "" {
		module = "kernel driver " + g.Module
	}
	return fmt.Sprintf("%s GPU (%s, %s)", g.Vendor, g.Source, module)
}

// Node is a device file through which drivers reach a GPU.
type Node struct {
	Path     string `json:"path"`
	Mode     string `json:"mode"`
	Group    string `json:"group"`
	IsDenied bool   `json:"closed"` // this user may not read and write it
	// AllowsGroup is true if the members of Group may read and write it.
	AllowsGroup bool `json:"-"`
}

// Machine is the hardware and the system around the drivers.
type Machine struct {
	Root          string   `json:"-"`
	Distribution  []string `json:"distribution"`      // ID and ID_LIKE of os-release
	Release       string   `json:"release,omitempty"` // VERSION_ID of os-release
	Kernel        string   `json:"kernel,omitempty"`
	SuspendCount  int      `json:"suspend_count,omitempty"` // since the kernel started
	GPUs          []GPU    `json:"gpus"`
	Nodes         []Node   `json:"nodes"`
	NVIDIAVersion string   `json:"nvidia_kernel_version,omitempty"`
	Sandbox       string   `json:"sandbox,omitempty"` // "WSL", "Flatpak", "Snap" or "container"
	App           string   `json:"app,omitempty"`     // the Flatpak's or Snap's name
}

// Read describes the machine whose files are below root.
func Read(root string, env map[string]string) *Machine {
	m := &Machine{Root: root, Distribution: []string{}, GPUs: []GPU{}, Nodes: []Node{}}
	m.readDistribution()
	m.Kernel = m.readText("proc/sys/kernel/osrelease")
	for _, counter := range []string{"success", "fail"} {
		count, _ := strconv.Atoi(m.readText("sys/power/suspend_stats/" + counter))
		m.SuspendCount += count
	}
	m.NVIDIAVersion = regexp.MustCompile(`\b\d{3,}\.\d+(\.\d+)?`).FindString(m.readText("sys/module/nvidia/version") + " " + m.readText("proc/driver/nvidia/version"))
	m.readGPUs()
	m.readNodes()
	switch {
	case m.hasFile(".flatpak-info"):
		m.Sandbox, m.App = Flatpak, env["FLATPAK_ID"]
		if match := regexp.MustCompile(`(?m)^name=(\S+)`).FindStringSubmatch(m.readText(".flatpak-info")); match != nil {
			m.App = match[1]
		}
	case env["SNAP_NAME"] != "":
		m.Sandbox, m.App = Snap, env["SNAP_NAME"]
	case strings.Contains(strings.ToLower(m.Kernel), "microsoft"), m.hasFile("dev/dxg"):
		m.Sandbox = WSL
	case m.hasFile(".dockerenv"), m.hasFile("run/.containerenv"), m.hasFile(".singularity.d"), env["container"] != "", env["KUBERNETES_SERVICE_HOST"] != "":
		m.Sandbox = Container
	}
	return m
}

func (m *Machine) readDistribution() {
	values := map[string]string{}
	for line := range strings.Lines(cmp.Or(m.readText("etc/os-release"), m.readText("usr/lib/os-release"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = strings.Trim(value, `"'`)
	}
	m.Distribution = append(m.Distribution, strings.Fields(values["ID"]+" "+values["ID_LIKE"])...)
	m.Release = values["VERSION_ID"]
}

func (m *Machine) readText(path string) string {
	data, _ := os.ReadFile(filepath.Join(m.Root, path)) // an absent file says nothing
	return strings.TrimSpace(string(data))
}

func (m *Machine) hasFile(path string) bool {
	return unix.Access(filepath.Join(m.Root, path), unix.F_OK) == nil
}

func (m *Machine) readGPUs() {
	for _, device := range ldso.Glob(m.Root, "sys/bus/pci/devices/*") {
		address := filepath.Base(device)
		number := func(name string) uint64 {
			value, _ := strconv.ParseUint(m.readText("sys/bus/pci/devices/"+address+"/"+name), 0, 64)
			return value
		}
		const display, accelerator = 0x03, 0x12
		class := number("class") >> 16
		if class != display && class != accelerator {
			continue
		}
		if vendor := number("vendor"); vendorNames[vendor] != "" && (class == display || vendor == AMD) {
			gpu := GPU{Vendor: vendorNames[vendor], VendorID: vendor, DeviceID: number("device"), Source: fmt.Sprintf("PCI %s, %04x:%04x", address, vendor, number("device"))}
			if driver, err := os.Readlink(device + "/driver"); err == nil {
				gpu.Module = filepath.Base(driver)
			}
			m.GPUs = append(m.GPUs, gpu)
		}
	}
	// Sandboxes pass a GPU through and hide the PCI bus.
	for _, sign := range []GPU{
		{VendorID: NVIDIA, Source: "/dev/nvidiactl", Module: "nvidia"},
		{VendorID: NVIDIA, Source: "/proc/driver/nvidia/version", Module: "nvidia"},
		{VendorID: NVIDIA, Source: "/sys/module/nvidia", Module: "nvidia"},
		{VendorID: AMD, Source: "/dev/kfd", Module: "amdgpu"},
	} {
		if m.hasFile(sign.Source) && !slices.ContainsFunc(m.GPUs, func(g GPU) bool { return g.VendorID == sign.VendorID }) {
			sign.Vendor = vendorNames[sign.VendorID]
			m.GPUs = append(m.GPUs, sign)
		}
	}
}

func (m *Machine) readNodes() {
	for _, pattern := range []string{"nvidiactl", "nvidia-uvm", "nvidia[0-9]*", "kfd", "dri/renderD*", "dxg"} {
		for _, path := range ldso.Glob(m.Root, "dev/"+pattern) {
			stat, err := os.Stat(path)
			if err != nil {
				continue
			}
			// Opening a node can wake the GPU, so only ask.
			denied := unix.Access(path, unix.R_OK|unix.W_OK)
			m.Nodes = append(m.Nodes, Node{
				Path: path, Mode: fmt.Sprintf("%04o", stat.Mode().Perm()), Group: m.getGroupName(stat.Sys().(*syscall.Stat_t).Gid),
				IsDenied: errors.Is(denied, os.ErrPermission), AllowsGroup: stat.Mode().Perm()&0o060 == 0o060,
			})
		}
	}
}

func (m *Machine) getGroupName(gid uint32) string {
	id := fmt.Sprint(gid)
	for line := range strings.Lines(m.readText("etc/group")) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == id {
			return fields[0]
		}
	}
	return id
}

// FindNodes lists the nodes that match a pattern such as "/dev/dri/renderD*".
func (m *Machine) FindNodes(pattern string) (nodes []Node) {
	for _, node := range m.Nodes {
		if ok, _ := filepath.Match(filepath.Join(ldso.Literal(m.Root), pattern), node.Path); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

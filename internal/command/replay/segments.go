package replay

import (
	"slices"
	"strings"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/capture/npy"
)

// segment is a range of a manifest.Memory whose bytes are compared as elements of one argument.
type segment struct {
	argumentIndex int
	start, end    int64    // in bytes
	origin        int64    // the offset of the argument's element 0
	scalar        npy.Type // the size of the segment is a multiple of this type's
	hasPadding    bool     // every fourth scalar is the padding of a vector of three
}

// listSegments partitions a memory. A byte belongs to the argument that starts last among those that contain it, and a
// byte outside all of them to the one that starts first.
func listSegments(m *manifest.Manifest, memoryIndex int) (segments []segment) {
	size := m.Memory[memoryIndex].Size
	var views []segment
	boundaries := []int64{0, size}
	for index, argument := range m.Arguments {
		if argument.Memory == nil || *argument.Memory != memoryIndex {
			continue
		}
		view := segment{
			argumentIndex: index, start: argument.Offset, end: size, origin: argument.Offset,
			scalar: argument.GetScalarType(), hasPadding: argument.Image == nil && strings.HasSuffix(argument.ElementType, "3"),
		}
		if m.Memory[memoryIndex].Kind == manifest.ImageMemory {
			view.start, view.origin = 0, 0
		} else if argument.IsSubBuffer {
			view.end = argument.Offset + argument.Size
		}
		views, boundaries = append(views, view), append(boundaries, view.start, view.end)
	}
	if len(views) == 0 {
		return nil
	}
	slices.Sort(boundaries)
	boundaries = slices.Compact(boundaries)
	for index, start := range boundaries[:len(boundaries)-1] {
		owner := findOwner(views, start)
		owner.start, owner.end = start, boundaries[index+1]
		segments = append(segments, splitAtScalars(owner)...)
	}
	return segments
}

// findOwner prefers the last of aliased arguments, since outputs usually follow inputs.
func findOwner(views []segment, offset int64) segment {
	var owner *segment
	for index, view := range views {
		if view.start <= offset && offset < view.end && (owner == nil || view.start >= owner.start) {
			owner = &views[index]
		}
	}
	if owner != nil {
		return *owner
	}
	return slices.MinFunc(views, func(a, b segment) int { return int(a.start - b.start) })
}

// splitAtScalars makes the partial scalars at the ends of a segment into segments of bytes.
func splitAtScalars(whole segment) []segment {
	size := whole.scalar.GetSize()
	head, body, tail := whole, whole, whole
	body.start = min(whole.start+(whole.origin-whole.start)&(size-1), whole.end)
	body.end = body.start + (whole.end-body.start)/size*size
	head.end, head.scalar, head.hasPadding = body.start, npy.Uint8, false
	tail.start, tail.scalar, tail.hasPadding = body.end, npy.Uint8, false
	return slices.DeleteFunc([]segment{head, body, tail}, func(s segment) bool { return s.start == s.end })
}

// findMemoryUse returns the access with which to create a memory, and its image if it is one.
func findMemoryUse(m *manifest.Manifest, memoryIndex int) (access string, image *manifest.Image) {
	var accesses []string
	for _, argument := range m.Arguments {
		if argument.Memory == nil || *argument.Memory != memoryIndex {
			continue
		}
		accesses = append(accesses, argument.Access)
		if m.Memory[memoryIndex].Kind == manifest.ImageMemory {
			image = argument.Image
		}
	}
	if accesses = slices.Compact(accesses); len(accesses) == 1 {
		access = accesses[0]
	}
	return access, image
}

package replay

import (
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"cltap/internal/command/capture/manifest"
	"cltap/internal/command/capture/npy"
	"cltap/internal/testenv"
)

func TestSegmentsPartitionTheMemoryIntoWholeScalars(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 200).Draw(t, "size")
		m := &manifest.Manifest{Memory: []manifest.Memory{{Size: size}}}
		for range rapid.IntRange(1, 4).Draw(t, "argument count") {
			offset := rapid.Int64Range(0, size).Draw(t, "offset")
			m.Arguments = append(m.Arguments, manifest.Argument{
				Memory: new(0), Offset: offset, Size: rapid.Int64Range(0, size-offset).Draw(t, "argument size"),
				IsSubBuffer: rapid.Bool().Draw(t, "is sub-buffer"),
				ElementType: rapid.SampledFrom([]string{"", "half", "float3", "long"}).Draw(t, "type"),
			})
		}
		var end int64
		for _, s := range listSegments(m, 0) {
			scalarSize := s.scalar.GetSize()
			if s.start != end || s.end <= s.start || (s.end-s.start)%scalarSize != 0 || (s.start-s.origin)%scalarSize != 0 {
				t.Fatalf("the segment %+v follows the offset %d", s, end)
			}
			end = s.end
		}
		if end != size {
			t.Fatalf("the segments end at %d, expected %d", end, size)
		}
	})
}

func TestComparisonOfFloats(t *testing.T) {
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	expected, _ := binary.Append(nil, binary.LittleEndian, []float32{nan, 100, 4, 7, infinity, 1, infinity, 7})
	actual, _ := binary.Append(nil, binary.LittleEndian, []float32{-nan, 100.5, 5, 8, 1e38, nan, infinity, 8})
	m := &manifest.Manifest{
		Memory: []manifest.Memory{{Size: 32}}, Arguments: []manifest.Argument{{Memory: new(0), ElementType: "float3"}},
	}
	c := comparison{manifest: m, tolerance: Tolerance{Relative: 0.01}}
	c.addChunk(listSegments(m, 0)[0], 0, expected[:12], actual[:12])
	c.addChunk(listSegments(m, 0)[0], 12, expected[12:], actual[12:])
	expectedDifferences := []Difference{{
		Type: "float", Count: 3, Total: 8, FirstIndex: 2, Expected: "4", Actual: "5", MaxAbsoluteError: 1, MaxRelativeError: 0.25,
	}}
	if differences := c.listDifferences(); !reflect.DeepEqual(differences, expectedDifferences) {
		t.Errorf("the differences are %+v, expected %+v", differences, expectedDifferences)
	}
	for bits, expected := range map[uint64]float64{0x3c00: 1, 0xc100: -2.5, 1: 0x1p-24, 0x7bff: 65504, 0xfc00: math.Inf(-1)} {
		if value := decodeHalf(bits); value != expected {
			t.Errorf("the half %#x is %v, expected %v", bits, value, expected)
		}
	}
}

func TestOnlyChangesBeyondTheNoiseAreSignificant(t *testing.T) {
	reference := summarizeSamples([]int64{1000, 1001, 1002, 1003, 1004})
	for _, test := range []struct {
		samples       []int64
		isSignificant bool
	}{
		{[]int64{500, 501, 502, 503, 504}, true},
		{[]int64{500, 501, 502, 2000, 2001}, false},
		{[]int64{990, 991, 992, 993, 994}, false},
		{[]int64{500}, false},
	} {
		if change := compareTimings(reference, summarizeSamples(test.samples)); change.IsSignificant != test.isSignificant {
			t.Errorf("the change to %v is %+v", test.samples, change)
		}
	}
}

func TestLocalSizesAreValidAndBounded(t *testing.T) {
	sizes := listLocalSizes([]uint64{6, 4}, []uint64{3, 8, 8}, 4)
	if expected := [][]uint64{{1, 1}, {1, 2}, {1, 4}, {2, 1}, {2, 2}, {3, 1}}; !reflect.DeepEqual(sizes, expected) {
		t.Errorf("the sizes are %v, expected %v", sizes, expected)
	}
	selected := selectLocalSizes(listLocalSizes([]uint64{1024, 768}, []uint64{1024, 1024, 64}, 1024))
	hasSize := func(size []uint64) bool { return slices.Equal(size, []uint64{16, 16}) }
	if len(selected) != maxTunedSizeCount || !slices.ContainsFunc(selected, hasSize) {
		t.Errorf("the selected sizes are %v", selected)
	}
}

func TestEmittedProgramReadsLargeArraysAndQuotesText(t *testing.T) {
	const unsafeText = "\"); #error */ ??/ %n \\\n"
	directory := t.TempDir()
	header := string(npy.Header{Type: npy.Uint8, Shape: []int64{2}}.Encode())
	testenv.Write(t, filepath.Join(directory, "in.npy"), header+"ab")
	testenv.Write(t, filepath.Join(directory, "out.npy"), header+"bb")
	testenv.Write(t, filepath.Join(directory, "k.cl"), "kernel void k(global char *p) { ++*p; }")
	encoded, err := (&manifest.Manifest{
		Format: manifest.Format, Version: 1, Kernel: "k", GlobalSize: []uint64{1}, Program: manifest.Program{Source: "k.cl"},
		Arguments: []manifest.Argument{{Name: unsafeText, Kind: manifest.BufferArgument, Memory: new(0), Size: 2}},
		Memory:    []manifest.Memory{{Kind: manifest.BufferMemory, Size: 2, Input: "in.npy", Output: "out.npy"}},
		Result:    manifest.Result{State: manifest.Complete}, Device: manifest.Device{Name: unsafeText, Platform: unsafeText},
	}).Encode()
	testenv.Must(t, err)
	capture, err := manifest.Open(testenv.Write(t, filepath.Join(directory, manifest.FileName), string(encoded)))
	testenv.Must(t, err)
	defer capture.Close()
	loaded, err := loadCode(capture, Edit{})
	testenv.Must(t, err)
	program := filepath.Join(directory, "launch")
	file, err := os.Create(program + ".c")
	testenv.Must(t, err)
	defer file.Close()
	testenv.Must(t, newEmitter(capture, loaded, Tolerance{}, 1).writeProgram(file))
	if output, err := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-o", program, file.Name(), "-lOpenCL").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if result := (testenv.Setup{}).Run(t, program); result.Status != 2 {
		t.Errorf("expected status 2 outside the capture's directory\n%s", result)
	}
	process := testenv.Setup{}.Command(t, program)
	process.Dir = directory
	process.Finish(t).Succeeded(t)
}

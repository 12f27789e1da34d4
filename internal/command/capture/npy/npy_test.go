package npy

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

func TestHeaderIsWhatNumPyWrites(t *testing.T) {
	const dictionary = "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }"
	expected := "\x93NUMPY\x01\x00\x76\x00" + dictionary + strings.Repeat(" ", 117-len(dictionary)) + "\n"
	if actual := (Header{Float32, []int64{3}}).Encode(); string(actual) != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestUnsupportedArrayIsRefused(t *testing.T) {
	encoded := string(Header{Float32, []int64{1 << 40, 10000}}.Encode())
	for _, test := range [][3]string{
		{"<f4", ">f4", "little-endian"}, {"False", "True ", "Fortran"}, {"NUMPY", "NUMPI", "signature"},
		{"10000), }    ", "100000000), }", "overflows"}, {"\n", "", "truncated"},
	} {
		_, _, err := ReadHeader(strings.NewReader(strings.Replace(encoded, test[0], test[1], 1)))
		if err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("the error is %v, expected %q", err, test[2])
		}
	}
}

func FuzzReadHeader(f *testing.F) {
	f.Add(Header{Uint8, []int64{2, 3}}.Encode())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		header, _, err := ReadHeader(bytes.NewReader(encoded))
		if err != nil || len(header.Shape) > 64 {
			return
		}
		again, _, err := ReadHeader(bytes.NewReader(header.Encode()))
		if err != nil || !reflect.DeepEqual(again, header) || header.GetDataSize() < 0 {
			t.Errorf("%+v became %+v, %v", header, again, err)
		}
	})
}

package text

import (
	"math/bits"
	"slices"
)

var digitPairs = func() (pairs [100][2]byte) {
	for n := range pairs {
		pairs[n] = [2]byte{byte('0' + n/10), byte('0' + n%10)}
	}
	return pairs
}()

var powersOfTen = func() (powers [20]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// countDigits returns the number of decimal digits of n, which is 0 for 0.
func countDigits(n uint64) int {
	count := bits.Len64(n) * 1233 >> 12 // 1233/4096 approximates log10(2)
	if n >= powersOfTen[count] {
		count++
	}
	return count
}

// fillDigits fills digits with the last decimal digits of n, and returns the rest of n.
func fillDigits(digits []byte, n uint64) uint64 {
	index := len(digits)
	for ; index >= 2; index -= 2 {
		*(*[2]byte)(digits[index-2:]), n = digitPairs[n%100], n/100
	}
	if index == 1 {
		digits[0], n = byte('0'+n%10), n/10
	}
	return n
}

// AppendFixed appends n as a decimal with the given number of places, padded on the left with
// spaces to width: 1250 with 3 places is "1.250". It is exact, and quick enough for every call
// of a trace.
func AppendFixed(dst []byte, n int64, places, width int) []byte {
	magnitude, signSize := uint64(n), 0
	if n < 0 {
		magnitude, signSize = -magnitude, 1
	}
	integerSize := max(countDigits(magnitude)-places, 1)
	size := integerSize + min(places, 1) + places
	for range width - signSize - size {
		dst = append(dst, ' ')
	}
	if n < 0 {
		dst = append(dst, '-')
	}
	dst = slices.Grow(dst, size)[:len(dst)+size]
	digits := dst[len(dst)-size:]
	if places > 0 {
		magnitude = fillDigits(digits[integerSize+1:], magnitude)
		digits[integerSize] = '.'
	}
	fillDigits(digits[:integerSize], magnitude)
	return dst
}

package text

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestAppendFixedAgreesWithExactArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []int64{0, 1, -1, 999, 1000, math.MaxInt64, math.MinInt64}
	for range 2000 {
		numbers = append(numbers, int64(random.Uint64())>>random.IntN(64))
	}
	for _, n := range numbers {
		places, width := random.IntN(10), random.IntN(25)
		want := fmt.Sprintf("x%*s", width, big.NewRat(n, int64(math.Pow10(places))).FloatString(places))
		if got := string(AppendFixed([]byte("x"), n, places, width)); got != want {
			t.Fatalf("%d with %d places: got %q, want %q", n, places, got, want)
		}
	}
}

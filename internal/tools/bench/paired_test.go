package main

import (
	"math"
	"testing"
)

func TestMedianMargin(t *testing.T) {
	var values []float64
	for value := 100; value > 0; value-- {
		values = append(values, float64(value))
	}
	// Of 100 values, the 95% confidence interval of the median is from the 40th to the 61st.
	if margin := getMedianMargin(values); margin != 10.5 {
		t.Errorf("margin %v for 100 values, expected 10.5", margin)
	}
	if margin := getMedianMargin(values[:5]); !math.IsInf(margin, 1) {
		t.Errorf("margin %v for 5 values, expected +Inf", margin)
	}
}

package report

const (
	MaxExplanations = maxExplanations
	MaxSizes        = maxSizes
)

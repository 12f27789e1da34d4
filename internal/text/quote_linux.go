package text

func quotePath(path string) string { return QuoteWord(path) }

package progress

import (
	"io"
	"os"
)

// Coloured reports whether what is written to w may be in colour.
func Coloured(w io.Writer) bool {
	return IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableEscapeSequences(w.(*os.File))
}

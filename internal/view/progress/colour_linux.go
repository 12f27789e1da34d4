package progress

import "os"

func enableEscapeSequences(*os.File) bool { return true }

package symbolize

import (
	"errors"
	"os"
)

// canReadModules is false: a Linux trace's files are not here, and Windows would take a path such as //host/lib
// for a network share and send the user's credentials there.
const canReadModules = false

func openModuleFile(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func mapFile(*os.File, int64) ([]byte, error) { return nil, errors.ErrUnsupported }

func unmapFile([]byte) {}

package trace

import (
	"encoding/json"
	"os"
)

// Info is what the start of a trace file says about it.
type Info struct {
	Path      string
	Process   Process
	IsRunning bool
	Size      int64 // of the file
}

// ReadInfo is much faster than Open, since it does not parse the schema.
func ReadInfo(path string) (Info, error) {
	f, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return Info{}, err
	}
	defer f.Close()
	h := &f.header
	info := Info{Path: path, IsRunning: h.Finished == 0 && f.isBeingWritten(), Size: f.size}
	description := make([]byte, h.ProcessSize)
	if _, err := f.ReadAt(description, f.getHeaderSize()); err != nil {
		return Info{}, err
	}
	if err := json.Unmarshal(description, &info.Process); err != nil {
		return Info{}, f.damaged(f.getHeaderSize(), "the process description: %v", err)
	}
	info.Process.PID, info.Process.ParentPID, info.Process.Start = int(h.PID), int(h.ParentPID), int64(h.Start)
	return info, nil
}

package report

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
)

// Read parses a report that was saved as JSON. Shells that add a byte order mark are allowed for.
func Read(data []byte) (*Report, error) {
	var r Report
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &r); err != nil {
		return nil, fmt.Errorf("not the output of cltap report --json: %w", err)
	}
	switch {
	case r.Format > Format:
		return nil, fmt.Errorf("the report has format %d, and this cltap reads %d; use a newer one", r.Format, Format)
	case r.Format < 1 || r.Processes == nil:
		return nil, errors.New("not the output of cltap report --json: it has no format or no processes")
	}
	return &r, nil
}

package show

import (
	"fmt"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// This file prints the program's callbacks, and the failures of the waits that --sync adds.

func (f *textFormat) appendCallback(dst []byte, callback *model.Callback, hasReturned bool) []byte {
	dst = append(f.appendMargin(dst, 0, callback.Start, callback.Thread), "--- callback of "+callback.Function.Name...)
	if callback.CallNumber != 0 {
		dst = fmt.Append(dst, ", call ", callback.CallNumber, ",")
	}
	if hasReturned {
		dst = f.appendDuration(append(dst, " ran"...), callback.End-callback.Start)
	} else {
		dst = appendColored(dst, f.bad, " has not returned", f.reset)
	}
	return append(dst, " ---\n"...)
}

func (f *jsonFormat) appendCallback(dst []byte, callback *model.Callback, hasReturned bool) []byte {
	dst = append(dst, `{"type":"callback"`...)
	if callback.CallNumber != 0 {
		dst = appendNumber(dst, `,"number":`, int64(callback.CallNumber))
	}
	dst = f.appendInterval(dst, callback.Thread, callback.Start, callback.End, !hasReturned)
	return append(appendOptional(dst, `,"registered_by":`, callback.Function.Name), "}\n"...)
}

func (f *textFormat) appendSyncFailure(dst []byte, failure *trace.SyncFailure, explanation string) []byte {
	dst = append(f.appendMargin(dst, failure.CallNumber, failure.Time, 0), "--- the wait of --sync failed with "...)
	dst = appendColored(dst, f.bad, text.Line(f.schema.StatusName(failure.Status)), f.reset)
	return f.appendDetail(append(dst, " ---\n"...), explanation)
}

func (f *jsonFormat) appendSyncFailure(dst []byte, failure *trace.SyncFailure, explanation string) []byte {
	dst = appendNumber(dst, `{"type":"sync_failure","number":`, int64(failure.CallNumber))
	dst = appendNumber(appendNumber(dst, `,"pid":`, int64(f.pid)), `,"time":`, failure.Time)
	return append(appendOptional(f.appendStatus(dst, failure.Status), `,"explanation":`, explanation), "}\n"...)
}

package show

import (
	"encoding/json"
	"strconv"

	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/trace"
)

// jsonFormat prints one object a line, with a "type" first.
type jsonFormat struct {
	arguments   trace.ArgumentEncoder
	schema      *trace.Schema
	pid         int
	launches    launchCache
	showsStacks bool
	stacks      stackCache
}

func appendNumber(dst []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(dst, key...), n, 10)
}

func appendOptional(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	return text.AppendJSONString(append(dst, key...), value)
}

func (f *jsonFormat) appendOrigin(dst []byte, thread int, start int64) []byte {
	dst = appendNumber(dst, `,"pid":`, int64(f.pid))
	dst = appendNumber(dst, `,"thread":`, int64(thread))
	return appendNumber(dst, `,"start":`, start)
}

func (f *jsonFormat) appendInterval(dst []byte, thread int, start, end int64, unfinished bool) []byte {
	dst = f.appendOrigin(dst, thread, start)
	if unfinished {
		return append(dst, `,"unfinished":true`...)
	}
	return appendNumber(dst, `,"duration":`, end-start)
}

func (f *jsonFormat) appendStatus(dst []byte, status int32) []byte {
	if status == 0 {
		return append(dst, `,"status":"CL_SUCCESS","code":0`...)
	}
	return appendNumber(appendOptional(dst, `,"status":`, f.schema.StatusName(status)), `,"code":`, int64(status))
}

func appendJSONLine(dst []byte, value any) []byte {
	// What is marshalled here was parsed from JSON.
	line, _ := json.Marshal(value)
	return append(append(dst, text.EscapeEncodedJSON(line)...), '\n')
}

func (f *jsonFormat) appendProcess(dst []byte, reader *trace.Reader, hasHeading bool) []byte {
	if f.schema != reader.Schema {
		f.schema, f.arguments = reader.Schema, trace.ArgumentEncoder{}
	}
	f.pid, f.launches = reader.Process.PID, launchCache{}
	if !hasHeading {
		return dst
	}
	return appendJSONLine(dst, struct {
		Type string `json:"type"`
		trace.Process
	}{"process", reader.Process})
}

func (f *jsonFormat) appendCall(dst []byte, call *trace.Call, details *callDetails) []byte {
	dst = appendNumber(dst, `{"type":"call","number":`, int64(call.Number))
	dst = f.appendInterval(dst, call.Thread, call.Start, call.End, call.Unfinished)
	dst = appendOptional(dst, `,"function":`, call.Function.Name)
	dst = f.arguments.Append(append(dst, `,"args":`...), call)
	if !call.Unfinished {
		dst = f.appendStatus(dst, call.Status)
	} else if call.End > call.Start {
		dst = appendNumber(dst, `,"min_duration":`, call.End-call.Start)
	}
	if call.RecursionDepth > 0 {
		dst = appendNumber(dst, `,"recursion_depth":`, int64(call.RecursionDepth))
	}
	if call.Discovery {
		dst = append(dst, `,"discovery":true`...)
	}
	if call.Function.Enqueues() {
		dst = appendOptional(dst, `,"command":`, text.Truncate(call.CommandName(), model.MaxNameLength))
	}
	if details.launch != nil {
		dst = append(dst, f.launches.findText(details.launch, appendLaunchJSON)...)
	} else if details.argument != nil {
		dst = details.argument.AppendJSON(append(dst, `,"kernel_arg":`...))
	}
	if f.showsStacks {
		dst = append(dst, f.stacks.findText(call, f.formatStack)...)
	}
	if call.Bytes > 0 {
		dst = strconv.AppendUint(append(dst, `,"bytes":`...), call.Bytes, 10)
	}
	if call.Range != nil {
		dst = appendOptional(dst, `,"range":`, text.Truncate(call.Range.Name, model.MaxNameLength))
	}
	dst = appendOptional(dst, `,"traceparent":`, call.Parent)
	return append(appendOptional(dst, `,"explanation":`, details.explanation), "}\n"...)
}

func (f *jsonFormat) appendCommand(dst []byte, command *model.Command) []byte {
	dst = appendNumber(dst, `{"type":"command","number":`, int64(command.Call.Number))
	dst = f.appendOrigin(dst, command.Call.Thread, command.Start)
	dst = appendOptional(dst, `,"command":`, command.Name)
	dst = appendOptional(dst, `,"program":`, command.GetProgramID())
	dst = appendOptional(dst, `,"queue":`, command.Queue.String())
	switch command.Outcome {
	case model.Unfinished:
		dst = append(dst, `,"unfinished":true`...)
	case model.Untimed:
		dst = append(dst, `,"untimed":true`...)
	case model.Measured:
		dst = appendNumber(dst, `,"duration":`, command.End-command.Start)
		dst = appendNumber(dst, `,"queued":`, command.Queued)
		dst = appendNumber(dst, `,"submitted":`, command.Submitted)
		dst = f.appendStatus(dst, 0)
	case model.Cancelled:
		dst = append(dst, `,"cancelled":true`...)
		fallthrough
	case model.Failed:
		dst = appendNumber(appendOptional(dst, `,"status":`, command.StatusName), `,"code":`, int64(command.Status))
	}
	return append(dst, "}\n"...)
}

func (f *jsonFormat) appendRange(dst []byte, span *trace.Range) []byte {
	dst = f.appendInterval(append(dst, `{"type":"range"`...), span.Thread, span.Start, span.End, span.Unfinished)
	return append(text.AppendJSONString(append(dst, `,"name":`...), span.Name), "}\n"...)
}

func (f *jsonFormat) appendNote(dst []byte, note *trace.Note) []byte {
	return appendJSONLine(dst, struct {
		Type string `json:"type"`
		PID  int    `json:"pid"`
		*trace.Note
	}{"note", f.pid, note})
}

package show

import (
	"cltap/internal/analysis/model"
	"cltap/trace"
)

// callDetails is what the model adds to a call's own record.
type callDetails struct {
	explanation string
	launch      *model.Launch   // or nil
	argument    *model.Argument // that the call sets, if its parameter is known; or nil
}

func findKernelDetails(m *model.Model, call *trace.Call, details *callDetails) {
	details.launch, details.argument = nil, nil
	if argument := m.FindArgument(call); argument == nil {
		details.launch = m.FindLaunch(call)
	} else if argument.Parameter != nil {
		details.argument = argument
	}
}

// launchCache holds the text of recent launches, which a loop repeats.
type launchCache [16]struct {
	revision uint64
	text     []byte
}

func (c *launchCache) findText(launch *model.Launch, appendText func(*model.Launch, []byte) []byte) []byte {
	entry := &c[launch.Kernel.Number%uint64(len(c))]
	if entry.revision != launch.Revision {
		entry.revision, entry.text = launch.Revision, appendText(launch, entry.text[:0])
	}
	return entry.text
}

// appendLaunchJSON appends the keys of a call that describe its launch.
func appendLaunchJSON(launch *model.Launch, dst []byte) []byte {
	dst = append(dst, `,"kernel_args":[`...)
	for i := range launch.Arguments {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = launch.Arguments[i].AppendJSON(dst)
	}
	if dst = append(dst, ']'); launch.MayHaveMoreArguments() {
		dst = append(dst, `,"kernel_args_incomplete":true`...)
	}
	return dst
}

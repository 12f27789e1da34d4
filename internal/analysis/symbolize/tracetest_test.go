package symbolize

import (
	"reflect"
	"testing"

	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

func TestSyntheticStacksAreRecorded(t *testing.T) {
	writer := tracetest.NewWriter()
	thread := writer.NewThread()
	module := &trace.Module{Path: "/project/app", BuildID: "ab01", FileSize: 100, ModificationTime: 200}
	expected := &trace.Stack{Number: 1, IsTruncated: true, Native: []trace.NativeFrame{{Module: module, Address: 16}, {Address: 32}}}
	thread.StackNumber = writer.AddStack(*expected)
	thread.CreateBuffer(64)
	thread.AddCall(tracetest.Call{Function: "clFlush", StackNumber: writer.AddCallSite("flush", "/project/app.py", 7)})

	var stacks []*trace.Stack
	testenv.Read(t, writer.WriteFile(t), func(event trace.Event) {
		if call, isCall := event.(*trace.Call); isCall {
			stacks = append(stacks, call.GetStack())
		}
	})
	if !reflect.DeepEqual(stacks[0], expected) {
		t.Errorf("got %+v, expected %+v", stacks[0], expected)
	}
	if site := FindCallSite(stacks[1]).String(); site != "app.py:7 (flush)" {
		t.Errorf("got the call site %q, expected app.py:7 (flush)", site)
	}
}

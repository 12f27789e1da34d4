package mock_test

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/opencl/api"
	"cltap/trace"
)

// mark is the query with which the caller begins each case.
const mark = 0x7fff0000

// callsByCase returns the calls that follow each mark.
func callsByCase(t *testing.T, s session) (cases [][]*trace.Call) {
	t.Helper()
	s.Trace(t, func(event trace.Event) {
		if call, ok := event.(*trace.Call); !ok || call.Discovery {
			return
		} else if call.Arg("param_name").Uint() == mark {
			cases = append(cases, nil)
		} else if len(cases) > 0 {
			cases[len(cases)-1] = append(cases[len(cases)-1], call.Clone())
		}
	})
	return cases
}

// The answers to these queries must stay out of the trace.
var programCode = regexp.MustCompile(`^CL_PROGRAM_(SOURCE|IL)`)

// checkTrace demands that each call is in the trace once, with what the caller passed and got.
func checkTrace(t *testing.T, s session) {
	t.Helper()
	cases := callsByCase(t, s)
	if len(cases) != len(s.exchanges)+1 {
		t.Fatalf("the trace has %d marks, want %d", len(cases), len(s.exchanges)+1)
	}
	d := differ{T: t}
	m := matcher{objects: map[string]trace.Key{}, names: map[trace.Key]string{}, hashes: map[uint64]string{}}
	for i, e := range s.exchanges {
		if len(cases[i]) == 0 && len(e.driver) == 0 {
			continue // the loader answered
		}
		f := api.Functions[slices.IndexFunc(api.Functions, func(f api.Function) bool { return f.Name == e.function })]
		if len(cases[i]) != 1 || cases[i][0].Function.Name != f.PublicName() || cases[i][0].Unfinished {
			d.report(e, "the trace has %d calls, or the wrong one", len(cases[i]))
			continue
		}
		call, said := cases[i][0], fields(e.caller)
		if _, hasResult := said["result"]; hasResult && len(e.driver) > 0 {
			said["status"] = fields(e.driver)["status"] // the caller may have passed no errcode_ret
		}
		unknown := len(e.driver) == 0 && said["result"] == "NULL" && said["status"] == "0"
		if strconv.Itoa(int(call.Status)) != said["status"] && !unknown {
			d.report(e, "the trace has the status %d, want %s", call.Status, said["status"])
		}
		for _, p := range append(slices.Clone(f.Params), api.Param{Name: "result"}) {
			if p.Pass == api.Info && programCode.MatchString(call.Arg("param_name").String()) && said[p.Name] != "NULL" {
				said[p.Name] = "unwritten"
			}
			if want, ok := said[p.Name]; ok && !m.param(p, call.Arg(p.Name), want, e) {
				d.report(e, "the trace has %s = %.300s, want %.300s", p.Name, call.Arg(p.Name), want)
			}
		}
		if got, want := call.FreedAddresses(nil), freedBy(call); !slices.Equal(got, want) {
			d.report(e, "the trace says that it frees %#x, want %#x", got, want)
		}
	}
}

func freedBy(call *trace.Call) []uint64 {
	switch call.Function.Name {
	case "clSVMFree", "clSVMFreeARM":
		return []uint64{call.Arg("svm_pointer").Uint()}
	case "clSVMFreeWithPropertiesKHR", "clMemFreeINTEL", "clMemBlockingFreeINTEL":
		return []uint64{call.Arg("ptr").Uint()}
	case "clEnqueueSVMFree", "clEnqueueSVMFreeARM":
		return call.Arg("svm_pointers").Uints(nil)
	}
	return nil
}

// matcher compares values in a trace with the caller's words for them.
type matcher struct {
	// The caller's names for objects and the trace's must map one to one.
	objects map[string]trace.Key
	names   map[trace.Key]string
	hashes  map[uint64]string
}

func (m matcher) param(p api.Param, v trace.Value, want string, e exchange) bool {
	switch {
	case p.Pass == api.Callback:
		return (v.Uint() != 0) == (want == "given")
	case p.Name == "configs":
		return (v.Uint() != 0) == (want != "0") // only its address is recorded
	case want == "unwritten":
		return v.Form() == trace.Absent || v.String() == "{}"
	case want == "NULL" && v.Form() != trace.Handle && v.Form() != trace.Handles:
		return v.Form() == trace.Null || v.Form() == trace.Absent && p.Pass != api.In
	case want == "NULL" && p.Name == "platform" && e.way == "null-handle":
		return true // the loader picks one
	case p.Name == "platforms":
		want = strings.ReplaceAll(want, " NULL", "") // Khronos's loader clears the elements that it does not fill.
	case p.Pass == api.Code:
		code := strings.NewReplacer("x", "", " ", "").Replace(want)
		hash := v.Field("hash").Uint()
		if m.hashes[hash] == "" {
			m.hashes[hash] = code
		}
		return v.Field("size").Uint() == uint64(len(code)/2) && m.hashes[hash] == code
	case p.Pass == api.Texts:
		var texts []string
		for _, word := range strings.Fields(want) {
			text, _ := hex.DecodeString(word[1:])
			texts = append(texts, strconv.Quote(string(text)))
		}
		return v.String() == "["+strings.Join(texts, ", ")+"]"
	}
	rest, ok := m.value(v, strings.Fields(want))
	if v.Form() == trace.Record && len(v.Type.Fields) > 0 && strings.HasPrefix(v.String(), "[") {
		// The reader has no way to take an array of structs apart.
		return strings.Count(v.String(), "{")*len(v.Type.Fields) == len(strings.Fields(want))
	}
	return ok && len(rest) == 0
}

// value takes the words for a value off the front of words.
func (m matcher) value(v trace.Value, words []string) (rest []string, ok bool) {
	take := func(matches func(string) bool) {
		if ok = ok && len(words) > 0 && matches(words[0]); ok {
			words = words[1:]
		}
	}
	is := func(text string) func(string) bool { return func(word string) bool { return word == text } }
	ok = true
	switch v.Form() {
	case trace.Number, trace.Numbers:
		for _, n := range v.Uints(nil) {
			take(is(fmt.Sprint(n)))
		}
	case trace.Handle, trace.Handles:
		for _, o := range v.Objects(nil) {
			take(func(word string) bool { return m.object(o, word) })
		}
	case trace.Data:
		take(is("x" + hex.EncodeToString(v.Bytes())))
	case trace.Record:
		t := api.TypeNamed(v.Type.Name)
		for _, f := range t.Fields {
			if ok {
				words, ok = m.value(v.Field(f.Name), words)
			}
		}
		for t.Class == api.PropertyList && ok && len(words) > 0 {
			words, ok = m.value(v.Field(words[0]), words[1:])
		}
	default:
		ok = false
	}
	return words, ok
}

func (m matcher) object(o trace.Object, word string) bool {
	kind, _, named := strings.Cut(word, "#")
	if !named {
		return o.Kind == "" && (o.Number == 0) == (word == "NULL")
	}
	if _, known := m.objects[word]; !known && m.names[o.Key()] == "" {
		m.objects[word], m.names[o.Key()] = o.Key(), word
	}
	return o.Kind == kind && m.objects[word] == o.Key()
}

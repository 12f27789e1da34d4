package spans

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	oteltrace "go.opentelemetry.io/otel/trace"

	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/trace"
)

var processMark = Mark{Lane: processLane}

// summary gathers what the process's span says.
type summary struct {
	end           int64
	calls, errors int64
	needed        bool      // some other span of the process was kept
	details       []*detail // the ones to link to, in no order
	detailCount   int
	loads         map[string]int
}

func (s *summary) count(call *trace.Call) {
	s.end = max(s.end, call.End)
	s.calls++
	if call.Status != 0 {
		s.errors++
	}
}

func (s *summary) link(d *detail) {
	s.detailCount++
	if s.details = append(s.details, d); len(s.details) == 2*maxLinks {
		s.pickLinks()
	}
}

// pickLinks keeps the detail traces with errors, and then the earliest.
func (s *summary) pickLinks() {
	slices.SortFunc(s.details, func(a, b *detail) int {
		return cmp.Or(min(b.errors, 1)-min(a.errors, 1), cmp.Compare(a.start, b.start),
			cmp.Compare(a.mark.Lane, b.mark.Lane))
	})
	s.details = s.details[:min(len(s.details), maxLinks)]
}

func (c *Converter) processTrace() oteltrace.TraceID {
	switch p := c.process; {
	case c.parent.IsValid():
		return c.parent.TraceID()
	case p.Job != "":
		return digest("job " + p.Job)
	case p.Run != "":
		return digest("run " + p.Run)
	}
	return digest("process " + c.process.ID)
}

func (c *Converter) addNote(note *trace.Note) {
	switch {
	case note.Vendor != nil:
		c.addVendor(note.Time, note.Vendor)
	case note.Exit != nil:
		c.summary.end = max(c.summary.end, note.Time)
	}
}

func (c *Converter) addVendor(start int64, vendor *trace.Vendor) {
	end := start + vendor.Duration
	if c.startUp == nil {
		c.startUp = c.newDetail(Mark{Lane: processLane, Part: RootPart}, start, end)
	}
	d := c.startUp
	d.start, d.end, c.summary.end = min(d.start, start), max(d.end, end), max(c.summary.end, end)

	// Notes have no trace.ID. A process with two loaders loads the same vendor twice.
	name := vendor.File + "\x00" + vendor.Library
	c.summary.loads[name]++
	sum := digest(fmt.Sprint(name, c.summary.loads[name]))
	mark := Mark{Lane: processLane, Index: binary.BigEndian.Uint64(sum[:])>>16 + 1}

	at := spanContext{Ref: Ref{d.Trace, spanID(c.seed, mark)}, parent: d.Span, sampled: d.sampled, detail: d}
	if !c.keep(&at, c.exportState.markWritten(mark), vendor.Error != "") {
		return
	}
	s := c.begin(Clean("load "+text.GetBaseName(cmp.Or(vendor.Library, vendor.File)), nameLimit), at, start, end)
	s.addString("opencl.vendor.file", vendor.File)
	s.addString("opencl.vendor.library", vendor.Library)
	s.addInt("opencl.vendor.platforms", int64(vendor.Platforms))
	if vendor.Error != "" {
		s.fail("vendor_not_loaded", vendor.Error)
		s.addString("opencl.error.explanation", vendor.Error)
	}
	c.emit(mark)
}

// CloseDetails hands out the roots that are still open, once the last call has been added.
func (c *Converter) CloseDetails() error {
	c.closeDetail(c.startUp)
	for _, number := range slices.Sorted(maps.Keys(c.lanes)) {
		c.closeDetail(c.lanes[number].detail)
	}
	return c.err
}

// Finish hands out what is left, and last the span of the process.
func (c *Converter) Finish(losses trace.Losses) error {
	if err := c.CloseDetails(); err != nil {
		return err
	}
	sum := &c.summary
	s := &c.span
	s.reset(Clean(cmp.Or(c.process.Name, "process"), nameLimit), c.self, c.process.Start, sum.end)
	s.Parent, s.RemoteParent = c.parent.SpanID(), c.parent.IsValid()
	sum.pickLinks()
	for _, d := range sum.details {
		s.Links = append(s.Links, d.Ref)
	}
	s.DroppedLinks = sum.detailCount - len(sum.details)
	s.addInt("opencl.calls", sum.calls)
	s.addInt("opencl.errors", sum.errors)
	s.addString("opencl.attach.mode", c.model.Attach.Mode)
	s.addString("opencl.loader", c.model.Attach.Loader)
	s.addString("opencl.trace.losses", strings.Join(losses.Notices(), "\n"))
	if d := c.model.Diagnosis; d != nil {
		s.addString("opencl.diagnosis.code", d.Code)
		s.addString("opencl.diagnosis.cause", d.Cause)
		s.addString("opencl.diagnosis.evidence", strings.Join(d.Evidence, "\n"))
		s.addString("opencl.diagnosis.fix", d.Fix)
	}
	exit := cmp.Or(c.model.Exit, new(trace.Exit))
	if c.model.Exit != nil {
		s.addInt("process.exit.code", int64(exit.Status))
	}
	switch {
	case exit.Signal != "":
		s.fail(exit.Signal, "the process was ended by "+exit.Signal)
	case c.model.Diagnosis != nil:
		s.fail(c.model.Diagnosis.Code, c.model.Diagnosis.Cause)
	case exit.Status != 0:
		s.fail("exit_status", fmt.Sprintf("the process exited with status %d", exit.Status))
	}
	at := spanContext{sampled: sum.needed || c.sample(c.parent, c.self.Trace)}
	if c.keep(&at, c.exportState.markWritten(processMark), s.Failed) {
		c.emit(processMark)
	}
	return c.err
}

// Resource describes the traced process. Its own OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES
// come first, and then those that getenv gives.
func Resource(p trace.Process, getenv func(string) string) attribute.Set {
	var all []attribute.KeyValue // of two with one key, the later counts
	add := func(key, value string) {
		if value = strings.TrimSpace(value); key != "" && value != "" {
			all = append(all, attribute.String(Clean(key, nameLimit), Clean(value, defaultTextLimit)))
		}
	}
	add("service.name", cmp.Or(p.Name, "unknown_service"))
	add("service.instance.id", p.ID)
	add("host.name", p.Host)
	add("process.executable.name", getExecutableName(p))
	add("process.executable.path", p.Executable)
	add("opencl.run.id", p.Run)
	add("opencl.job.id", p.Job)
	add("opencl.job.rank", p.Rank)
	// The name "opentelemetry" is reserved for spans that the official SDK has made.
	add("telemetry.sdk.name", Scope)
	add("telemetry.sdk.language", "go")
	add("telemetry.sdk.version", config.Version)
	add("telemetry.distro.name", Scope)
	add("telemetry.distro.version", p.Version)
	all = append(all, attribute.Int("process.pid", p.PID), attribute.Int("process.parent_pid", p.ParentPID))
	for _, from := range [][2]string{{getenv("OTEL_RESOURCE_ATTRIBUTES"), getenv("OTEL_SERVICE_NAME")},
		{p.Resource, p.Service}} {
		for pair := range strings.SplitSeq(from[0], ",") {
			key, value, _ := strings.Cut(pair, "=")
			add(percentDecode(strings.TrimSpace(key)), percentDecode(value))
		}
		add("service.name", from[1])
	}
	return attribute.NewSet(all...)
}

// getExecutableName differs from Process.Name, which comes from argv[0], for a program that is run through a link.
func getExecutableName(p trace.Process) string {
	if p.Executable == "" {
		return p.Name
	}
	return text.GetBaseName(p.Executable)
}

// percentDecode returns invalid input unchanged.
func percentDecode(encoded string) string {
	if decoded, err := url.PathUnescape(encoded); err == nil {
		return decoded
	}
	return encoded
}

// Attributes returns a Resource in the form that spans use.
func Attributes(resource attribute.Set) []Attribute {
	var all []Attribute
	for _, kv := range resource.ToSlice() {
		if kv.Value.Type() == attribute.INT64 {
			all = append(all, Attribute{Key: string(kv.Key), Kind: Int, Int: kv.Value.AsInt64()})
		} else {
			all = append(all, Attribute{Key: string(kv.Key), Kind: Text, Text: []byte(kv.Value.AsString())})
		}
	}
	return all
}

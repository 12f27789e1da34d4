package spans

import (
	"slices"

	"cltap/internal/analysis/model"
	"cltap/trace"
)

// plan is what is computed once for each function.
type plan struct {
	name string
	keys []string // for each parameter
	// The indexes of parameters, or -1.
	waitList, event, programQuery int

	// A loop makes the same few calls again and again. Their arguments are decoded and encoded once.
	cache                [4]cachedCall
	callCount, missCount uint64
}

type cachedCall struct {
	call    *trace.Call
	shared  *Shared
	lastUse uint64 // plan.callCount, when it last matched
}

// cacheInsertInterval is how many calls go unmatched for each that is cached, which costs allocations.
// It is a prime, so that it synchronizes with no short loop.
const cacheInsertInterval = 61

func (c *Converter) findPlan(f *trace.Function) *plan {
	for len(c.plans) <= f.Index {
		c.plans = append(c.plans, nil)
	}
	if p := c.plans[f.Index]; p != nil {
		return p
	}
	p := &plan{name: Clean(f.Name, nameLimit), waitList: -1, event: -1, programQuery: -1}
	for i, param := range f.Params {
		p.keys = append(p.keys, "opencl."+Clean(param.Name, nameLimit))
		switch {
		case param.Name == "event_wait_list", param.Name == "event_list":
			p.waitList = i
		case param.Name == "event" && f.Enqueues(), param.Name == "result" && f.Name == "clCreateUserEvent":
			p.event = i
		case param.Name == "param_name" && f.Name == "clGetProgramInfo":
			p.programQuery = i
		}
	}
	c.plans[f.Index] = p
	return p
}

// addArguments gives a span that has no attributes yet those of the call's arguments and its call site.
func (c *Converter) addArguments(call *trace.Call, p *plan) {
	p.callCount++
	oldest := &p.cache[0]
	for i := range p.cache {
		cached := &p.cache[i]
		if cached.call != nil && call.StackNumber == cached.call.StackNumber && call.Repeats(cached.call) {
			cached.lastUse, c.span.Shared = p.callCount, cached.shared
			return
		}
		if cached.lastUse < oldest.lastUse {
			oldest = cached
		}
	}
	c.decodeArguments(call, p)
	if p.missCount++; p.missCount%cacheInsertInterval == 0 {
		attributes := slices.Clone(c.span.Attributes)
		for i, a := range attributes {
			attributes[i].Text, attributes[i].Ints = slices.Clone(a.Text), slices.Clone(a.Ints)
		}
		*oldest = cachedCall{call.Clone(), &Shared{Attributes: attributes}, p.callCount}
	}
}

func (c *Converter) decodeArguments(call *trace.Call, p *plan) {
	c.args = call.Args(c.args[:0])
	s := &c.span
	var kernel, device string
	for i := range c.args {
		key, value := p.keys[i], &c.args[i]
		replacement, isRedacted := c.filter.FilterArgument(call.Function, c.args, i)
		switch form := value.Form(); {
		case form == trace.Absent, p.programQuery >= 0 && key == "opencl.param_value" && isCode(c.args[p.programQuery]):
		case isRedacted:
			s.addAppended(key, append(s.text, replacement...))
		case form == trace.Handle:
			object := value.Object()
			s.addAppended(key, object.Append(s.text))
			switch object.Kind {
			case "kernel":
				kernel = object.Label
			case "queue", "device":
				device = object.Label
			}
		case form == trace.Number && value.Plain():
			s.addInt(key, value.Int())
		case form == trace.Numbers && value.Plain():
			c.numbers = value.Uints(c.numbers[:0])
			from := len(s.ints)
			for _, n := range c.numbers {
				s.ints = append(s.ints, int64(n))
			}
			s.Attributes = append(s.Attributes, Attribute{Key: key, Kind: Ints, Ints: s.ints[from:]})
		case form == trace.Data && value.Type.Class == trace.ClassChar:
			s.addAppended(key, append(s.text, value.Bytes()...))
		default:
			s.addAppended(key, value.AppendText(s.text))
		}
	}
	s.addString("opencl.kernel.name", kernel)
	s.addString("opencl.device.name", device)
	c.addCallSite(call)
}

// addKernelArguments accepts a nil launch.
func (c *Converter) addKernelArguments(launch *model.Launch) {
	if launch != nil && len(launch.Arguments) > 0 {
		c.span.addAppended("opencl.kernel.arguments", c.filter.AppendKernelArguments(c.span.text, launch))
	}
}

// isCode reports whether a query of clGetProgramInfo returns the program's code.
func isCode(query trace.Value) bool {
	const source, binaries, il = 0x1164, 0x1166, 0x1169
	n := query.Uint()
	return n == source || n == binaries || n == il
}

package trace

import (
	"strings"
	"testing"
)

func FuzzKernelLabel(f *testing.F) {
	f.Add("program 1 0\ndevice 1 0 -1 8 4096\ncount 1\nparameter 4510 4515 0\tfloat\tgain\n", "scale")
	f.Add("count 2\nparameter 4510\nfuture line\n", "name \ncount 3")
	f.Fuzz(func(t *testing.T, lines, name string) {
		n := newNames(new(Schema), Version)
		n.addLabel([]byte("source 10 20"))
		parsedName, d := n.parseKernelLabel(lines + "\nname " + name)
		if parsedName != name && !strings.Contains(lines, "name ") {
			t.Errorf("name %q, expected %q", parsedName, name)
		}
		if d.ParameterCount < -1 || d.Parameters != nil && len(d.Parameters) != d.ParameterCount {
			t.Errorf("%d parameters, with a count of %d", len(d.Parameters), d.ParameterCount)
		}
	})
}

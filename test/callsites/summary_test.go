package callsites

import (
	"testing"

	"cltap/internal/testenv"
)

func TestSummaryNamesAccumulatedObjectsAndTheirCaller(t *testing.T) {
	t.Parallel()
	program := testenv.Compile(t, "testdata/helper.c", "-O2", "-g", "-lOpenCL")
	findLine := func(marker string) string { return findMarkedLine(t, "helper.c", marker) }
	for title, arguments := range map[string][]string{"Never released": nil, "Live objects": {"abort"}} {
		summary := testenv.Setup{}.Run(t, append([]string{testenv.Cltap(t), "run", "--", program}, arguments...)...).Stderr
		objects := findSection(t, summary, title)
		assertContains(t, objects, "event 20 clCreateUserEvent "+findLine("event")+" (create_event) "+findLine("leak")+" (main)",
			findLine("buffer")+" (create_buffer)")
		assertLacks(t, objects, findLine("first"))
		assertLacks(t, objects, "clCreateContext")
	}
}

package testenv

import "testing"

// BuildArtifact has build write a file, once in each test process, and returns its path: name under build/test.
func BuildArtifact(t testing.TB, name string, build func(output string) error) string {
	t.Helper()
	path := scratch(t, name)
	return once(t, path, func() (string, error) { return place(path, build) })
}

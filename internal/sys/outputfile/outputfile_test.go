package outputfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"cltap/internal/testenv"
)

func readFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func TestEarlierFileIsReplacedOnlyAfterSuccess(t *testing.T) {
	errExport := errors.New("export failed")
	for name, create := range map[string]func(string) (*File, error){"staged": Create, "visible": CreateVisible} {
		for _, test := range []struct {
			earlier  string
			failure  error
			expected string
		}{
			{"earlier", nil, "new"},
			{"earlier", errExport, "earlier"},
			{"", nil, "new"},
			{"", errExport, "new"},
		} {
			directory := t.TempDir()
			path, link := filepath.Join(directory, "output"), filepath.Join(t.TempDir(), "link")
			testenv.Must(t, os.Symlink(path, link))
			if test.earlier != "" {
				testenv.Must(t, os.WriteFile(path, []byte(test.earlier), 0o644))
			}
			file, err := create(link)
			testenv.Must(t, err)
			_, err = io.WriteString(file, "new")
			testenv.Must(t, err)
			if content := readFile(path); content != map[string]string{"staged": test.earlier, "visible": "new"}[name] {
				t.Errorf("%s %+v: before Finish the file holds %q", name, test, content)
			}
			if err := file.Finish(test.failure); !errors.Is(err, test.failure) {
				t.Errorf("%s %+v: Finish returns %v", name, test, err)
			}
			entries, err := os.ReadDir(directory)
			testenv.Must(t, err)
			info, err := os.Stat(path)
			testenv.Must(t, err)
			if content := readFile(path); content != test.expected || len(entries) != 1 || content == "new" && info.Mode() != fileMode {
				t.Errorf("%s %+v: the file holds %q with mode %v, among %v", name, test, content, info.Mode(), entries)
			}
		}
	}
}

func TestFileSystemWithoutUnnamedFiles(t *testing.T) {
	path := testenv.Write(t, filepath.Join(t.TempDir(), "output"), "earlier")
	file, err := Create(path)
	testenv.Must(t, errors.Join(err, file.file.Close()))
	file.file, err = os.Create(path + ".unlinked") // It cannot be linked again.
	testenv.Must(t, errors.Join(err, os.Remove(path+".unlinked")))
	_, err = io.WriteString(file, "new")
	testenv.Must(t, file.Finish(err))
	if content := readFile(path); content != "new" {
		t.Errorf("the file holds %q", content)
	}
}

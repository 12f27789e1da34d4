package ldso

import (
	"bufio"
	"io"
	"regexp"
	"strings"
)

// LogVariables makes the dynamic linker of each process write its work to prefix.PID.
func LogVariables(prefix string) map[string]string {
	return map[string]string{"LD_DEBUG": "libs,files", "LD_DEBUG_OUTPUT": prefix}
}

var (
	logRequest = regexp.MustCompile(`^file=(.*) \[\d+\];  (?:needed|dynamically loaded) by (.*) \[\d+\]$`)
	logSearch  = regexp.MustCompile(`^ search path=.*\t\((RPATH|RUNPATH|LD_LIBRARY_PATH|system search path)(?: from file (.*))?\)$`)
	logMapped  = regexp.MustCompile(`^file=(.*) \[\d+\];  generating link map$`)
)

// ReadLog lists the libraries that a process asked for, in order, found or not.
func ReadLog(log io.Reader) (all []Found) {
	var tried Found
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		_, line, _ := strings.Cut(lines.Text(), ":\t")
		if match := logRequest.FindStringSubmatch(line); match != nil {
			all = append(all, Found{Name: match[1], For: match[2]})
			tried = Found{Name: match[1], For: match[2], Path: match[1], Source: ByPath}
		} else if match := logSearch.FindStringSubmatch(line); match != nil {
			if tried.Source, tried.Owner = Source(match[1]), match[2]; match[1] == "system search path" {
				tried.Source = Default
			}
		} else if strings.HasPrefix(line, " search cache=") {
			tried.Source, tried.Owner = Cache, ""
		} else if path, ok := strings.CutPrefix(line, "  trying file="); ok {
			tried.Path = path
		} else if match := logMapped.FindStringSubmatch(line); match != nil && len(all) > 0 && match[1] == tried.Name {
			all[len(all)-1] = tried
		}
	}
	return all
}

package core

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

var (
	supportedLocation = regexp.MustCompile(`^(u|(c|rsp|rbp)[-+]\d+)$`)
	registerAlias     = regexp.MustCompile(` \(\w+\)`)
	descriptionEntry  = regexp.MustCompile(` FDE .* pc=\w+\.\.(\w+)`)
)

// readReferenceRules returns an address of each row in libc's unwind tables, and the row as readelf interprets it.
func readReferenceRules(t *testing.T) (addresses, rules []string) {
	t.Helper()
	path, err := exec.Command("cc", "-print-file-name=libc.so.6").Output()
	testenv.Must(t, err)
	tables, err := exec.Command("readelf", "--debug-dump=frames-interp,no-follow-links", strings.TrimSpace(string(path))).Output()
	testenv.Must(t, err)
	for entry := range strings.SplitSeq(registerAlias.ReplaceAllString(string(tables), ""), "\n\n") {
		lines := strings.Split(strings.TrimSpace(entry), "\n")
		match := descriptionEntry.FindStringSubmatch(lines[0])
		if match == nil || len(lines) < 3 {
			continue
		}
		rows := append(lines[2:], match[1])
		for index, row := range rows[:len(rows)-1] {
			cells := map[string]string{"rbp": "u"}
			for column, name := range strings.Fields(lines[1]) {
				cells[name] = strings.Fields(row)[column]
			}
			if strings.HasPrefix(rows[index+1], cells["LOC"]) {
				continue // The row covers no address.
			}
			locations := []string{cells["CFA"], cells["rbp"], cells["ra"]}
			for i, location := range locations {
				if !supportedLocation.MatchString(location) {
					locations[i] = "other"
				}
			}
			addresses, rules = append(addresses, cells["LOC"]), append(rules, strings.Join(locations, ","))
		}
	}
	return addresses, rules
}

func TestUnwindRulesMatchReadelf(t *testing.T) {
	addresses, expected := readReferenceRules(t)
	rules := runModule(t, "unwind_rules", "rule "+strings.Join(addresses, "\nrule "))
	if len(expected) < 10_000 || len(rules) != len(expected) {
		t.Fatalf("got %d rules for %d rows, expected over 10,000", len(rules), len(expected))
	}
	for index, rule := range rules {
		if rule != expected[index] {
			t.Errorf("the rule at %s is %s, expected %s", addresses[index], rule, expected[index])
		}
	}
}

func TestDamagedUnwindTablesAreHarmless(t *testing.T) {
	const copyCount, lookupCount = 1000, 200 * 1000
	foundCount, err := strconv.Atoi(runModule(t, "unwind_rules", fmt.Sprintf("damage %x", copyCount))[0])
	if err != nil || foundCount == 0 || foundCount >= lookupCount {
		t.Errorf("%d of %d lookups found a rule (%v), expected some but not all", foundCount, lookupCount, err)
	}
}

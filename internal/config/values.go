package config

import (
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// fold removes the differences that people do not mean: letter case, and the spaces or carriage
// return that an environment file leaves.
func fold(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

func choice(dst *string, value string, allowed ...string) error {
	value = fold(value)
	if !slices.Contains(allowed, value) {
		last := len(allowed) - 1
		return fmt.Errorf("expected %s or %s", strings.Join(allowed[:last], ", "), allowed[last])
	}
	*dst = value
	return nil
}

func toggle(dst *bool, value string) error {
	switch fold(value) {
	case "1", "true", "yes", "on":
		*dst = true
	case "0", "false", "no", "off":
		*dst = false
	default:
		return errors.New("expected 1 or 0")
	}
	return nil
}

func parseRate(dst *int, value string) error {
	rate, err := strconv.ParseInt(fold(value), 10, 32)
	if err != nil || rate < 0 {
		return errors.New("expected a whole number of spans per second, or 0 for no limit")
	}
	*dst = int(rate)
	return nil
}

func patterns(dst *[]string, value string) error {
	var list []string
	for pattern := range strings.SplitSeq(value, ",") {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			continue
		}
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
		if strings.Contains(pattern, "/") {
			return fmt.Errorf("%q: expected a program's name, without its folder", pattern)
		}
		list = append(list, pattern)
	}
	*dst = list
	return nil
}

// size reads units as GNU tools do: M and MiB are binary, MB is decimal. go-humanize would do this
// too, but its start-up work would be paid in every traced program.
func size(dst *int64, value string) error {
	errSize := errors.New("expected a size such as 500M or 2GiB, or 0 for no limit")
	value = fold(value)
	unit := strings.TrimLeft(value, "0123456789.")
	bytes, err := strconv.ParseFloat(value[:len(value)-len(unit)], 64)
	if err != nil {
		return errSize
	}
	if unit = strings.TrimSpace(unit); unit != "" && unit != "b" {
		power := float64(strings.IndexByte("kmgt", unit[0]) + 1)
		switch rest := unit[1:]; {
		case power > 0 && (rest == "" || rest == "ib"):
			bytes *= math.Pow(1024, power)
		case power > 0 && rest == "b":
			bytes *= math.Pow(1000, power)
		default:
			return errSize
		}
	}
	if bytes >= math.MaxInt64 {
		return errors.New("too large; 0 means no limit")
	}
	*dst = int64(math.Ceil(bytes))
	return nil
}

package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/model"
	"cltap/internal/view/progress"
)

// timeFlag is a duration that may also be a number of seconds, as cltap show prints times.
type timeFlag struct {
	nanoseconds *int64
	allowsZero  bool
}

func (f timeFlag) Set(value string) error {
	value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
	duration, err := time.ParseDuration(value)
	if err != nil {
		duration, err = time.ParseDuration(value + "s")
	}
	switch {
	case err != nil:
		return errors.New("expected a time such as 1.5, 200ms or 2m")
	case duration < 0 || duration == 0 && !f.allowsZero:
		return errors.New("expected a time over 0")
	}
	*f.nanoseconds = int64(duration)
	return nil
}

func (f timeFlag) String() string {
	if *f.nanoseconds == 0 {
		return ""
	}
	return time.Duration(*f.nanoseconds).String()
}

func (timeFlag) Type() string { return "time" }

// windowFlags holds the flags that restrict a reader to a part of a run.
type windowFlags struct {
	processFlags
	selection model.Selection
}

func (w *windowFlags) declareWindow(cmd *cobra.Command) {
	w.declareProcess(cmd)
	flags, s := cmd.Flags(), &w.selection
	flags.Var(timeFlag{&s.From, true}, "from", "only calls that began at least this long after the program did, such as 1.5 or 200ms")
	flags.Var(timeFlag{&s.To, false}, "to", "only calls that began less than this long after the program did")
	flags.Var(timeFlag{&s.Last, false}, "last", "only calls that began in this much time before the trace's end")
	flags.StringArrayVar(&s.Ranges, "range", nil, "only calls in a cltap.h range with this `name` or pattern; may be repeated")
}

// resolveWindow returns nil if no flag restricts the run.
func (w *windowFlags) resolveWindow(cmd *cobra.Command, files []string) (*model.Window, error) {
	s := w.selection
	switch {
	case s.Last == 0 && s.To != 0 && s.To <= s.From:
		return nil, fmt.Errorf("--to %s is not after --from %s", time.Duration(s.To), time.Duration(s.From))
	case s.Last == 0:
		return s.Resolve(files, nil), nil
	case s.From != 0 || s.To != 0:
		return nil, errors.New("--last cannot be combined with --from or --to")
	}
	bar := progress.New(cmd.ErrOrStderr(), "Finding the end", files)
	defer bar.Clear()
	return s.Resolve(files, bar), nil
}

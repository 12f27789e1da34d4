package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/model"
	"cltap/internal/analysis/report"
	"cltap/internal/text"
	"cltap/internal/view/page"
	"cltap/internal/view/progress"
	"cltap/internal/view/reporttext"
)

func newReportCommand() *cobra.Command {
	var output reportOutput
	var html string
	cmd := &cobra.Command{
		Use:   "report [TRACE]",
		Short: "Say where the time went and what went wrong",
		Long: `Report explains failed calls, says where a crashed or running program stands, and ranks kernels,
transfers and functions by time. It also lists objects never released, and advice.

TRACE is a file or a folder of them. Left out, it is the newest.`,
		Example: `  cltap report
  cltap report --all traces/
  cltap report --from 2s --range frame
  cltap report --html report.html
  cltap report --json > baseline.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := output.findTraces(args)
			if err != nil {
				return err
			}
			window, err := output.resolveWindow(cmd, files)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("html") {
				return writePage(cmd, html, files, window)
			}
			r, err := buildReport(cmd, files, window)
			if r == nil {
				return err
			}
			if output.json {
				r.AddRuns(files, nil)
				return errors.Join(err, writeIndentedJSON(cmd.OutOrStdout(), r))
			}
			return errors.Join(err, reporttext.WriteReport(cmd.OutOrStdout(), r, output.rows()))
		},
	}
	output.declare(cmd)
	cmd.Flags().StringVar(&html, "html", "", "write a page with the report and a timeline to `FILE`, or - for standard output")
	cmd.MarkFlagsMutuallyExclusive("html", "json")
	cmd.MarkFlagsMutuallyExclusive("html", "all")
	return cmd
}

func writePage(cmd *cobra.Command, path string, files []string, window *model.Window) error {
	reserveHeap()
	p, unread := page.Read(files, window, cmd.ErrOrStderr())
	if p == nil {
		return unread
	}
	if path == "-" {
		return errors.Join(unread, p.Write(cmd.OutOrStdout()))
	}
	output, err := createOutput(path, files, false)
	if err != nil {
		return err
	}
	return output.Finish(errors.Join(unread, p.Write(output)))
}

// reportOutput holds the flags that report and diff share.
type reportOutput struct {
	windowFlags
	json, all bool
}

func (o *reportOutput) declare(cmd *cobra.Command) {
	o.declareWindow(cmd)
	cmd.Flags().BoolVar(&o.json, "json", false, "print everything as JSON")
	cmd.Flags().BoolVar(&o.all, "all", false, "print every row, not only the first of each table")
}

func (o *reportOutput) rows() int {
	if o.all {
		return 0
	}
	return 12
}

func buildReport(cmd *cobra.Command, files []string, window *model.Window) (*report.Report, error) {
	reserveHeap()
	bar := progress.New(cmd.ErrOrStderr(), "Reading", files)
	defer bar.Clear()
	return report.Build(files, window, bar)
}

func writeIndentedJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(text.JSONWriter{Output: w})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

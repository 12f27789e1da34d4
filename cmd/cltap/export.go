package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cltap/exporters/chrome"
	"cltap/exporters/pipeline"
	"cltap/exporters/pprof"
	"cltap/internal/analysis/model"
	"cltap/internal/text"
	"cltap/internal/view/progress"
	"cltap/trace"
)

// exportFormat is a value of --format. It has spans or whole, or neither if it goes to a collector.
type exportFormat struct {
	name, about string
	binary      bool
	spans       *pipeline.Format
	// whole writes files that have been read to their end, and so cannot follow.
	whole func(w io.Writer, files []string, window *model.Window, progress model.Progress) (notices []string, err error)
}

var exportFormats = []exportFormat{
	{name: "console", about: "spans as the OpenTelemetry SDK prints them, one a line", spans: &pipeline.Console},
	{name: "otlp", about: "spans and metrics, sent to the collector that OTEL_EXPORTER_OTLP_* names"},
	{name: "otlp-json", about: "spans in OTLP's JSON file format", spans: &pipeline.OTLPJSON},
	{name: "chrome", about: "a timeline for Perfetto", whole: chrome.Write},
	{name: "pprof", about: "a profile for go tool pprof", binary: true, whole: pprof.Write},
}

type exportFlags struct {
	windowFlags
	format, output           string
	follow, detached, resend bool
	retryTimeout             time.Duration
}

func newExportCommand() *cobra.Command {
	var flags exportFlags
	long := "Export a trace, or a folder of them. Left out, TRACE is the newest.\n\nFormats:"
	var names []string
	for _, f := range exportFormats {
		long += fmt.Sprintf("\n  %-10s %s", f.name, f.about)
		names = append(names, f.name)
	}
	cmd := &cobra.Command{
		Use:   "export [flags] [TRACE]",
		Short: "Turn a trace into OpenTelemetry spans, a timeline or a profile",
		Long:  long,
		Example: `  cltap export --format otlp-json -o spans.json
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 cltap export --format otlp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.detached && len(args) > 0 {
				return pipeline.Detached(args)
			}
			if err := cobra.MaximumNArgs(1)(cmd, args); err != nil {
				return err
			}
			i := slices.Index(names, strings.ToLower(flags.format))
			if i < 0 {
				return fmt.Errorf("there is no format %q: choose from %s", flags.format, strings.Join(names, ", "))
			}
			return flags.export(cmd, exportFormats[i], args)
		},
	}
	flags.declareWindow(cmd)
	cmd.Flags().StringVarP(&flags.format, "format", "f", "console", strings.Join(names, ", "))
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "write to `FILE` instead of standard output")
	cmd.Flags().BoolVar(&flags.follow, "follow", false, "go on until the traced processes end")
	cmd.Flags().BoolVar(&flags.resend, "resend", false, "with otlp, also send what the collector accepted before")
	cmd.Flags().DurationVar(&flags.retryTimeout, "retry-for", 30*time.Second,
		"with otlp, give up after this long without an answer")
	cmd.Flags().BoolVar(&flags.detached, "detached", false, "run as the exporter that the library starts")
	cmd.Flags().Lookup("detached").Hidden = true
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (flags exportFlags) export(cmd *cobra.Command, format exportFormat, args []string) (err error) {
	out, log := cmd.OutOrStdout(), cmd.ErrOrStderr()
	sends := format.spans == nil && format.whole == nil
	switch toFile := flags.output != "" && flags.output != "-"; {
	case sends && flags.output != "":
		return errors.New("--format otlp sends to a collector: for a file, use --format otlp-json")
	case flags.follow && format.whole != nil:
		return fmt.Errorf("--format %s needs the whole trace, so it cannot --follow", format.name)
	case flags.follow && flags.selection.Describe() != "":
		return errors.New("--follow cannot be combined with --from, --to, --last or --range")
	case flags.retryTimeout <= 0:
		return errors.New("--retry-for must be longer than 0s")
	case format.binary && !toFile && progress.IsTerminal(out):
		return fmt.Errorf("--format %s is not text: name a file with -o", format.name)
	}
	files, err := flags.findTraces(args)
	if err != nil {
		return err
	}
	window, err := flags.resolveWindow(cmd, files)
	if err != nil {
		return err
	}
	if flags.output != "" && flags.output != "-" {
		file, createErr := createOutput(flags.output, files, flags.follow)
		if createErr != nil {
			return createErr
		}
		defer func() { err = file.Finish(err) }()
		out = file
	}
	var bar *progress.Bar
	if sends && !flags.follow {
		bar = progress.New(log, "Sending", files)
	} else if !flags.follow {
		bar = progress.Beside(out, log, "Exporting", files)
	}
	defer bar.Clear()
	if format.whole != nil {
		reserveHeap()
		notices, err := format.whole(out, files, window, bar)
		bar.Clear()
		for _, notice := range notices {
			fmt.Fprintln(log, "cltap:", text.Line(notice))
		}
		return err
	}

	// Every request is a megabyte of garbage, and little else is on the heap.
	debug.SetGCPercent(400)

	// The first interrupt ends the export in good order, and the second at once.
	interrupted, restore := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer restore()
	context.AfterFunc(interrupted, restore)
	ctx := interrupted
	if flags.follow {
		ctx = cmd.Context()
	}
	e := pipeline.New(ctx,
		pipeline.Options{Log: log, Resend: flags.resend, Window: window, RetryTimeout: flags.retryTimeout, Progress: bar})
	if sends {
		err = e.AddOTLP()
	} else {
		err = e.AddFile(out, *format.spans)
	}
	switch {
	case err != nil:
		return err
	case !flags.follow:
		return e.Export(files)
	}
	context.AfterFunc(interrupted, e.Stop)
	return e.Follow(func() ([]string, error) {
		if len(args) == 0 || len(flags.pids) > 0 { // the newest may be another by now
			return files, nil
		}
		return trace.Find(args[0])
	})
}

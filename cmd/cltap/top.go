package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"cltap/internal/analysis/live"
	"cltap/internal/view/progress"
	"cltap/internal/view/top"
	"cltap/trace"
)

func newTopCommand() *cobra.Command {
	var process processFlags
	var isJSON, readsAll bool
	cmd := &cobra.Command{
		Use:   "top [TRACE]",
		Short: "Watch the traced processes that are running",
		Long: `Top shows each running process's calls and errors a second, device busy share, memory and objects,
the busiest kernels and call sites, and any blocked call with its cause. Enter opens a process, and
q quits. Without a terminal, or with --json, it prints one snapshot.

TRACE is a file or a directory. Left out, it is every process of this user.`,
		Example: `  cltap top
  cltap top --pid 4021
  cltap top --json | jq '.processes[].blocked'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := process.listTraces(args); err != nil {
				return err
			}
			monitor := live.NewMonitor(func() []string {
				paths, _, _ := searchTraces(args) // A directory may be removed while it is watched.
				if len(process.pids) > 0 {
					paths, _ = trace.SelectProcesses(paths, process.pids)
				}
				return paths
			})
			defer monitor.Close()
			monitor.ReadsWholeTraces = readsAll
			out := cmd.OutOrStdout()
			if !isJSON && progress.IsTerminal(out) && progress.IsTerminal(os.Stdin) && os.Getenv("TERM") != "dumb" {
				return top.Run(out, monitor, len(process.pids) == 1)
			}
			snapshot := monitor.Poll()
			for _, pid := range process.pids {
				if !slices.ContainsFunc(snapshot.Processes, func(p live.Process) bool { return p.PID == pid }) {
					return fmt.Errorf("pid %d has ended: see cltap report --pid %[1]d", pid)
				}
			}
			if isJSON {
				return writeIndentedJSON(out, snapshot)
			}
			return top.WriteSnapshot(out, snapshot, len(process.pids) > 0)
		},
	}
	process.declareProcess(cmd)
	cmd.Flags().BoolVar(&isJSON, "json", false, "print one snapshot as JSON")
	cmd.Flags().BoolVar(&readsAll, "all", false, "read large traces from their start, to count their memory and objects")
	return cmd
}

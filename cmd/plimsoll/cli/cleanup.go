package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newCleanupCommand(a *app) *cobra.Command {
	var options scenarios.CleanupOptions
	var cluster clusters.Spec
	var ids []string
	var all bool
	command := &cobra.Command{
		Use:   "cleanup [RUN-ID | REPORT-DIR]...",
		Short: "Remove what a killed run left, and undo its faults",
		Long: `Undo a run's faults and remove its objects, from the record that it kept on this machine.
For a run from elsewhere, name its cluster: its objects are then found by their label.
With no run given, list the runs that have left something.`,
		Example: `  plimsoll cleanup
  plimsoll cleanup 20260314-101500-x7k2pq
  plimsoll cleanup results --kubeconfig staging.yaml`,
		RunE: func(command *cobra.Command, args []string) error {
			if cluster.NamesExisting() {
				cluster.Provider, options.Cluster = clusters.Existing, &cluster
			}
			for _, arg := range args {
				id, err := runIDOf(arg)
				if err != nil {
					return err
				}
				ids = append(ids, id)
			}
			switch {
			case options.Timeout < 0:
				return errors.New("--timeout must not be negative")
			case all && (len(ids) > 0 || options.Cluster != nil):
				return errors.New("--all takes neither a run nor a cluster")
			case len(ids) == 0 && options.Cluster != nil:
				return errors.New("name the run to clean up: its id is in its report, and in the label plimsoll.dev/run of its objects")
			case len(ids) > 0:
				return a.cleanUp(command.Context(), ids, options)
			}
			runs, err := scenarios.Uncleaned(options.Provider)
			if err != nil {
				return err
			}
			if len(runs) == 0 {
				fmt.Fprintln(a.stderr, "no run on this machine is known to have left anything")
				return nil
			}
			table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "RUN\tSTARTED\tSCENARIO")
			for _, run := range runs {
				ids = append(ids, run.ID)
				fmt.Fprintf(table, "%s\t%s\t%q\n", run.ID, run.Started.Format(time.DateTime), run.Scenario)
			}
			if err := table.Flush(); err != nil || !all {
				return err
			}
			return a.cleanUp(command.Context(), ids, options)
		},
	}
	command.Flags().StringArrayVar(&ids, "run-id", nil, "a run to clean up, in place of an argument (repeatable)")
	command.Flags().BoolVar(&all, "all", false, "clean up every run that is listed")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "how long to wait for objects to go (default 10m)")
	registerExisting(command, &cluster)
	return command
}

// runIDOf takes the id from a report, or from a report's folder. Anything that is no file is an id itself.
func runIDOf(arg string) (string, error) {
	info, err := os.Stat(arg)
	if err != nil {
		return arg, nil
	}
	if info.IsDir() {
		arg = filepath.Join(arg, store.FileName)
	}
	report, err := store.Read(arg)
	if err != nil {
		return "", err
	}
	return report.Run.ID, nil
}

func (a *app) cleanUp(ctx context.Context, ids []string, options scenarios.CleanupOptions) error {
	shown := startProgress(a.stderr, false)
	defer shown.stop()
	options.Log = shown.log
	var problems []error
	leftOver := false
	for _, id := range ids {
		left, err := scenarios.Cleanup(ctx, id, options)
		problems = append(problems, err)
		for _, line := range left {
			leftOver = true
			fmt.Fprintf(a.stdout, "run %s left %s\n", id, line)
		}
		if err == nil && len(left) == 0 {
			fmt.Fprintf(a.stdout, "nothing is known to be left of run %s\n", id)
		}
	}
	if leftOver {
		return exitWith(exitFail, errors.Join(problems...))
	}
	return errors.Join(problems...)
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

type cleanupFlags struct {
	options scenarios.CleanupOptions
	cluster clusters.Spec
	runIDs  []string
	all     bool
}

func newCleanupCommand(a *app) *cobra.Command {
	var flags cleanupFlags
	command := &cobra.Command{
		Use:   "cleanup [RUN-ID | REPORT-DIR]...",
		Short: "Remove what a killed run left, and undo its faults",
		Long: `Undo a run's faults and remove its objects, from the record that it kept on this machine.
A folder stands for every run in it, such as those of --repeat or the trials of a search.
For a run from elsewhere, name its cluster: its objects are then found by their label.
With no run given, list the runs that have left something.`,
		Example: `  plimsoll cleanup
  plimsoll cleanup 20260314-101500-x7k2pq
  plimsoll cleanup results --kubeconfig staging.yaml`,
		RunE: func(command *cobra.Command, args []string) error { return flags.run(command.Context(), a, args) },
	}
	command.Flags().StringArrayVar(&flags.runIDs, "run-id", nil, "a run to clean up, in place of an argument (repeatable)")
	command.Flags().BoolVar(&flags.all, "all", false, "clean up every run that is listed")
	command.Flags().DurationVar(&flags.options.Timeout, "timeout", 0, "how long to wait for objects to go (default 10m)")
	registerExisting(command, &flags.cluster)
	return command
}

func (f *cleanupFlags) run(ctx context.Context, a *app, args []string) error {
	namesRuns := len(args)+len(f.runIDs) > 0
	namesCluster := f.cluster.NamesExisting()
	switch {
	case f.options.Timeout < 0:
		return errors.New("--timeout must not be negative")
	case f.all && (namesRuns || namesCluster):
		return errors.New("--all takes neither a run nor a cluster")
	case namesCluster && !namesRuns:
		return errors.New("name the run to clean up: its id is in its report, and in the label plimsoll.dev/run of its objects")
	case !namesRuns:
		ids, err := a.listUncleaned(f.options.Provider)
		if err != nil || !f.all {
			return err
		}
		return a.cleanUp(ctx, ids, f.options, nil)
	}
	if namesCluster {
		f.cluster.Provider = clusters.Existing
		f.options.Cluster = &f.cluster
	}
	// A report that cannot be read must not keep the other runs from being cleaned up.
	ids := f.runIDs
	var unread []error
	for _, arg := range args {
		found, err := runIDsOf(arg)
		if len(found) == 0 && err == nil {
			a.printf("%s holds no run that could have left anything\n", arg)
		}
		ids = append(ids, found...)
		unread = append(unread, err)
	}
	slices.Sort(ids)
	return a.cleanUp(ctx, slices.Compact(ids), f.options, unread)
}

// listUncleaned prints the runs that have left something, and returns their ids.
func (a *app) listUncleaned(options clusters.Options) ([]string, error) {
	runs, err := scenarios.Uncleaned(options)
	if err != nil {
		return nil, err
	}
	if len(runs) == 0 {
		fmt.Fprintln(a.stderr, "no run on this machine is known to have left anything")
		return nil, nil
	}
	var ids []string
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTARTED\tSCENARIO")
	for _, run := range runs {
		ids = append(ids, run.ID)
		fmt.Fprintf(table, "%s\t%s\t%q\n", run.ID, run.Started.Format(time.DateTime), a.redactor.Text(run.Scenario))
	}
	return ids, table.Flush()
}

// scenarioRunID matches the id of a scenario's run. The reports of a search and of Go tests have other ids, and no objects.
var scenarioRunID = regexp.MustCompile(`^\d{8}-\d{6}-`)

// runIDsOf returns the ids of the runs in a report or a folder. An argument that names no file is an id itself.
func runIDsOf(arg string) ([]string, error) {
	info, err := os.Stat(arg)
	if err != nil {
		return []string{arg}, nil
	}
	if info.IsDir() {
		return runIDsIn(arg)
	}
	report, err := store.Read(arg)
	switch {
	case err != nil:
		return nil, err
	case report.Search != nil, report.Exploration != nil:
		return runIDsIn(filepath.Dir(arg))
	case scenarioRunID.MatchString(report.Run.ID):
		return []string{report.Run.ID}, nil
	}
	return nil, nil
}

func runIDsIn(dir string) ([]string, error) {
	paths, err := store.Find(dir)
	if err == nil && len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no %s", dir, store.FileName)
	}
	var ids []string
	for _, path := range paths {
		report, readErr := store.Read(path)
		err = errors.Join(err, readErr)
		if readErr == nil && scenarioRunID.MatchString(report.Run.ID) {
			ids = append(ids, report.Run.ID)
		}
	}
	return ids, err
}

// cleanUp cleans up the runs, and returns its errors together with the earlier problems.
func (a *app) cleanUp(ctx context.Context, ids []string, options scenarios.CleanupOptions, problems []error) error {
	shown := startProgress(a.rawStderr, a.redactor, false)
	defer shown.stop()
	options.Log = shown.log
	leftOver := false
	for _, id := range ids {
		left, err := scenarios.Cleanup(ctx, id, options)
		problems = append(problems, err)
		for _, line := range left {
			leftOver = true
			a.printf("run %s left %s\n", id, line)
		}
		if err == nil && len(left) == 0 {
			a.printf("nothing is known to be left of run %s\n", id)
		}
	}
	if leftOver {
		return exitWith(exitFail, errors.Join(problems...))
	}
	return errors.Join(problems...)
}

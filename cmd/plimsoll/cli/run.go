package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newRunCommand(a *app) *cobra.Command {
	var flags runFlags
	var repeat int
	command := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Run a scenario, and report on it",
		Long: `Run a scenario file, or a bundled scenario by name. Unless the scenario or a flag says
otherwise, it gets a local cluster of its own: a real control plane with simulated nodes.`,
		Example: `  plimsoll run smoke
  plimsoll run density --nodes 100 --repeat 5 --report-dir results
  plimsoll run upgrade.yaml --cluster kind --set REPLICAS=10 --keep
  plimsoll run load.yaml --kubeconfig staging.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("repeat") && repeat < 1 {
				return errors.New("--repeat must be 1 or more")
			}
			return a.runScenario(command.Context(), args[0], &flags, repeat)
		},
	}
	flags.register(command)
	registerWorkers(command.Flags(), &flags.run)
	command.Flags().IntVar(&repeat, "repeat", 0, "run this many times, each into the next free REPORT-DIR/run-N")
	return command
}

// runScenario runs once, straight into the report folder, if repeat is 0.
func (a *app) runScenario(ctx context.Context, name string, flags *runFlags, repeat int) error {
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	var verdicts []reports.Verdict
	var root string
	for range max(repeat, 1) {
		// Each repeat is loaded anew, for a seed and namespaces of its own.
		scenario, err := scenarios.Load(name, load)
		if err == nil && root == "" {
			root, err = flags.reportRoot(scenario)
		}
		dir := root
		if err == nil && repeat > 0 {
			dir, err = nextRunDir(root)
		}
		var report *reports.Report
		if err == nil {
			report, err = a.perform(scenario, flags, dir, false, func(options scenarios.RunOptions) (*reports.Report, error) {
				return scenarios.Run(ctx, scenario, options)
			})
		}
		if report != nil {
			verdicts = append(verdicts, report.Verdict)
		}
		if err != nil || ctx.Err() != nil {
			return cutShort(verdicts, err)
		}
	}
	return exitFor(reports.Worst(verdicts...))
}

// cutShort gives the exit code of runs that an error or an interruption ended. Once there is a verdict, only a warning gives that of bad usage.
func cutShort(verdicts []reports.Verdict, err error) error {
	switch {
	case len(verdicts) == 0:
		return err
	case reports.Worst(verdicts...) == reports.Fail:
		return exitWith(exitFail, err)
	case errors.Is(err, scenarios.ErrWarned):
		return exitWith(exitUsage, err)
	default:
		return exitWith(exitInconclusive, err)
	}
}

// nextRunDir makes the first run-N that is free. Of two processes, only one can make each.
func nextRunDir(root string) (string, error) {
	err := os.MkdirAll(root, 0o777)
	for n := 1; err == nil; n++ {
		dir := filepath.Join(root, "run-"+strconv.Itoa(n))
		if err = os.Mkdir(dir, 0o777); err == nil {
			return dir, nil
		} else if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return "", fmt.Errorf("the report folder %s cannot be written: %w", root, err)
}

package cli

import (
	"context"
	"errors"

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
			if repeat > 0 {
				return a.runRepeatedly(command.Context(), args[0], &flags, repeat)
			}
			return a.runOnce(command.Context(), args[0], &flags)
		},
	}
	flags.register(command)
	registerWorkers(command.Flags(), &flags.run)
	command.Flags().IntVar(&repeat, "repeat", 0, "run this many times, each into the next free REPORT-DIR/run-N")
	return command
}

// runOnce puts the report straight into the report folder.
func (a *app) runOnce(ctx context.Context, name string, flags *runFlags) error {
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	scenario, err := scenarios.Load(name, load)
	if err != nil {
		return err
	}
	dir, err := flags.reportDir(scenario)
	if err != nil {
		return err
	}
	view := a.newRunView(flags)
	report, err := scenarios.Run(ctx, scenario, view.start(dir, scenario.Warnings()))
	return exitForRun(ctx, report, view.end(report, err))
}

func (a *app) runRepeatedly(ctx context.Context, name string, flags *runFlags, count int) error {
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	view := a.newRunView(flags)
	verdicts, err := scenarios.Repeat(ctx, name, count, load, scenarios.TrialOptions{
		Run:          view.options(),
		ReportParent: defaultReportParent,
		Started:      func(trial scenarios.Trial) { view.start(trial.Dir, trial.Warnings) },
		Ended:        func(trial scenarios.Trial) error { return view.end(trial.Report, nil) },
	})
	view.stopProgress() // of a run that ended with no report
	if err != nil || ctx.Err() != nil {
		return exitForCutShort(verdicts, err)
	}
	return exitFor(reports.Worst(verdicts...))
}

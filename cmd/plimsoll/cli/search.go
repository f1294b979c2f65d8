package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

func newSearchCommand(a *app) *cobra.Command {
	var flags searchFlags
	command := &cobra.Command{
		Use:   "search SCENARIO --vary NAME=LOW..HIGH",
		Short: "Find the largest load at which a scenario passes",
		Long: `Find the load line: the largest whole value of a variable at which the scenario passes.
Each trial is a run of its own, with its report in REPORT-DIR/trial-N. --timeout limits each trial.

Exit codes: 0 a line was found, or HIGH passes; 1 LOW fails; 2 bad input; 3 inconclusive.`,
		Example: `  plimsoll search load-line --vary Pods=50..2000
  plimsoll search reads.yaml --vary Rate=100..10000 --precision 10% --kubeconfig staging.yaml`,
		Args: needArguments("SCENARIO"),
		RunE: func(command *cobra.Command, args []string) error { return a.search(command.Context(), args[0], &flags) },
	}
	flags.register(command)
	return command
}

func (a *app) search(ctx context.Context, name string, flags *searchFlags) error {
	wanted, err := flags.plan()
	if err != nil {
		return err
	}
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	shown := startProgress(flags.unlessQuiet(a.rawStderr), a.redactor, true)
	report, dir, err := scenarios.Search(ctx, name, wanted, load, showTrials(shown, flags.run))
	shown.stop()
	return a.endTrials(&flags.runFlags, report, dir, err)
}

// showTrials gives each trial one lasting line.
func showTrials(shown *progress, run scenarios.RunOptions) scenarios.TrialOptions {
	view := &trialView{shown: shown}
	options := view.options(run)
	options.Started = func(trial scenarios.Trial) { view.title = fmt.Sprintf("trial %d, %s", trial.Number, trial.Setting) }
	options.Ended = func(trial scenarios.Trial) error {
		shown.log(view.outcome(trial))
		return nil
	}
	return options
}

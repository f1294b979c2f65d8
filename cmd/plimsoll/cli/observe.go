package cli

import (
	"errors"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newObserveCommand(a *app) *cobra.Command {
	var flags runFlags
	var observation scenarios.Observation
	var window scenarios.Window
	command := &cobra.Command{
		Use:   "observe [SCENARIO] [--for DURATION | -- COMMAND...]",
		Short: "Measure a cluster for a time, or around a command, without making load",
		Long: `Start measurements, wait or run a command, and gather them. They come from --measure,
or from a scenario's top-level measurements; its steps are not run. The command gets
KUBECONFIG set to the cluster, and its failure fails the run.`,
		Example: `  plimsoll observe --context staging --for 10m --measure LeaseCount:namespace=kube-node-lease --expect 'expired == 0'
  plimsoll observe checks.yaml --context staging -- helm upgrade shop ./chart --wait`,
		RunE: func(command *cobra.Command, args []string) error {
			if dash := command.ArgsLenAtDash(); dash >= 0 {
				if args, window.Command = args[:dash], args[dash:]; len(window.Command) == 0 {
					return errors.New("no command follows --")
				}
				if _, err := exec.LookPath(window.Command[0]); err != nil {
					return err
				}
			}
			switch {
			case len(args) > 1:
				return fmt.Errorf("observe takes one scenario, but got %q: put -- before a command", args)
			case window.For < 0 || command.Flags().Changed("for") == (len(window.Command) > 0):
				return errors.New("give either --for DURATION, or -- and a command")
			case len(args) == 1:
				observation.Scenario = args[0]
			}
			ctx := command.Context()
			load, err := flags.loadOptions(ctx, a)
			if err != nil {
				return err
			}
			scenario, err := scenarios.LoadObservation(observation, load)
			if err != nil {
				return err
			}
			dir, err := flags.reportRoot(scenario)
			if err != nil {
				return err
			}
			report, err := a.perform(scenario, &flags, dir, len(window.Command) > 0, func(options scenarios.RunOptions) (*reports.Report, error) {
				return scenarios.Observe(ctx, scenario, window, options)
			})
			switch {
			case report == nil:
				return err
			case err != nil:
				return cutShort([]reports.Verdict{report.Verdict}, err)
			}
			return exitFor(report.Verdict)
		},
	}
	command.Flags().DurationVar(&window.For, "for", 0, "how long to observe")
	command.Flags().StringArrayVarP(&observation.Measure, "measure", "m", nil, "a measurement, as METHOD or METHOD:key=value,key=value (repeatable)")
	command.Flags().StringArrayVarP(&observation.Expect, "expect", "e", nil, "an expectation, for every measurement that has its metric (repeatable)")
	flags.register(command)
	return command
}

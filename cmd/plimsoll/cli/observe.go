package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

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
			names, err := cutCommand(command, args, &window)
			if err != nil {
				return err
			}
			if len(names) == 1 {
				observation.Scenario = names[0]
			}
			return a.observe(command.Context(), observation, window, &flags)
		},
	}
	command.Flags().DurationVar(&window.For, "for", 0, "how long to observe")
	command.Flags().StringArrayVarP(&observation.Measure, "measure", "m", nil,
		"a measurement, as METHOD or METHOD:key=value,key=value (repeatable)")
	command.Flags().StringArrayVarP(&observation.Expect, "expect", "e", nil,
		"an expectation, for every measurement that has its metric (repeatable)")
	flags.register(command)
	return command
}

// cutCommand puts what follows -- into the window, and returns the arguments before it.
func cutCommand(command *cobra.Command, args []string, window *scenarios.Window) ([]string, error) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		args, window.Command = args[:dash], args[dash:]
		if len(window.Command) == 0 {
			return nil, errors.New("no command follows --")
		}
		if _, err := exec.LookPath(window.Command[0]); err != nil {
			return nil, err
		}
	}
	hasCommand := len(window.Command) > 0
	switch {
	case len(args) > 1:
		return nil, fmt.Errorf("observe takes one scenario, but got %q: put -- before a command", args)
	case window.For < 0 || command.Flags().Changed("for") == hasCommand:
		return nil, errors.New("give either --for DURATION, or -- and a command")
	}
	return args, nil
}

func (a *app) observe(ctx context.Context, observation scenarios.Observation, window scenarios.Window, flags *runFlags) error {
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	scenario, err := scenarios.LoadObservation(observation, load)
	if err != nil {
		return err
	}
	dir, err := flags.reportDir(scenario)
	if err != nil {
		return err
	}
	view := a.newRunView(flags)
	view.showCommands = len(window.Command) > 0
	report, err := scenarios.Observe(ctx, scenario, window, view.start(dir, scenario.Warnings()))
	return exitForRun(ctx, report, view.end(report, err))
}

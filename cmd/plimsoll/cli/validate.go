package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newValidateCommand(a *app) *cobra.Command {
	var options scenarios.LoadOptions
	var run scenarios.RunOptions
	var failOnSkip bool
	command := &cobra.Command{
		Use:   "validate SCENARIO...",
		Short: "Check scenarios, with no cluster",
		Long:  "Check all that can be checked without a cluster, and list the measurements that a run would skip.",
		Example: `  plimsoll validate my-scenario.yaml
  plimsoll validate testing/load/config.yaml --nodes 100`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := checkPrometheus(&options, run, a.methods()); err != nil {
				return err
			}
			var problems []error
			skipped := 0
			for _, name := range args {
				scenario, err := a.loadOffline(name, options)
				if err != nil {
					problems = append(problems, err)
					continue
				}
				a.printf("%s is valid\n", name)
				for _, skip := range scenario.SkipsIn(run) {
					a.printf("skipped: %s\n", skip)
					skipped++
				}
			}
			if len(problems) == 0 && failOnSkip && skipped > 0 {
				return exitWith(exitFail, fmt.Errorf("%d skipped, and --fail-on-skip is set", skipped))
			}
			return errors.Join(problems...)
		},
	}
	registerOffline(command, &options)
	registerPrometheus(command.Flags(), &options, &run)
	command.Flags().BoolVar(&failOnSkip, "fail-on-skip", false, "fail if a measurement, or a part of one, would be skipped")
	return command
}

// registerOffline adds the flags of a command that reads a scenario and reaches no cluster.
func registerOffline(command *cobra.Command, options *scenarios.LoadOptions) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.Cluster.Provider, "cluster", "",
		"the cluster that it would run on: local or kind (default: the scenario's, else local)")
	flags.IntVar(&options.Cluster.Nodes, "nodes", 0, "the templates' .Nodes (default: the scenario's, else 3)")
	registerVariables(command, options)
}

func registerVariables(command *cobra.Command, options *scenarios.LoadOptions) {
	flags := command.Flags()
	flags.StringArrayVar(&options.Set, "set", nil, "a template variable, as KEY=VALUE (repeatable)")
	flags.StringArrayVar(&options.Overrides, "overrides", nil, "a YAML file of template variables (repeatable)")
	flags.Int64Var(&options.Seed, "seed", 0, "the seed of Rand functions, random pacing and the namespace prefix (default: a new one)")
	flags.BoolVar(&options.StrictWarnings, "strict-warnings", false, "exit with 2 if there is any warning")
}

func (a *app) methods() []framework.Method { return append(scenarios.Methods(), a.extraMethods...) }

// loadOffline loads a scenario, and prints its warnings.
func (a *app) loadOffline(name string, options scenarios.LoadOptions) (*scenarios.Scenario, error) {
	if options.Cluster.Nodes < 0 {
		return nil, errors.New("--nodes must not be negative")
	}
	options.Methods, options.Environ = a.methods(), os.Environ()
	options.BeforeBuild = true
	scenario, err := scenarios.Load(name, options)
	if err != nil {
		return nil, err
	}
	a.warn(scenario.Warnings()...)
	return scenario, nil
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

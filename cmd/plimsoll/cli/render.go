package cli

import (
	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

func newRenderCommand(a *app) *cobra.Command {
	var options scenarios.LoadOptions
	var output string
	command := &cobra.Command{
		Use:   "render SCENARIO",
		Short: "Print a scenario with its templates run and its modules inlined",
		Example: `  plimsoll render my-scenario.yaml --set REPLICAS=50
  plimsoll render testing/load/config.yaml --nodes 100 -o json`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			scenario, err := a.loadOffline(args[0], options)
			if err != nil {
				return err
			}
			text, err := scenario.Render(output)
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		},
	}
	registerOffline(command, &options)
	command.Flags().StringVarP(&output, "output", "o", "yaml", "yaml or json")
	return command
}

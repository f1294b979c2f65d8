package cli

import (
	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

func newSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema for scenarios, for completion in editors",
		Long: `Print a JSON Schema for scenarios. Editors that use yaml-language-server read it if a scenario starts with:

  # yaml-language-server: $schema=plimsoll.schema.json`,
		Example: "  plimsoll schema > plimsoll.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := scenarios.Schema(a.methods())
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
}

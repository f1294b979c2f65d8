package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "explain [NAME]",
		Short: "Describe the methods, the bundled scenarios, the parts of a scenario file and the exact rules",
		Example: `  plimsoll explain
  plimsoll explain LeaseCount
  plimsoll explain fault`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := scenarios.Explain(strings.Join(args, ""), a.methods())
			if err == nil {
				_, err = io.WriteString(a.stdout, text)
			}
			return err
		},
	}
}

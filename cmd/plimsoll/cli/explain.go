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
		Short: "Print a page of the reference: a method, a step, a bundled scenario or a topic",
		Example: `  plimsoll explain
  plimsoll explain LeaseCount
  plimsoll explain fault
  plimsoll explain glossary`,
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

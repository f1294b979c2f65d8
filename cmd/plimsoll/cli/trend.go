package cli

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/render"
)

func newTrendCommand(a *app) *cobra.Command {
	out := resultFlags{formats: render.HistoryFormats()}
	var options compare.TrendOptions
	var policy string
	command := &cobra.Command{
		Use:   "trend DIR",
		Short: "Show metrics over many runs, and where they shifted",
		Long: `Show metrics over the runs in DIR, oldest first, and mark where each shifted to a new level.
The exit code is 0 whether or not there was a shift: compare is the gate.`,
		Example: `  plimsoll trend nightly
  plimsoll trend nightly --metric startup.p99`,
		Args: needArguments("DIR"),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if err := out.check(); err != nil {
				return err
			}
			options.Policy, err = readComparePolicy(policy)
			if err != nil {
				return err
			}
			runs, err := out.readRuns(a, args[0])
			if err != nil {
				return err
			}
			_, runs, notes := compare.Distinct(nil, runs)
			history, err := compare.Trends(runs, options)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			history.Notes = append(notes, history.Notes...)
			var rendered bytes.Buffer
			if err := render.WriteHistory(&rendered, out.format, history); err != nil {
				return err
			}
			return out.write(a, rendered.Bytes())
		},
	}
	out.register(command)
	flags := command.Flags()
	flags.StringVar(&options.Metric, "metric", "",
		"a metric's name, with optional {key=value}; * stands for any text (default: every gated metric)")
	flags.StringVar(&options.Measurement, "measurement", "", "a method or an identifier; * stands for any text")
	flags.StringVar(&policy, "policy", "", "a YAML file of the tolerances that a shift must exceed")
	return command
}

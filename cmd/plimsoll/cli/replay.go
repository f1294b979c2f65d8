package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newReplayCommand(a *app) *cobra.Command {
	var options scenarios.ReplayOptions
	var format string
	command := &cobra.Command{
		Use:   "replay DIR [CHECKS.yaml]",
		Short: "Judge a recorded run again, with new measurements or limits and no cluster",
		Long: `Play the recording in a report folder through the run's own measurements, and through those
of --measure or of a scenario's top level. What the recording cannot answer is inconclusive.`,
		Example: `  plimsoll replay report --expect 'startup.p99 < 2s'
  plimsoll replay report checks.yaml --report-dir report-2`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkFormat(format, render.Formats()); err != nil {
				return err
			}
			if len(args) == 2 {
				options.Checks.Scenario = args[1]
			}
			options.Load.Methods, options.Load.Environ = a.methods(), os.Environ()
			report, err := scenarios.Replay(command.Context(), args[0], options)
			if err != nil {
				return err
			}
			report = redact.Copy(a.redactor, report)
			if err := render.Write(a.stdout, format, report); err != nil {
				return err
			}
			a.pointToHistory(format, args[0], report)
			return exitFor(report.Verdict)
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&options.Checks.Measure, "measure", "m", nil,
		"add a measurement, as METHOD or METHOD:key=value,key=value (repeatable)")
	flags.StringArrayVarP(&options.Checks.Expect, "expect", "e", nil,
		"an expectation, for the added measurements that have its metric, or else the recorded ones (repeatable)")
	flags.StringVar(&options.ReportDir, "report-dir", "", "where the new report goes (default: nowhere)")
	flags.StringVar(&format, "format", "brief", "what standard output gets: "+strings.Join(render.Formats(), ", "))
	registerVerbose(command, &format)
	registerVariables(command, &options.Load)
	return command
}

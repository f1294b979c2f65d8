package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

func newReportCommand(a *app) *cobra.Command {
	out := resultFlags{formats: render.Formats(), format: "brief"}
	command := &cobra.Command{
		Use:   "report FILE",
		Short: "Render a saved report",
		Long: `Render a saved report. FILE is a report.json or a run's folder, which may be ClusterLoader2's.
A folder of several runs can be rendered as brief, text, markdown or benchmark.
The exit code is 0 whatever the run's verdict was.`,
		Example: `  plimsoll report out/report.json
  plimsoll report out --format html --output run.html
  plimsoll report runs --format benchmark > new.txt`,
		Args: needArguments("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := out.check(); err != nil {
				return err
			}
			runs, err := out.readRuns(args[0])
			if err != nil {
				return err
			}
			if len(runs) > 1 && !slices.Contains([]string{"brief", "text", "markdown", "benchmark"}, out.format) {
				return fmt.Errorf("%s holds %d runs, and the format %s takes one: name a run's own folder", args[0], len(runs), out.format)
			}
			var rendered bytes.Buffer
			for i, run := range runs {
				if i > 0 {
					rendered.WriteString("\n")
				}
				if err := render.Write(&rendered, out.format, run); err != nil {
					return err
				}
			}
			return out.deliver(a, &rendered)
		},
	}
	out.bind(command)
	registerVerbose(command, &out.format)
	return command
}

// registerVerbose adds --verbose, which turns the brief summary into the full one.
func registerVerbose(command *cobra.Command, format *string) {
	command.Flags().BoolFunc("verbose", "add the steps and more figures to the summary, as --format text does", func(value string) error {
		on, err := strconv.ParseBool(value)
		if on && *format == "brief" {
			*format = "text"
		}
		return err
	})
}

// resultFlags are shared by the commands that read saved runs.
type resultFlags struct {
	formats                  []string
	format, output, scenario string
}

func (f *resultFlags) bind(command *cobra.Command) {
	command.Flags().StringVar(&f.format, "format", cmp.Or(f.format, "text"), "one of "+strings.Join(f.formats, ", "))
	command.Flags().StringVarP(&f.output, "output", "o", "", "write to this file in place of standard output")
	command.Flags().StringVar(&f.scenario, "scenario", "", "take only the runs of the scenario with this name")
}

func (f *resultFlags) check() error {
	if !slices.Contains(f.formats, f.format) {
		return fmt.Errorf("--format is %q: use one of %s", f.format, strings.Join(f.formats, ", "))
	}
	if slices.Contains(f.formats, f.output) {
		return fmt.Errorf("--output names a file: write --format %s, or --output ./%[1]s", f.output)
	}
	if filepath.Base(f.output) == store.FileName {
		if _, err := os.Stat(f.output); err == nil {
			return fmt.Errorf("--output would overwrite the report %s", f.output)
		}
	}
	return nil
}

func (f *resultFlags) readRuns(path string) ([]*reports.Report, error) {
	runs, err := store.ReadRuns(path)
	if err != nil || f.scenario == "" {
		return runs, err
	}
	runs = slices.DeleteFunc(runs, func(r *reports.Report) bool { return r.Run.Scenario != f.scenario })
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s: a run of the scenario %q: %w", path, f.scenario, os.ErrNotExist)
	}
	return runs, nil
}

func (f *resultFlags) deliver(a *app, rendered *bytes.Buffer) error {
	if f.output != "" {
		return os.WriteFile(f.output, rendered.Bytes(), 0o666)
	}
	_, err := rendered.WriteTo(a.stdout)
	return err
}

// needArguments is cobra.ExactArgs with a message that names them.
func needArguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == len(names) {
			return nil
		}
		return fmt.Errorf("%s takes %s (see %s --help)", command.Name(), strings.Join(names, " and "), command.CommandPath())
	}
}

package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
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
A page links to the run's logs and profiles if --output puts it into the run's folder.
The exit code is 0 whatever the run's verdict was.`,
		Example: `  plimsoll report out/report.json
  plimsoll report out --format html --output run.html
  plimsoll report runs --format benchmark > new.txt`,
		Args: needArguments("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := out.check(); err != nil {
				return err
			}
			runs, err := out.readRuns(a, args[0])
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
				if err := out.render(&rendered, run); err != nil {
					return err
				}
			}
			return out.write(a, rendered.Bytes())
		},
	}
	out.register(command)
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

func (f *resultFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.format, "format", cmp.Or(f.format, "text"), "one of "+strings.Join(f.formats, ", "))
	f.registerOutput(command)
	command.Flags().StringVar(&f.scenario, "scenario", "", "take only the runs of the scenario with this name")
}

func (f *resultFlags) registerOutput(command *cobra.Command) {
	command.Flags().StringVarP(&f.output, "output", "o", "", "write to this new file in place of standard output")
}

func (f *resultFlags) check() error {
	if err := checkFormat(f.format, f.formats); err != nil {
		return err
	}
	if slices.Contains(f.formats, f.output) {
		return fmt.Errorf("--output names a file: write --format %s, or --output ./%[1]s", f.output)
	}
	return nil
}

func checkFormat(format string, known []string) error {
	if !slices.Contains(known, format) {
		return fmt.Errorf("--format is %q: use one of %s", format, strings.Join(known, ", "))
	}
	return nil
}

// readRuns redacts the runs, since an earlier release may have left secrets in them.
func (f *resultFlags) readRuns(a *app, path string) ([]*reports.Report, error) {
	runs, err := store.ReadRuns(path)
	if err != nil {
		return nil, err
	}
	if f.scenario != "" {
		runs = slices.DeleteFunc(runs, func(r *reports.Report) bool { return r.Run.Scenario != f.scenario })
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s: a run of the scenario %q: %w", path, f.scenario, os.ErrNotExist)
	}
	return redact.Copy(a.redactor, runs), nil
}

// render gives a page its links only if --output puts it into the run's own folder. Anywhere else they would lead nowhere.
func (f *resultFlags) render(w io.Writer, run *reports.Report) error {
	dir := filepath.Dir(f.output)
	if f.format == "html" && f.output != "" && isFolderOf(run, dir) {
		return render.WritePage(w, run, os.DirFS(dir))
	}
	return render.Write(w, f.format, run)
}

func isFolderOf(run *reports.Report, dir string) bool {
	there, err := store.Read(filepath.Join(dir, store.FileName))
	return err == nil && there.Run.ID == run.Run.ID && there.Run.Started.Equal(run.Run.Started)
}

// write sends a rendered result to standard output, or to the file of --output.
func (f *resultFlags) write(a *app, rendered []byte) error {
	if f.output == "" {
		_, err := a.stdout.Write(rendered)
		return err
	}
	info, err := os.Stat(f.output)
	switch {
	case err != nil:
		return ownfile.Write(f.output, rendered, ownfile.Shared)
	case info.Size() == 0 || !info.Mode().IsRegular() || isFile(a.stdout, info):
		// Nothing is lost in an empty file, a pipe, a device or /dev/stdout.
		return appendToFile(f.output, rendered)
	case ownfile.Holds(f.output, rendered):
		return nil
	}
	return f.wouldOverwrite()
}

func (f *resultFlags) wouldOverwrite() error {
	return fmt.Errorf("--output would overwrite %s: remove it, or name another file", f.output)
}

func isFile(out io.Writer, info os.FileInfo) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	own, err := file.Stat()
	return err == nil && os.SameFile(own, info)
}

func appendToFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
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

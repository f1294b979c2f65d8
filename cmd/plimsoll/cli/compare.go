package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/profiles"
	"github.com/plimsoll/plimsoll/reports/render"
)

type compareFlags struct {
	resultFlags
	policy  string
	options compare.Options
}

func newCompareCommand(a *app) *cobra.Command {
	f := compareFlags{resultFlags: resultFlags{formats: render.ComparisonFormats()}}
	command := &cobra.Command{
		Use:   "compare BASE NEW",
		Short: "Say whether new runs are worse than base runs",
		Long: fmt.Sprintf(`Say whether new runs are worse than base runs. Each side is a report or a folder of runs,
which may be ClusterLoader2's. With %d or more runs a side, a regression must be both
significant and beyond tolerance (default 10%%). With fewer, it must be a correctness count or a
very large change. Any other change past the tolerance is inconclusive.

Exit codes: 0 pass; 1 a regression or a failed new run; 2 bad input; 3 inconclusive.`, compare.MinRuns),
		Example: `  plimsoll run my-scenario.yaml --repeat 5 --report-dir new
  plimsoll compare base new
  plimsoll compare base new --policy policy.yaml --format html --output comparison.html`,
		Args: needArguments("BASE", "NEW"),
		RunE: func(_ *cobra.Command, args []string) error { return f.run(a, args[0], args[1]) },
	}
	f.register(command)
	f.registerGate(command)
	command.Flags().BoolVar(&f.options.AllowMissingBase, "allow-missing-base", false, "if BASE has no runs, gate on NEW's own verdict")
	return command
}

// registerGate adds the flags that compare and ab share.
func (f *compareFlags) registerGate(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.policy, "policy", "", "a YAML file of tolerances, ignored metrics and accepted regressions")
	flags.BoolVar(&f.options.AllowMismatch, "allow-mismatch", false,
		"compare runs of different scenarios, sizes or providers, and sides that mix set-ups")
}

func (f *compareFlags) gateOptions() (options compare.Options, err error) {
	options = f.options
	options.Policy, err = readComparePolicy(f.policy)
	return options, err
}

func (f *compareFlags) compare(a *app, basePath, newPath string) (*compare.Comparison, error) {
	options, err := f.gateOptions()
	if err != nil {
		return nil, err
	}
	next, err := f.readRuns(a, newPath)
	if err != nil {
		return nil, err
	}
	base, err := f.readRuns(a, basePath)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && !f.options.AllowMissingBase:
		return nil, fmt.Errorf("%w (--allow-missing-base gates on NEW's own verdict)", err)
	case !missing && err != nil:
		return nil, err
	}
	base, next, notes := compare.Distinct(base, next)
	comparison, err := compare.Runs(base, next, options)
	if err != nil {
		return nil, err
	}
	comparison.Notes = append(notes, comparison.Notes...)
	profiles.AddGrowth(comparison)
	return comparison, nil
}

func (f *compareFlags) run(a *app, basePath, newPath string) error {
	if err := f.check(); err != nil {
		return err
	}
	comparison, err := f.compare(a, basePath, newPath)
	if err != nil {
		return err
	}
	if err := f.print(a, comparison); err != nil {
		return err
	}
	return exitFor(comparison.Verdict)
}

// print writes a comparison where the flags say, and adds it to the GitHub step summary.
func (f *compareFlags) print(a *app, comparison *compare.Comparison) error {
	var rendered bytes.Buffer
	if err := f.renderComparison(&rendered, comparison); err != nil {
		return err
	}
	if err := f.write(a, rendered.Bytes()); err != nil {
		return err
	}
	if err := render.ComparisonStepSummary(os.Getenv(stepSummaryVariable), comparison); err != nil {
		fmt.Fprintln(a.stderr, "warning: the GitHub step summary could not be written:", err)
	}
	if f.output == "" {
		return nil
	}
	// A CI log should still say why the command failed.
	return render.WriteComparison(a.stdout, "text", comparison)
}

// renderComparison gives a page its links only if --output says where the page goes.
func (f *compareFlags) renderComparison(w io.Writer, comparison *compare.Comparison) error {
	if f.format == "html" && f.output != "" {
		return render.WriteComparisonPage(w, comparison, filepath.Dir(f.output))
	}
	return render.WriteComparison(w, f.format, comparison)
}

func readComparePolicy(path string) (compare.Policy, error) {
	if path == "" {
		return compare.Policy{}, nil
	}
	return compare.ReadPolicy(path)
}

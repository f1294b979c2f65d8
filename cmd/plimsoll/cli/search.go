package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/internal/loadline"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newSearchCommand(a *app) *cobra.Command {
	var flags searchFlags
	command := &cobra.Command{
		Use:   "search SCENARIO --vary NAME=LOW..HIGH",
		Short: "Find the largest load at which a scenario passes",
		Long: `Find the load line: the largest whole value of a variable at which the scenario passes.
Each trial is a run of its own, with its report in REPORT-DIR/trial-N. --timeout limits each trial.

Exit codes: 0 a line was found, or HIGH passes; 1 LOW fails; 2 bad input; 3 inconclusive.`,
		Example: `  plimsoll search load-line --vary Pods=50..2000
  plimsoll search reads.yaml --vary Rate=100..10000 --precision 10% --kubeconfig staging.yaml`,
		Args: needArguments("SCENARIO"),
		RunE: func(command *cobra.Command, args []string) (err error) {
			s := &search{name: args[0], flags: &flags.runFlags}
			if s.plan, err = flags.plan(); err != nil {
				return err
			}
			return a.search(command.Context(), s)
		},
	}
	flags.register(command)
	return command
}

// search is one under way.
type search struct {
	name  string
	plan  loadline.Plan
	flags *runFlags
	load  scenarios.LoadOptions
	dir   string
	shown *progress

	// runs has the report of each trial.
	runs   []*reports.Report
	trials []reports.Trial
}

func (a *app) search(ctx context.Context, s *search) (err error) {
	if s.load, err = s.flags.loadOptions(ctx, a); err != nil {
		return err
	}
	if err := s.prepare(); err != nil {
		return err
	}
	out := a.stderr
	if s.flags.quiet {
		out = io.Discard
	}
	s.shown = startProgress(out, true)
	stopped := s.tryAll(ctx)
	s.shown.stop()
	if len(s.trials) == 0 {
		_ = os.Remove(filepath.Join(s.dir, "trial-1")) // only if empty
		return stopped
	}

	report := s.report()
	report.Run.Finished, report.Run.Interrupted = true, ctx.Err() != nil
	if stopped != nil {
		result := &report.Measurements[0]
		result.Checks, result.Verdict = nil, ""
		result.Doubt("the search was cut short: " + stopped.Error())
		report.Verdict, report.Reason = result.Verdict, result.Reason
	}
	err = errors.Join(store.WriteSearch(s.dir, report), s.render(report, "html", "report.html"), s.render(report, "junit", "junit.xml"))
	fmt.Fprintln(out, "the report is in", s.dir)
	if summaryErr := render.StepSummary(os.Getenv("GITHUB_STEP_SUMMARY"), report); summaryErr != nil {
		fmt.Fprintln(out, "warning: the GitHub step summary could not be written:", summaryErr)
	}
	if s.load.StrictWarnings && len(report.Warnings) > 0 && report.Verdict == reports.Pass {
		err = cmp.Or(err, scenarios.ErrWarned)
	}
	if err = errors.Join(err, render.Write(a.stdout, s.flags.format, report)); err != nil {
		return cutShort([]reports.Verdict{report.Verdict}, err)
	}
	return exitFor(report.Verdict)
}

// prepare loads the scenario at both ends, so that bad input shows before the first trial.
func (s *search) prepare() error {
	lenient := s.load
	lenient.StrictWarnings = false // a variable that is not read has a better message below
	var read []string
	var scenario *scenarios.Scenario
	for _, value := range []int{s.plan.High, s.plan.Low} {
		var err error
		if scenario, err = s.scenarioAt(value, lenient); err != nil {
			return err
		}
		read = append(read, scenario.Variables()...)
	}
	switch slices.Sort(read); {
	case s.plan.Variable != nodesVariable && !slices.Contains(read, s.plan.Variable):
		return fmt.Errorf("--vary: the scenario %s never reads %s%s", scenario.Name(), s.plan.Variable, userfile.Hint(s.plan.Variable, slices.Compact(read)))
	case s.plan.Variable == nodesVariable && scenario.Clusters()[0].NamesExisting():
		return errors.New("--vary Nodes needs a cluster that is made for each trial, not one that exists")
	}
	var err error
	if s.dir, err = s.flags.reportRoot(scenario); err != nil {
		return err
	}
	for _, name := range []string{store.FileName, "trial-1"} {
		if _, err := os.Lstat(filepath.Join(s.dir, name)); err == nil {
			return fmt.Errorf("%s holds a report already: name another folder", s.dir)
		}
	}
	return nil
}

func (s *search) scenarioAt(value int, options scenarios.LoadOptions) (*scenarios.Scenario, error) {
	setting := fmt.Sprint(s.plan.Variable, "=", value)
	if s.plan.Variable == nodesVariable {
		options.Cluster.Nodes = value
	} else {
		options.Set = append(slices.Clip(options.Set), setting)
	}
	scenario, err := scenarios.Load(s.name, options)
	if err != nil {
		return nil, fmt.Errorf("at %s: %w", setting, err)
	}
	return scenario, nil
}

// tryAll returns why it could not go on, if it could not.
func (s *search) tryAll(ctx context.Context) error {
	for value, more := s.plan.Next(nil); more; value, more = s.plan.Next(s.trials) {
		if n := len(s.runs); n > 0 && len(s.runs[n-1].Trust.LeftOver) > 0 {
			return fmt.Errorf("trial %d left objects behind, so the next would not start clean", n)
		}
		if err := cmp.Or(s.try(ctx, value), context.Cause(ctx)); err != nil {
			return err
		}
		// A search that is killed keeps what it knows.
		if err := store.WriteSearch(s.dir, s.report()); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) try(ctx context.Context, value int) error {
	scenario, err := s.scenarioAt(value, s.load)
	if err != nil {
		return err
	}
	number := len(s.trials) + 1
	dir, title := fmt.Sprint("trial-", number), fmt.Sprintf("trial %d, %s=%d", number, s.plan.Variable, value)
	options := s.flags.run
	status := func(line string) { s.shown.setStatus(title + ": " + line) }
	options.ReportDir, options.Log, options.Status = filepath.Join(s.dir, dir), status, status
	report, err := scenarios.Run(ctx, scenario, options)
	if report == nil {
		return err
	}
	trial := loadline.TrialOf(value, dir, report)
	if ctx.Err() != nil && report.Run.Interrupted { // its waits were cut short, so a failure says nothing
		trial.Verdict, trial.Reason = reports.Inconclusive, "it was interrupted"
	}
	s.runs, s.trials = append(s.runs, report), append(s.trials, trial)
	s.shown.log(strings.TrimSuffix(fmt.Sprintf("%s: %s: %.200s", title, trial.Verdict, trial.Reason), ": "))
	return err
}

func (s *search) report() *reports.Report {
	report := s.plan.Report(s.runs[0].Run, s.trials)
	report.Run.Seconds, report.Run.Finished, report.Run.Interrupted = time.Since(report.Run.Started).Seconds(), false, false
	for _, run := range s.runs {
		report.Trust.LeftOver = append(report.Trust.LeftOver, run.Trust.LeftOver...)
		for _, warning := range run.Warnings {
			if !slices.Contains(report.Warnings, warning) {
				report.Warnings = append(report.Warnings, warning)
			}
		}
	}
	return report
}

func (s *search) render(report *reports.Report, format, name string) error {
	var text bytes.Buffer
	if err := render.Write(&text, format, report); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, name), text.Bytes(), 0o666)
}

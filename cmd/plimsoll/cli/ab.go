package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

type abFlags struct {
	runFlags
	gate      compareFlags
	base, new []string
	budget    string
}

func newABCommand(a *app) *cobra.Command {
	f := abFlags{gate: compareFlags{resultFlags: resultFlags{formats: render.ComparisonFormats()}}}
	command := &cobra.Command{
		Use:   "ab SCENARIO --base KEY=VALUE --new KEY=VALUE",
		Short: "Run two builds in pairs, until it is known whether the new one is worse",
		Long: `Run a scenario in pairs, once for each side, in random order. It stops as soon as some metric has regressed,
or every gated metric is shown to be within its tolerance. The runs go into REPORT-DIR/base/run-N and
REPORT-DIR/new/run-N, and the comparison beside them. --timeout limits each run.

Exit codes: 0 pass; 1 a regression or a failed new run; 2 bad input; 3 inconclusive.`,
		Example: `  plimsoll ab scale.yaml --base PROGRAM=bin/manager-main --new PROGRAM=bin/manager
  plimsoll ab load.yaml --base Image=app:old --new Image=app:new --policy policy.yaml --budget 1h`,
		Args: needArguments("SCENARIO"),
		RunE: func(command *cobra.Command, args []string) error { return a.ab(command.Context(), args[0], &f) },
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.base, "base", nil, "a template variable of the base side, as KEY=VALUE (repeatable)")
	flags.StringArrayVar(&f.new, "new", nil, "a template variable of the new side, as KEY=VALUE (repeatable)")
	flags.StringVar(&f.budget, "budget", scenarios.DefaultABBudget.String(), "how long to go on: a time, or a number of pairs")
	f.gate.registerGate(command)
	f.gate.registerOutput(command)
	f.register(command)
	registerWorkers(flags, &f.run)
	flags.Lookup("format").Usage = "what standard output gets: brief or " + strings.Join(f.gate.formats, ", ")
	flags.Lookup("keep").Hidden = true // refused below, with the reason
	return command
}

// plan checks the flags that are not those of run.
func (f *abFlags) plan() (plan scenarios.ABPlan, err error) {
	f.gate.format = f.format
	if f.format == "brief" {
		f.gate.format = "text"
	}
	notSetting := func(text string) bool { return strings.Index(text, "=") < 1 }
	switch {
	case len(f.base)+len(f.new) == 0:
		return plan, errors.New("ab needs --base KEY=VALUE and --new KEY=VALUE, which say how the sides differ")
	case slices.ContainsFunc(slices.Concat(f.base, f.new), notSetting):
		return plan, errors.New("--base and --new take a template variable, as KEY=VALUE")
	case f.run.Keep:
		return plan, errors.New("ab takes no --keep, as every run must start clean: use run for the side that you want to look at")
	}
	plan = scenarios.ABPlan{Base: f.base, New: f.new}
	plan.Budget, plan.MostPairs, err = parseABBudget(f.budget)
	if err != nil {
		return plan, err
	}
	plan.Compare, err = f.gate.gateOptions()
	return plan, errors.Join(err, f.gate.check(), f.checkOutput())
}

func parseABBudget(text string) (budget time.Duration, pairs int, err error) {
	if pairs, err := strconv.Atoi(text); err == nil && pairs > 0 {
		return 0, pairs, nil
	}
	budget, err = time.ParseDuration(text)
	if err != nil || budget <= 0 {
		return 0, 0, fmt.Errorf("--budget is %q: give a time, such as 45m, or a number of pairs, such as 20", text)
	}
	return budget, 0, nil
}

// checkOutput refuses before the runs a file that could not be written after them.
func (f *abFlags) checkOutput() error {
	info, err := os.Stat(f.gate.output)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return f.gate.wouldOverwrite()
	}
	return nil
}

func (a *app) ab(ctx context.Context, name string, flags *abFlags) error {
	wanted, err := flags.plan()
	if err != nil {
		return err
	}
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	var view abView
	view.shown = startProgress(flags.unlessQuiet(a.rawStderr), a.redactor, true)
	options := view.options(flags.run)
	options.Started, options.Ended, wanted.Judged = view.started, view.ended, view.judged
	comparison, dir, err := scenarios.AB(ctx, name, wanted, load, options)
	view.shown.stop()
	if comparison == nil {
		return err
	}
	fmt.Fprintln(flags.unlessQuiet(a.stderr), "the runs and the comparison are in", dir)
	if load.StrictWarnings && view.wasWarned && comparison.Verdict == reports.Pass {
		err = errors.Join(err, scenarios.ErrWarned)
	}
	err = errors.Join(err, flags.gate.print(a, comparison))
	if err != nil {
		return exitForCutShort([]reports.Verdict{comparison.Verdict}, err)
	}
	return exitFor(comparison.Verdict)
}

// abView gives each pair one lasting line, and also each run that does not pass.
type abView struct {
	trialView
	warnings  []string
	wasWarned bool
}

func (v *abView) started(trial scenarios.Trial) {
	v.title = fmt.Sprintf("pair %d, %s", (trial.Number+1)/2, trial.Setting)
	for _, warning := range trial.Warnings {
		if !slices.Contains(v.warnings, warning) {
			v.warnings = append(v.warnings, warning)
			v.shown.log("warning: " + warning)
		}
	}
}

func (v *abView) ended(trial scenarios.Trial) error {
	v.wasWarned = v.wasWarned || len(trial.Report.Warnings) > 0
	if trial.Verdict != reports.Pass {
		v.shown.log(fmt.Sprintf("%s (see %s)", v.outcome(trial), trial.Dir))
	}
	return nil
}

func (v *abView) judged(c *compare.Comparison) {
	pairs := c.New.Runs
	if c.RunsNeeded == 0 {
		v.shown.log(fmt.Sprintf("pair %d: %s", pairs, c.Verdict))
		return
	}
	if !c.Tested {
		v.shown.log(fmt.Sprintf("pair %d: the noise shows from pair %d on", pairs, compare.MinRuns))
		return
	}
	open := slices.DeleteFunc(slices.Clone(c.Changes), func(change compare.Change) bool { return change.RunsNeeded == 0 })
	slowest := slices.MaxFunc(open, func(a, b compare.Change) int { return a.RunsNeeded - b.RunsNeeded })
	v.shown.log(fmt.Sprintf("pair %d: open metrics: %d; %s needs about %d pairs in all",
		pairs, len(open), slowest.Subject, slowest.RunsNeeded))
}

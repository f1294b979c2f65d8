package cli

import (
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// trialView shows trials that run one after another. What happens within a trial shows only as the status.
type trialView struct {
	shown *progress
	// title names the trial that is under way.
	title string
}

func (v *trialView) options(run scenarios.RunOptions) scenarios.TrialOptions {
	run.Status = func(line string) { v.shown.setStatus(v.title + ": " + line) }
	run.Log = run.Status
	return scenarios.TrialOptions{Run: run, ReportParent: defaultReportParent}
}

func (v *trialView) outcome(trial scenarios.Trial) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %.200s", v.title, trial.Verdict, trial.Reason), ": ")
}

// endTrials takes what a search or an exploration returned, prints its report, and chooses the exit code.
func (a *app) endTrials(flags *runFlags, report *reports.Report, dir string, err error) error {
	if report == nil {
		return err
	}
	fmt.Fprintln(flags.unlessQuiet(a.stderr), "the report is in", dir)
	err = a.printResult(flags, report, err)
	if err != nil {
		return exitForCutShort([]reports.Verdict{report.Verdict}, err)
	}
	return exitFor(report.Verdict)
}

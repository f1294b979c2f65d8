package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

// stepSummaryVariable names the file to which a GitHub job's summary is appended.
const stepSummaryVariable = "GITHUB_STEP_SUMMARY"

// runView shows runs, one after another: the progress of each, and then its result.
type runView struct {
	app   *app
	flags *runFlags
	// showCommands passes the output of a run's commands through.
	showCommands bool

	dir string
	// progress is nil between runs.
	progress *progress
}

func (a *app) newRunView(flags *runFlags) *runView { return &runView{app: a, flags: flags} }

// options returns the flags' options for a run, with its progress sent to the view.
func (v *runView) options() scenarios.RunOptions {
	options := v.flags.run
	options.Log = func(line string) { v.progress.log(line) }
	options.Status = func(line string) { v.progress.setStatus(line) }
	return options
}

// start begins to show a run whose report goes into dir, and returns the options for that run.
func (v *runView) start(dir string, warnings []string) scenarios.RunOptions {
	v.dir = dir
	v.progress = startProgress(v.flags.unlessQuiet(v.app.rawStderr), v.app.redactor, !v.showCommands)
	for _, warning := range warnings {
		v.progress.log("warning: " + warning)
	}
	options := v.options()
	options.ReportDir = dir
	if v.showCommands {
		options.CommandOutput = v.progress
	}
	return options
}

func (v *runView) stopProgress() {
	if v.progress != nil {
		v.progress.stop()
		v.progress = nil
	}
}

// end takes what the run returned, and prints its result. It returns the run's error, with any of its own.
func (v *runView) end(report *reports.Report, err error) error {
	if report == nil {
		v.stopProgress()
		if v.dir != v.flags.run.ReportDir {
			_ = os.Remove(v.dir) // it was made for this run; this fails unless it is empty
		}
		return err
	}
	v.progress.log("the report is in " + v.dir)
	v.stopProgress()
	err = v.app.printResult(v.flags, report, err)
	v.app.pointToHistory(v.flags.format, v.dir, report)
	return err
}

// printResult prints the report of a run or a search, and adds it to the GitHub step summary.
// It returns err, with any error of its own.
func (a *app) printResult(flags *runFlags, report *reports.Report, err error) error {
	if summaryErr := render.StepSummary(os.Getenv(stepSummaryVariable), report); summaryErr != nil {
		fmt.Fprintln(flags.unlessQuiet(a.stderr), "warning: the GitHub step summary could not be written:", summaryErr)
	}
	if flags.load.StrictWarnings && len(report.Warnings) > 0 && report.Verdict == reports.Pass {
		err = cmp.Or(err, scenarios.ErrWarned)
	}
	return errors.Join(err, render.Write(a.stdout, flags.format, report))
}

func (f *runFlags) unlessQuiet(out io.Writer) io.Writer {
	if f.quiet {
		return io.Discard
	}
	return out
}

// Package trials runs one scenario many times. Each run is a trial, with its report in a numbered folder.
//
// A [Series] loads and runs single trials. [Series.Repeat] and [Series.Search] decide which trial comes next.
package trials

import (
	"context"
	"os"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// Options say where trials run, and who is told of them.
type Options struct {
	// Run applies to every trial. Its ReportDir holds the trials' folders.
	Run runner.Options
	// ReportParent is used if Run.ReportDir is empty: it gets a new folder that is named after the scenario.
	ReportParent string
	// Started, if set, is called before each trial runs.
	Started func(Trial)
	// Ended, if set, is called after each trial that has a report. An error ends the series.
	Ended func(Trial) error
}

// Trial is one run of a series.
type Trial struct {
	// Number counts from 1.
	Number int
	// Setting is what sets this trial apart, such as Pods=50. It is empty for a repeat.
	Setting string
	// Dir is the trial's report folder.
	Dir string
	// Warnings are those of loading the scenario.
	Warnings []string
	// Report is nil until the trial has ended.
	Report *reports.Report
	// Verdict and Reason say what the trial counts as. A search may doubt a verdict of the Report.
	Verdict reports.Verdict
	Reason  string
}

// Change is how one trial's input differs from the series' own. The zero value changes nothing.
type Change struct {
	// Set holds more variables, each as KEY=VALUE.
	Set []string
	// Nodes, if above zero, is the size of the first cluster.
	Nodes int
	// Seed, if not zero, is the run's seed.
	Seed int64
}

// Loader loads the scenario anew, so that each trial has a seed and namespaces of its own.
type Loader func(Change) (*plan.Scenario, error)

// Series runs the trials of one scenario, one after another.
type Series struct {
	load    Loader
	options Options
	// dir holds the trials' folders. It is empty until the scenario's name is known.
	dir     string
	started int
}

// New returns a series that has no trials yet.
func New(load Loader, options Options) *Series {
	return &Series{load: load, options: options, dir: options.Run.ReportDir}
}

// chooseDir settles which folder holds the trials' folders.
func (s *Series) chooseDir(scenario *plan.Scenario) error {
	if s.dir != "" {
		return nil
	}
	dir, err := store.NewDir(s.options.ReportParent, scenario.Redactor.Text(scenario.Name))
	s.dir = dir
	return err
}

// removeEmptyDir removes a folder that the series made and did not use.
func (s *Series) removeEmptyDir() {
	if s.dir != "" && s.dir != s.options.Run.ReportDir {
		_ = os.Remove(s.dir) // fails unless it is empty
	}
}

// run runs a trial in the next free folder of PREFIX-1, PREFIX-2 and so on. It does not call Ended, so that the caller
// can first judge the trial. As with runner.Run, an error with no report means bad input.
func (s *Series) run(ctx context.Context, scenario *plan.Scenario, prefix, setting string) (Trial, error) {
	if err := s.chooseDir(scenario); err != nil {
		return Trial{}, err
	}
	dir, err := store.NextDir(s.dir, prefix)
	if err != nil {
		return Trial{}, err
	}
	s.started++
	trial := Trial{Number: s.started, Setting: setting, Dir: dir, Warnings: scenario.Warnings}
	if s.options.Started != nil {
		s.options.Started(trial)
	}
	options := s.options.Run
	options.ReportDir = dir
	trial.Report, err = runner.Run(ctx, scenario, options)
	if trial.Report == nil {
		_ = os.Remove(dir) // fails unless it is empty
		return trial, err
	}
	trial.Verdict, trial.Reason = trial.Report.Verdict, trial.Report.Reason
	return trial, err
}

func (s *Series) ended(trial Trial) error {
	if s.options.Ended == nil {
		return nil
	}
	return s.options.Ended(trial)
}

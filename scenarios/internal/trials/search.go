package trials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/reportdir"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/loadline"
)

// NodesVariable is varied through the size of the cluster, as the flag --nodes sets it.
const NodesVariable = "Nodes"

// search is a search that is under way. It keeps only what its report needs of each trial's.
type search struct {
	series *Series
	plan   loadline.Plan
	dir    *reportdir.Dir

	firstRun reports.Run
	trials   []reports.Trial
	leftOver []string
	warnings []string
}

// Search looks for the largest value of a variable at which the scenario passes. Its trials go into the folders trial-N,
// and its own report beside them. It returns that report and its folder.
//
// An error with no report means that no trial ran. An error with a report means that the report could not be saved.
// Whatever else cuts a search short makes its report inconclusive.
func (s *Series) Search(ctx context.Context, wanted loadline.Plan) (report *reports.Report, dir string, err error) {
	defer s.removeEmptyDir()
	search := &search{series: s, plan: wanted}
	scenario, err := search.check()
	if err != nil {
		return nil, "", err
	}
	if err := search.claimDir(scenario); err != nil {
		return nil, "", err
	}
	stopped := search.runTrials(ctx)
	if len(search.trials) == 0 {
		search.dir.Release()
		return nil, "", stopped
	}
	report = search.finalReport(stopped)
	report.Run.Interrupted = ctx.Err() != nil
	_, err = search.dir.Save(report)
	return report, s.dir, errors.Join(err, search.dir.Render(report))
}

// check loads the scenario at both ends of the range, so that bad input shows before the first trial.
// A variable that the scenario does not read is such an error.
func (s *search) check() (*plan.Scenario, error) {
	if _, err := s.load(s.plan.High); err != nil {
		return nil, err
	}
	scenario, err := s.load(s.plan.Low)
	if err != nil {
		return nil, err
	}
	if s.plan.Variable == NodesVariable && scenario.Clusters[0].NamesExisting() {
		return nil, errors.New("--vary Nodes needs a cluster that is made for each trial, not one that exists")
	}
	return scenario, nil
}

func (s *search) claimDir(scenario *plan.Scenario) error {
	if err := s.series.chooseDir(scenario); err != nil {
		return err
	}
	first := &reports.Report{
		Verdict: reports.Inconclusive,
		Reason:  "the first trial of the search has not ended",
		Run:     reports.Run{ID: "search", Scenario: scenario.Name, Started: time.Now(), ToolVersion: version.String()},
	}
	dir, err := reportdir.Claim(s.series.dir, redact.Copy(scenario.Redactor, first), store.SearchFileName, "trial-1")
	s.dir = dir
	return err
}

func (s *search) setting(value int) string { return fmt.Sprint(s.plan.Variable, "=", value) }

func (s *search) load(value int) (*plan.Scenario, error) {
	var change Change
	if s.plan.Variable == NodesVariable {
		change.Nodes = value
	} else {
		change.Set = []string{s.setting(value)}
	}
	scenario, err := s.series.load(change)
	if err != nil {
		return nil, fmt.Errorf("at %s: %w", s.setting(value), err)
	}
	return scenario, nil
}

// runTrials returns nil if the search came to its end, and otherwise why it could not go on.
func (s *search) runTrials(ctx context.Context) error {
	for {
		value, more := s.plan.Next(s.trials)
		if !more {
			return nil
		}
		if len(s.leftOver) > 0 {
			return fmt.Errorf("trial %d left objects behind, so the next would not start clean", len(s.trials))
		}
		err := s.runTrial(ctx, value)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		// A search that is killed keeps what it knows.
		if _, err := s.dir.Save(s.report()); err != nil {
			return err
		}
	}
}

func (s *search) runTrial(ctx context.Context, value int) error {
	scenario, err := s.load(value)
	if err != nil {
		return err
	}
	trial, err := s.series.run(ctx, scenario, "trial", s.setting(value))
	if trial.Report == nil {
		return err
	}
	judged := loadline.TrialOf(value, filepath.Base(trial.Dir), trial.Report)
	if ctx.Err() != nil && trial.Report.Run.Interrupted {
		// Its waits were cut short, so a failure says nothing about the load.
		judged.Verdict, judged.Reason = reports.Inconclusive, "it was interrupted"
	}
	s.add(judged, trial.Report)
	trial.Verdict, trial.Reason = judged.Verdict, judged.Reason
	return errors.Join(err, s.series.ended(trial))
}

func (s *search) add(trial reports.Trial, report *reports.Report) {
	if len(s.trials) == 0 {
		s.firstRun = report.Run
	}
	s.trials = append(s.trials, trial)
	s.leftOver = append(s.leftOver, report.Trust.LeftOver...)
	for _, warning := range report.Warnings {
		if !slices.Contains(s.warnings, warning) {
			s.warnings = append(s.warnings, warning)
		}
	}
}

// report says what is known so far.
func (s *search) report() *reports.Report {
	report := s.plan.Report(s.firstRun, s.trials)
	report.Run.Seconds = time.Since(report.Run.Started).Seconds()
	report.Run.Finished = false
	report.Run.Interrupted = false
	report.Trust.LeftOver = s.leftOver
	report.Warnings = s.warnings
	return report
}

// finalReport takes what runTrials returned.
func (s *search) finalReport(stopped error) *reports.Report {
	report := s.report()
	report.Run.Finished = true
	if stopped != nil {
		result := &report.Measurements[0]
		result.Checks, result.Verdict = nil, ""
		result.Doubt("the search was cut short: " + stopped.Error())
		report.Verdict, report.Reason = result.Verdict, result.Reason
	}
	return report
}

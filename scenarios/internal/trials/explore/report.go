package explore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
)

// idsShown is how many findings a reason names.
const idsShown = 3

var errNotEnded = errors.New("it has not ended")

// finish writes the final report. stopped is nil unless the search was cut short, and leftOver unless a cluster would not close.
func (r *results) finish(stopped error, interrupted bool, leftOver error) (*reports.Report, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report(stopped)
	report.Run.Finished, report.Run.Interrupted = true, interrupted
	if leftOver != nil {
		report.Trust.LeftOver = []string{r.search.scenario.Redactor.Text(leftOver.Error())}
	}
	_, err := r.dir.Save(report)
	return report, errors.Join(err, r.dir.Render(report))
}

// report says what is known so far, with no secrets.
func (r *results) report(stopped error) *reports.Report {
	scenario := r.search.scenario
	e := r.exploration()
	result := r.result(e, stopped)
	run := r.firstRun
	run.ID, run.Scenario, run.ToolVersion = "explore-"+cmp.Or(run.ID, "0"), scenario.Name, version.String()
	run.Started, run.Seconds = r.began, time.Since(r.began).Seconds()
	run.Finished, run.Interrupted = false, false
	return redact.Copy(scenario.Redactor, &reports.Report{
		SchemaVersion: reports.SchemaVersion,
		Verdict:       result.Verdict,
		Reason:        result.Reason,
		Run:           run,
		Measurements:  []reports.Result{result},
		Warnings:      r.warnings,
		Exploration:   e,
	})
}

func (r *results) exploration() *reports.Exploration {
	e := &reports.Exploration{
		SchemaVersion: reports.ExplorationVersion, Process: r.search.subject.name,
		Points: r.points(), Trials: r.trials, Varying: r.varying,
	}
	for _, fault := range r.search.faults {
		if r.cases == nil || slices.ContainsFunc(r.cases, func(c points.Case) bool { return c.Fault == fault }) {
			e.Faults = append(e.Faults, string(fault))
		}
	}
	for _, f := range r.findings {
		e.Findings = append(e.Findings, f.Defect)
	}
	return e
}

func (r *results) points() []reports.Point {
	var listed []reports.Point
	for i, c := range r.cases {
		if i == 0 || c.Point != r.cases[i-1].Point {
			listed = append(listed, newPoint(c.Point))
			listed[len(listed)-1].Shared = r.isRequired(c)
		}
		point := &listed[len(listed)-1]
		outcome := cmp.Or(r.outcomes[c], reports.NotTried)
		if !c.Applies() {
			outcome = reports.NotApplicable
		}
		point.Outcomes[string(c.Fault)] = outcome
		// Trials that went well without the write are clean runs too. They show that it comes and goes.
		if outcome == reports.NotReached && r.missed[c] && r.struck[c.Point] {
			point.Shared = false
		}
	}
	return listed
}

func newPoint(p *points.Point) reports.Point {
	return reports.Point{
		ID: p.ID, Verb: p.Verb, Group: p.Group, Resource: p.Resource, Namespace: p.Namespace, Name: p.Name,
		Occurrence: p.Occurrence, Alike: p.Alike, Outcomes: map[string]reports.Outcome{},
	}
}

func (r *results) result(e *reports.Exploration, stopped error) reports.Result {
	result := reports.Result{Method: "Explore", Identifier: e.Process, Ordinal: 1}
	cases, gaps := e.Coverage()
	tried := slices.ContainsFunc(e.Trials, func(t reports.FaultTrial) bool { return t.Fault != "" && t.Outcome != reports.NotReached })
	coverage := float64(cases-len(gaps)) / float64(max(cases, 1))
	result.Add(
		reports.Metric{Name: "findings", Value: float64(len(e.Findings)), Unit: reports.Count, Better: reports.Lower, Exact: true},
		reports.Metric{Name: "coverage", Value: coverage, Unit: reports.Ratio, Better: reports.Higher, Samples: cases},
	)
	var ids []string
	for _, f := range e.Findings {
		ids = append(ids, f.ID)
	}
	if len(ids) > 0 {
		result.Decide("findings", reports.Fail, "it does not survive "+wording.Some(ids, idsShown, ", "))
	} else {
		result.Decide("findings", reports.Pass, "")
	}
	left := fmt.Sprintf("%d of %d cases are left: %s", len(gaps), cases, wording.Some(gaps, 1, ", "))
	switch {
	case len(gaps) > 0 && r.isOverBudget():
		result.Decide("coverage", reports.Inconclusive, fmt.Sprintf("the budget of %s is spent, and %s", r.search.options.Budget, left))
	case len(gaps) > 0:
		result.Decide("coverage", reports.Inconclusive, left)
	case !tried && stopped == nil:
		result.Decide("coverage", reports.Inconclusive, "no fault could be injected, so nothing was tested")
	case tried:
		result.Decide("coverage", reports.Pass, "")
	}
	if stopped != nil {
		result.Doubt("the search was cut short: " + stopped.Error())
	}
	return result
}
